"""The handicap on event times, which keeps XLA's autotuner away from spilled candidates."""

import ctypes
import shutil

import numpy as np
import pytest

from tests.support import compiler, hip
from tests.support.rig import CHIP, Gpu

HANDICAP = 10_000
KERNEL = "KERNEL last(int *x, int at) { extern __shared__ volatile int s[]; s[at] = at; *x = s[at]; }"
TIMER = """
#include <hip/hip_runtime_api.h>
float elapsed(hipEvent_t start, hipEvent_t stop) {
    float milliseconds;
    return hipEventElapsedTime(&milliseconds, start, stop) == hipSuccess ? milliseconds : -1;
}
"""


def times(image, timer, sizes):
    elapsed = ctypes.CDLL(timer).elapsed
    elapsed.restype = ctypes.c_float
    function, result = hip.Module(image).function("last"), hip.Buffer(np.zeros(1, np.int32))
    start, stop = hip.get("hipEventCreate"), hip.get("hipEventCreate")
    measured = []
    for lds in sizes:
        hip.call("hipEventRecord", start, None)
        hip.launch(function, 1, 1, [result, lds // 4 - 1], lds)
        hip.call("hipEventRecord", stop, None)
        hip.call("hipEventSynchronize", stop)
        assert result.read() == lds // 4 - 1
        measured.append(elapsed(start, stop))
    return measured


@pytest.mark.parametrize(("caller", "handicapped"), [("xla_rocm_plugin.so", True), ("profiler.so", False)])
def test_only_xla_sees_it_and_only_on_a_spill(caller, handicapped, tmp_path):
    timer = shutil.copy(compiler.host_program(TIMER, "-shared", "-fPIC"), tmp_path / caller)
    measured = Gpu().call(times, compiler.kernel(KERNEL, CHIP), str(timer), [4096, 98304, 65536]).value
    assert min(measured) >= 0
    assert [time >= HANDICAP for time in measured] == [False, handicapped, False]
