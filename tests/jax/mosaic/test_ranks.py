"""Launches across cards and processes, and those that would hang. A step that has checked its result gives None."""

import os

import pytest

from tests.jax.mosaic import programs, single

pytestmark = pytest.mark.skipif("TEST_HARDWARE" in os.environ, reason="it chooses the machine")


@pytest.fixture(scope="module")
def two_cards():
    return ",".join([single.CHIP.partition(":")[0]] * 2)


def test_ranks_on_one_card_are_resident_together_or_refused():
    """No workgroup may ever have to wait for room, so the watchdog needs no patience."""
    outcomes = programs.run(programs.on_a_small_chip, ROCSIM_COMPUTE_UNITS=16, ROCSIM_WATCHDOG_MS=1)
    assert "2 of its ranks share a real GPU" in outcomes["too many"]
    assert "Each has 9 workgroups, and there is room for 8 each. Use a smaller grid" in outcomes["too many"]
    assert "3 of its ranks share a real GPU" in outcomes["too many ranks"]
    assert (outcomes["full"], outcomes["small"], outcomes["two meshes"]) == (None, None, False)
    assert outcomes["alone"] is None


@single.runs_no_kernel
def test_a_wait_that_nothing_will_end():
    outcomes = programs.run(programs.impatient, ROCSHIM_MOSAIC_TIMEOUT=4)
    assert "1 of its 2 ranks did not come within 4 s, which ROCSHIM_MOSAIC_TIMEOUT sets" in outcomes["missing"]
    assert "rank 1 has run for 4 s" in outcomes["unsignalled"]
    assert "has run for 4 s" in outcomes["unsignalled, with no peer"]


def test_two_cards(two_cards):
    outcomes = programs.run(programs.on_two_cards, ROCSIM_GPUS=two_cards)
    assert [outcomes[step] for step in ("apart", "mixed", "nibbles")] == [None] * 3
    assert outcomes["kept after a failure"] < 64 << 20


def test_two_cards_with_no_atomics_between_them(two_cards):
    outcomes = programs.run(programs.without_pcie_atomics, ROCSIM_GPUS=two_cards, ROCSIM_PCIE_ATOMICS=0)
    assert "carries no atomics" in outcomes["apart"]
    assert outcomes["together"] is None


def test_two_processes(two_cards):
    machine = {"ROCSIM_GPUS": two_cards, "ROCSHIM_MOSAIC_TIMEOUT": 60}
    both = programs.run_job(programs.in_two_processes, [machine, machine | {"ROCSHIM_LDS": "32K"}])
    for outcomes in both:
        assert [outcomes[step] for step in ("ring", "one device of each", "late", "apart", "afterwards")] == [None] * 5
        assert outcomes["after the job"] is None
        assert outcomes["leaks"] < 10
        assert "rank 3 has addressed device 7, and the mesh has 4 devices" in outcomes["fault"]
        assert "bytes of LDS, and the limit is 32768" in outcomes["failure"]
        assert "2 of its 4 ranks cannot come, since they wait in another launch" in outcomes["other program"]
    assert "process 1 has ended, is on another machine" in both[0]["left"]


@pytest.mark.parametrize(("when", "cause"), [("before", "process 1 has ended"), ("during", "process 1 has died")])
def test_a_process_dies(when, cause):
    survivor, dead = programs.run_job(programs.with_a_death, [{}, {"DIES": when}])
    assert dead == {"ring": None}
    assert survivor["ring"] is None
    assert cause in survivor["death"]
