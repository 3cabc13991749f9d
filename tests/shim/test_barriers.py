"""XLA's kernels get the waits that their barriers lack. No one else's are touched."""

import ctypes
import shutil

import numpy as np
import pytest

from tests.support import compiler, hip
from tests.support.rig import CHIP, FAMILIES, Gpu

KERNEL = """
KERNEL reverse(int *values) {
    __shared__ int tile[256];
    tile[threadIdx.x] = values[threadIdx.x];
    FENCE;
    __builtin_amdgcn_s_barrier();
#ifdef __GFX11__ // as in rocPRIM, the second address of a pair lies past the end
    unsigned long pair;
    unsigned address = (unsigned long)(__attribute__((address_space(3))) int *)&tile[255 - threadIdx.x];
    asm volatile("ds_load_2addr_b32 %0, %1 offset1:255\\ns_waitcnt lgkmcnt(0)" : "=v"(pair) : "v"(address) : "memory");
    values[threadIdx.x] = pair;
#else
    values[threadIdx.x] = tile[255 - threadIdx.x];
#endif
}
"""
FENCED, BARE = '-DFENCE=__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup")', "-DFENCE="
LOADER = """
#include <hip/hip_runtime_api.h>
hipModule_t load(const void *image) {
    hipModule_t module;
    return hipModuleLoadData(&module, image) == hipSuccess ? module : 0;
}
"""


def reverse_thrice(image, loader):
    load = ctypes.CDLL(loader).load
    load.restype = ctypes.c_void_p
    function = hip.get("hipModuleGetFunction", ctypes.c_void_p(load(image.read_bytes())), b"reverse")
    values = hip.Buffer(np.arange(256, dtype=np.int32))
    for _ in range(3):
        hip.launch(function, 1, 256, [values])
    return values.read()


def run(target, fence, caller, folder, **settings):
    gpu = Gpu(target, ROCSHIM_LOG="info", **settings)
    loader = shutil.copy(compiler.host_program(LOADER, "-shared", "-fPIC", rocm=gpu.rocm), folder / caller)
    return gpu.call_fresh(reverse_thrice, compiler.kernel(KERNEL, target, fence), str(loader))


@pytest.mark.parametrize("target", FAMILIES)
def test_every_launch_of_xlas_kernel_waits(target, tmp_path):
    outcome = run(target, BARE, "xla_rocm_plugin.so", tmp_path)
    assert (outcome.value == np.arange(256)[::-1]).all()
    assert "kernel reverse: 1 barriers now wait for LDS" in outcome.log


@pytest.mark.parametrize(
    ("fence", "caller", "setting"),
    [(FENCED, "xla_rocm_plugin.so", "on"), (BARE, "xla_rocm_plugin.so", "off"), (BARE, "another.so", "on")],
    ids=["fenced", "switched off", "not XLA's"],
)
def test_other_kernels_run_as_they_are(fence, caller, setting, tmp_path):
    outcome = run(CHIP, fence, caller, tmp_path, ROCSHIM_BARRIERS=setting, ROCSIM_STRICT=0)
    assert outcome.dispatches("reverse") and "kernel reverse" not in outcome.log
