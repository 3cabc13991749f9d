"""Who sees the larger LDS through PyTorch. No package has it for ROCm, so a stand-in has the shape of `torch.cuda`."""

import sys

import pytest

from tests.shim import mirror
from tests.shim.mirror import K
from tests.support.rig import Gpu

LIBRARY = """
#include <hip/hip_runtime_api.h>
int lds(int device) {
    hipDeviceProp_t properties;
    return hipGetDeviceProperties(&properties, device) ? -1 : properties.sharedMemPerBlock;
}
"""
CUDA = """
import ctypes, functools, pathlib

class _CudaDeviceProperties:
    shared_memory_per_block = property(lambda self: self.for_kernels)

def device_count():
    return 2

def _parse_visible_devices():
    return [0, 1]

@functools.cache
def _get_device_properties(device):
    properties = _CudaDeviceProperties()
    properties.for_kernels = ctypes.CDLL(str(pathlib.Path(__file__).with_name("libtorch_hip.so"))).lds(device)
    return properties

get_device_properties = _get_device_properties
"""
ASKS = """
import torch
properties = torch.cuda.get_device_properties(1)
callers = "test_mine", "torch.testing._internal.common_cuda", "torch._inductor.heuristics", "vllm.utils"
print(*(eval("it.shared_memory_per_block", {"__name__": name, "it": properties}) for name in callers))
print(properties.for_kernels, hasattr(properties, "shared_memory_per_block_optin"))
"""


def ask(folder, version, hip, **settings):
    gpu, package = Gpu(ROCSHIM_GPUS=2, **settings), folder / "torch"
    package.mkdir()
    (package / "__init__.py").write_text(f"__version__ = {version!r}\nfrom . import version, cuda")
    (package / "version.py").write_text(f"hip = {hip!r}")
    (package / "cuda.py").write_text(CUDA)
    (package / "libtorch_hip.so").write_bytes(mirror.library(LIBRARY, f"-Wl,{gpu.runtime.hip}").read_bytes())
    (folder / "asks.py").write_text(ASKS)
    return gpu.run(sys.executable, folder / "asks.py")


@pytest.mark.parametrize(("shown", "size"), [("all", 160 * K), ("real", 64 * K)])
def test_tests_see_the_larger_size_and_kernels_the_real_one(shown, size, tmp_path):
    outcome = ask(tmp_path, "2.14.0", "7.2", ROCSHIM_LDS_SHOWN=shown)
    assert outcome.value == f"{size} {size} {64 * K} {64 * K}\n{64 * K} False\n"


def test_a_build_that_is_not_for_rocm_is_left_alone_in_silence(tmp_path):
    outcome = ask(tmp_path, "2.1.0", None)
    assert outcome.value.split()[:4] == [str(64 * K)] * 4
    assert "companion" not in outcome.log
