"""Kernels of one name in several modules, as a run-time compiler makes them, each keep their own static LDS."""

import ctypes

import pytest

from tests.support import compiler, hip
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu

SHARED_SIZE_BYTES, MAX_DYNAMIC_SHARED_SIZE_BYTES, K = 1, 8, 1024
TILE = """
KERNEL tile(unsigned *out) {
#if BYTES
    __shared__ volatile unsigned words[BYTES / 4];
    words[out[0]] = 1;
    out[1] = words[out[2]];
#endif
}
"""


def sizes_of(module):
    function = module.function("tile")
    attributes = (SHARED_SIZE_BYTES, MAX_DYNAMIC_SHARED_SIZE_BYTES)
    return tuple(hip.get("hipFuncGetAttribute", which, function, kind=ctypes.c_int).value for which in attributes)


def together_and_in_turn(images):
    modules = [hip.Module(image) for image in images]
    sizes = [sizes_of(module) for module in modules]
    for module in modules:
        module.unload()
    for image in images:
        sizes.append(sizes_of(module := hip.Module(image)))
        module.unload()
    return sizes


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_kernels_of_one_name(rocm):
    sizes = [80 * K, 120 * K, 0, 4 * K]
    images = [compiler.kernel(TILE, CHIP, f"-DBYTES={size}", *compiler.LARGE_STATIC_LDS) for size in sizes]
    assert Gpu(rocm=rocm).call(together_and_in_turn, images).value == [(size, 160 * K - size) for size in sizes] * 2
