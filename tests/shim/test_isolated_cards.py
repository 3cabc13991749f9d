"""Which cards get the virtual GPUs: those of ROCSHIM_GPUS_FROM, and those that the rewriter does not know."""

import pytest

from tests.shim import mirror
from tests.shim.collectives import nccl
from tests.shim.collectives.test_one_process import every_collective
from tests.shim.mirror import K
from tests.shim.test_job_on_its_card import spied, units_of_each_gpu
from tests.shim.test_virtual_gpus import identities, set_late_and_list
from tests.support import hip
from tests.support.rig import CHIP, Gpu

HINT = "ROCSHIM_GPUS_FROM=visible makes"


def cards(count):
    return ",".join([CHIP] * count)


def compute_on_each(image):
    found = identities()
    for device in range(len(found)):
        hip.call("hipSetDevice", device)
        mirror.run(image, 4 * K)
    return found


@pytest.mark.parametrize(
    ("rocm", "real", "visible", "hosts"),
    [
        (6, 8, "1", [1] * 4),
        (7, 4, "3,{0}", [3, 0, 3, 0]),
        (7, 2, "1,2", [1] * 4),
        (6, 5, "4,3,2,1", [4, 3, 2, 1]),
        (6, 1, "3", []),
    ],
)
def test_the_list_picks_cards_and_the_gpus_are_made_on_those(rocm, real, visible, hosts):
    node = Gpu(cards(real), rocm, shim=False).call_fresh(identities).value
    settings = {"ROCSHIM_GPUS_FROM": "Visible", "ROCR_VISIBLE_DEVICES": visible.format(node[0][1])}
    outcome = Gpu(cards(real), rocm, **settings).call_fresh(compute_on_each, mirror.code())
    own = [node[card] for card in dict.fromkeys(hosts)]
    assert (
        [gpu[:2] for gpu in outcome.value if gpu[:2] in node] == own == [gpu[:2] for gpu in outcome.value[: len(own)]]
    )
    assert HINT not in outcome.log
    assert [record["gpu"] for record in outcome.dispatches("mirror")] == hosts


def test_hips_list_counts_within_them_and_all_may_be_set_late():
    settings = {"ROCSHIM_GPUS_FROM": "visible", "ROCR_VISIBLE_DEVICES": "1"}
    every = Gpu(cards(2), **settings).call_fresh(identities).value
    shown, _ = Gpu(cards(2)).call_fresh(set_late_and_list, settings | {"HIP_VISIBLE_DEVICES": "3,0"}).value
    assert shown == [every[3], every[0]]


def test_a_mask_counts_the_gpus_that_were_made():
    gpu = spied(None, ROCSHIM_GPUS_FROM="visible", ROCR_VISIBLE_DEVICES=1, HSA_CU_MASK="2:0-3")
    assert gpu.call_fresh(units_of_each_gpu).value == [4] * 4


@pytest.mark.parametrize(
    ("real", "settings", "hints"),
    [
        (8, {"ROCR_VISIBLE_DEVICES": 1}, 1),
        (1, {"ROCR_VISIBLE_DEVICES": 0}, 1),
        (1, {"ROCR_VISIBLE_DEVICES": "0,1"}, 0),
        (5, {"ROCR_VISIBLE_DEVICES": "1,2,3,4"}, 0),
        (2, {"ROCR_VISIBLE_DEVICES": 1, "ROCSHIM_GPUS_FROM": "node"}, 0),
        (2, {"ROCR_VISIBLE_DEVICES": 1, "ROCSHIM_GPUS": "off"}, 0),
        (2, {"HIP_VISIBLE_DEVICES": 1}, 0),
        (2, {"ROCR_VISIBLE_DEVICES": 1, "SLURM_PROCID": 0, "RANK": 0}, 1),
        (2, {"ROCR_VISIBLE_DEVICES": 1, "SLURM_PROCID": 0, "RANK": 1}, 0),
    ],
)
def test_a_process_that_is_left_too_few_real_cards_gets_a_hint(real, settings, hints):
    assert Gpu(cards(real), **settings).call_fresh(identities).log.count(HINT) == hints


def test_collectives_on_an_isolated_card():
    gpu = nccl.gpu(cards(4), ROCSHIM_GPUS_FROM="visible", ROCR_VISIBLE_DEVICES=2)
    nccl.check_collectives(gpu.call_fresh(every_collective, 4, 1001, False).value, 4, 1001)


@pytest.mark.installed_rocm("later releases have dropped gfx941")
def test_a_chip_that_the_rewriter_does_not_know_gets_them_too():
    gpu = nccl.gpu("gfx942", 6, HSA_OVERRIDE_GFX_VERSION="9.4.1")  # which computes as gfx942 does
    assert [gpu[2:] for gpu in gpu.call(identities).value] == [(index, 0) for index in range(4)]
    nccl.check_collectives(gpu.call(every_collective, 4, 1001, False).value, 4, 1001)


def test_beside_a_known_chip_it_gets_none():
    shown = Gpu("gfx90a,gfx90a", 7, HSA_OVERRIDE_GFX_VERSION_1="9.0.8").call_fresh(identities).value
    assert [gpu[3] for gpu in shown] == [0, 1, 1, 1]
