"""Without PCIe atomics, kernels with `printf` or `assert` run. One that reaches the call is named, and never hangs."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

from tests.support import compiler, hip, rig

VALUES = np.arange(512, dtype=np.int32)
LOST = "called printf or failed an assertion"


def image(chip="gfx1100", *flags):
    return compiler.kernel(Path(__file__).with_name("hostcalls.hip"), chip, *flags, headers=True).read_bytes()


def gpu(chip="gfx1100", rocm=None, **settings):
    return rig.Gpu(chip, rocm, ROCSIM_PCIE_ATOMICS="off", **settings)


def launch_twice(code, name, values, lds=0, pins=False, in_graph=False):
    """The values afterwards, and how many launches were counted."""
    counter = ctypes.CDLL(None).rocshim_counter
    before, module, buffer = counter(b"hostcall_launches"), hip.Module(code), hip.Buffer(values)
    pinned = hip.get("hipHostMalloc", ctypes.c_size_t(64), 0) if pins else None
    stream, function = hip.get("hipStreamCreate"), module.function(name)
    if in_graph:
        hip.call("hipStreamBeginCapture", stream, 0)
        hip.launch(function, 4, 128, [buffer], lds, stream)
        hip.call("hipStreamEndCapture", stream, ctypes.byref(graph := ctypes.c_void_p()))
        ready = hip.get("hipGraphInstantiate", graph, None, None, ctypes.c_size_t(0))
    for _ in range(2):
        hip.call("hipGraphLaunch", ready, stream) if in_graph else hip.launch(function, 4, 128, [buffer], lds, stream)
    hip.synchronize()
    hip.call("hipHostFree", pinned)
    module.unload()
    ctypes.CDLL(None).fflush(None)
    return buffer.read(), counter(b"hostcall_launches") - before


@pytest.mark.parametrize("rocm", rig.ROCM_VERSIONS)
@pytest.mark.parametrize("name", ["asserts", "prints"])
def test_a_call_that_is_not_reached_changes_nothing(name, rocm):
    outcome = gpu(rocm=rocm).call(launch_twice, image(), name, VALUES)
    np.testing.assert_array_equal(outcome.value[0], VALUES + 14)
    assert (outcome.value[1], outcome.log) == (2, "")


@pytest.mark.parametrize(
    ("chip", "rocm", "way"),
    [
        ("gfx1100", 6, {}),
        ("gfx942", 7, {}),
        ("gfx1100", 7, {"in_graph": True}),
        ("gfx1100", 6, {"pins": True}),
        ("gfx1100", 6, {"lds": 96 << 10}),
    ],
    ids=str,
)
def test_many_waves_print_and_go_on(chip, rocm, way):
    values = np.where(VALUES % 3, VALUES, -100)
    outcome = gpu(chip, rocm).call(launch_twice, image(chip), "prints", values, **way)
    np.testing.assert_array_equal(outcome.value[0], values + 14)
    assert outcome.value[1] == 2 and outcome.log.count(f"kernel prints {LOST}") == 1


@pytest.mark.parametrize("rocm", rig.ROCM_VERSIONS)
def test_a_failed_assertion_is_named_and_stops_the_kernel(rocm):
    with pytest.raises(rig.WorkerDied, match=f"(?s)exit status.*kernel asserts {LOST}"):
        gpu(rocm=rocm, HIP_SKIP_ABORT_ON_GPU_ERROR=0).call_fresh(launch_twice, image(), "asserts", VALUES - 1)


def test_a_request_for_memory_fails_the_next_wait():
    with pytest.raises(hip.HipError, match="hipErrorNotSupported") as caught:
        gpu().call_fresh(launch_twice, image(), "allocates", VALUES)
    assert "refused kernel allocates: it ran, and asked the host for memory" in caught.value.log


def test_buffered_printf_needs_no_host():
    outcome = gpu().call(launch_twice, image("gfx1100", "-mprintf-kind=buffered"), "prints", VALUES - 1)
    np.testing.assert_array_equal(outcome.value[0], VALUES + 13)
    assert outcome.log.count("found -1, and") == 1 and LOST not in outcome.log


def test_switched_off_hip_refuses():
    with pytest.raises(hip.HipError):
        gpu(ROCSHIM_HOSTCALLS="off").call_fresh(launch_twice, image(), "asserts", VALUES)


def test_with_pcie_atomics_hip_prints():
    outcome = rig.Gpu("gfx1100").call(launch_twice, image(), "prints", VALUES - 1)
    np.testing.assert_array_equal(outcome.value[0], VALUES + 13)
    assert outcome.value[1] == 0 and outcome.log.count("found -1, and") == 1 and LOST not in outcome.log
