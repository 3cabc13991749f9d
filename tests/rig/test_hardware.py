"""TEST_HARDWARE. The machine's GPUs are software ones here, preloaded into pytest itself, unknown to the rig."""

import os

import pytest

from tests.rig import suite
from tests.support import paths

pytestmark = pytest.mark.simulator("it stands in for a card")
SAMPLES = "tests/rig/samples.py"
NEEDS = "it needs the software GPU: "


def on_machine(gpus, *arguments, switch="1", **variables):
    return suite.run(*arguments, LD_PRELOAD=paths.SIM, ROCSIM_GPUS=gpus, TEST_HARDWARE=switch, **variables)


def test_each_test_runs_on_the_chosen_cards_or_is_skipped_by_name():
    machine, allowed = "gfx1036,gfx1102,gfx1102,gfx942,gfx1102", "2,3,4"
    status, output, results = on_machine(machine, SAMPLES, "-s", "-n2", switch=" Yes ", ROCR_VISIBLE_DEVICES=allowed)
    assert (status, results) == (
        0,
        {
            **dict.fromkeys(["test_spill", "test_one_card", "test_two_cards", "test_no_gpu"], "PASSED"),
            "test_three_cards": "it needs 3 cards, and has 2",
            "test_another_chip": "it needs gfx942, and the card is gfx1102",
            "test_in_a_thread": "it needs gfx90a, and the card is gfx1102",
            "test_another_chips_kernel": "its kernels are built for gfx1100, and the card is gfx1102",
            "test_a_disguise": NEEDS + "it passes one chip off as another",
            "test_a_setting": NEEDS + "ROCSIM_LDS",
            "test_statistics": NEEDS + "its statistics",
            "test_the_preload": NEEDS + "librocsim.so",
            "test_the_option": NEEDS + "--sim",
            "test_a_fault": NEEDS + "its process is to die, perhaps of a GPU fault",
            "test_marked": NEEDS + "it says so",
        },
    ), output
    assert "one card: 00a0:03:00.0\n" in output
    assert "two cards: 00a0:03:00.0 00a0:05:00.0\n" in output
    assert "GPU: AMD Radeon gfx1102 (simulated), gfx1102, at /dev/dri/renderD130, /dev/dri/renderD132\n" in output
    assert "On the card: 3 passed, 0 failed" in output


def test_a_card_that_computes_nothing_fails():
    """The rig has not put a software GPU of its own in the card's place."""
    status, output, results = on_machine("gfx1100", f"{SAMPLES}::test_spill", switch="ON", ROCSIM_EXECUTE=0)
    assert (status, results) == (1, {"test_spill": "FAILED"})
    assert "On the card: 0 passed, 1 failed" in output


@pytest.mark.installed_rocm("ROCm 6 does not know gfx950")
def test_a_runtime_that_is_too_old_for_the_card_is_named():
    status, output, _ = on_machine("gfx950", f"{SAMPLES}::test_no_gpu")
    assert status == 0 and "gfx950, at /dev/dri/renderD128; ROCm 6 does not find it" in output


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"switch": "maybe"}, "TEST_HARDWARE=maybe: expected on or off"),
        ({"HIP_VISIBLE_DEVICES": 7}, "no AMD GPU was found.\nHIP_VISIBLE_DEVICES is '7'."),
        ({"HSA_OVERRIDE_GFX_VERSION": "9.0.8"}, "rocshim does not support gfx908"),
    ],
)
def test_what_cannot_be_had_is_an_error_before_any_test(variables, message):
    status, output, _ = on_machine("gfx90a", "tests/sim", **variables)
    assert status == pytest.ExitCode.USAGE_ERROR and message in output and "Traceback" not in output, output


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this machine has a GPU")
def test_a_machine_without_a_gpu():
    status, output, _ = suite.run(SAMPLES, TEST_HARDWARE="true")
    assert status == pytest.ExitCode.USAGE_ERROR
    assert "TEST_HARDWARE=true: no AMD GPU was found.\nThere is no /dev/kfd" in output


def test_off_is_the_software_gpu():
    status, output, results = suite.run(f"{SAMPLES}::test_statistics", TEST_HARDWARE="Off")
    assert (status, results) == (0, {"test_statistics": "PASSED"}) and "GPU: the software GPU\n" in output
