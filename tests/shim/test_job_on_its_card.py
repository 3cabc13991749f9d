"""The variables with which a job is given its card, and its part of that card."""

import ctypes
import os

import pytest

from tests.shim import mirror
from tests.sim import hsa
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu

TWO = f"{CHIP},{CHIP}"
UUID = 0xA011


def spied(rocm, shim=True, **settings):
    preloads = Gpu(TWO, rocm, shim).environment()["LD_PRELOAD"]
    spy = mirror.library(mirror.HERE / "driver_spy.c", "-D_GNU_SOURCE")
    return Gpu(TWO, rocm, shim, LD_PRELOAD=f"{spy} {preloads}", **settings)


def visible_gpus():
    return hsa.listed("hsa_iterate_agents")[1:]


def units_of_each_gpu():
    """How many compute units the driver is told to leave to a new queue; 0 for no mask."""
    units, found = ctypes.c_uint.in_dll(ctypes.CDLL(None), "masked_units"), []
    for gpu in visible_gpus():
        units.value = 0
        hsa.get("hsa_queue_create", gpu, 64, 0, None, None, -1, -1, kind=ctypes.c_void_p)
        found.append(units.value)
    return found


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_a_child_that_starts_while_rocr_does_inherits_the_variables_as_set(rocm, tmp_path):
    command = f'echo "$ROCR_VISIBLE_DEVICES $HSA_CU_MASK" >"{tmp_path}/seen"'
    gpu = spied(rocm, SPY_COMMAND=command, ROCR_VISIBLE_DEVICES=3, HSA_CU_MASK="0:0-15")
    assert gpu.call_fresh(units_of_each_gpu).value == [16]
    assert (tmp_path / "seen").read_text() == "3 0:0-15\n"


@pytest.mark.parametrize(
    ("rocm", "visible", "masks", "units"),
    [
        (6, "1", "0:0-15", [16]),
        (7, "1", "1:0-15", [0]),
        (7, "1,0", " 1 : 0xFF ; 0:0-3,8-9", [6, 8]),
        (6, "1,0", "0-9:0-3", [4, 4]),
        (6, "1,0", "1:0-3;0-1:0-7", [0, 4]),
        (7, "1,0", "0:0-3;1:x", [4, 0]),
        (6, "1,0", "1:x;0:0-3", [0, 0]),
        (7, "1,0", "5:0-7;0:0-3", [0, 0]),
        (6, "1,0", "2:0-7;0:0-3", [4, 0]),
    ],
)
def test_masks_on_real_gpus_mean_what_they_do_without_the_shim(rocm, visible, masks, units):
    settings = {"ROCR_VISIBLE_DEVICES": visible, "HSA_CU_MASK": masks}
    assert [spied(rocm, shim, **settings).call_fresh(units_of_each_gpu).value for shim in (False, True)] == [units] * 2


def uuid_of_gpu(index):
    return hsa.get("hsa_agent_get_info", visible_gpus()[index], UUID, kind=ctypes.c_char * 64).value.decode()


def test_the_mask_of_a_virtual_gpu_reaches_its_card():
    visible = f"{Gpu(TWO).call_fresh(uuid_of_gpu, 3).value},2"
    outcome = spied(None, ROCR_VISIBLE_DEVICES=visible, HSA_CU_MASK="0:0-3").call_fresh(units_of_each_gpu)
    assert (outcome.value, outcome.log) == ([4, 0], "")


def test_a_card_takes_the_mask_of_its_first_gpu_that_has_one():
    outcome = spied(None, HSA_CU_MASK="2,3:0-7;0:0-3").call_fresh(units_of_each_gpu)
    assert outcome.value == [4, 8, 4, 8]
    assert "different masks for its GPUs 0 and 2, which share a card; both get 0-3" in outcome.log


def units_after_a_deep_bound_start(plugin):
    ctypes.CDLL("libhsa-runtime64.so.1")  # bound as usual, or it would miss the software GPU
    assert ctypes.CDLL(str(plugin), os.RTLD_DEEPBIND).start() == 0
    return units_of_each_gpu()


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_rocr_applies_the_variables_itself_when_it_is_started_past_the_shim(rocm, tmp_path):
    source = tmp_path / "starter.c"
    source.write_text("int hsa_init(void);\nint start(void) { return hsa_init(); }\n")
    gpu = spied(rocm, ROCR_VISIBLE_DEVICES="1,0", HSA_CU_MASK="0:0-15")
    plugin = mirror.library(source, f"-Wl,--no-as-needed,{gpu.runtime.hip.with_name('libhsa-runtime64.so.1')}")
    assert gpu.call_fresh(units_after_a_deep_bound_start, plugin).value == [16, 0]


def uuids():
    return [uuid_of_gpu(index) for index in range(len(visible_gpus()))]


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_a_card_that_rocr_does_not_support_still_counts_in_the_list(rocm):
    settings = {"HSA_OVERRIDE_GFX_VERSION_1": "9.9.9", "ROCR_VISIBLE_DEVICES": 1}
    without, seen = (Gpu(f"{TWO},{CHIP}", rocm, shim, **settings).call_fresh(uuids).value for shim in (False, True))
    assert seen == without and len(seen) == 1
