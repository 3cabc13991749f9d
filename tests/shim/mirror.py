"""The kernels of kernels.hip, their results on the CPU, and the shim's own API."""

import ctypes
import json
from pathlib import Path

import numpy as np

from tests.support import compiler, hip, paths
from tests.support.rig import CHIP, Gpu

HERE = Path(__file__).parent
SAMPLES, THREADS, K = 1024, 64, 1024
MAX_SHARED_MEMORY_PER_BLOCK = 74
# More static LDS than a chip with 64K shows. It takes `compiler.LARGEST_STATIC_LDS`.
TOO_LARGE = """
KERNEL too_large(unsigned *out, unsigned words, unsigned seed) {
    __shared__ unsigned static_lds[41 << 10];
    mirror_through(static_lds, out, 41 << 10, seed);
}
"""


def code(target=CHIP, extra="", *flags):
    return compiler.kernel((HERE / "kernels.hip").read_text() + extra, target, *flags)


def library(source, *flags):
    shared = ("-x", "c", "-shared", "-fPIC", "-D__HIP_PLATFORM_AMD__", "-isystem", str(paths.ROCM_INCLUDE))
    return compiler.clang(source, (*shared, *flags), ".so")


def expected(blocks, seed):
    values = (np.arange(SAMPLES, dtype=np.uint32)[::-1] + np.uint32(seed)) * np.uint32(2654435761)
    return np.concatenate([values + np.uint32(block) for block in range(blocks)])


def output(blocks=1):
    return hip.Buffer(np.zeros(blocks * SAMPLES, np.uint32))


def run(image, lds, blocks=2, seed=5):
    """Runs `mirror` over all of `lds` bytes and compares it with the CPU."""
    out, *_ = hip.run(image, "mirror", blocks, THREADS, [np.zeros(blocks * SAMPLES, np.uint32), lds // 4, seed], lds)
    np.testing.assert_array_equal(out, expected(blocks, seed))


def launch_status(function, out, lds, blocks=1, seed=5, stream=None, call="hipModuleLaunchKernel"):
    arguments = hip.parameters([out, lds // 4, seed])
    return hip.status(call, function, blocks, 1, 1, THREADS, 1, 1, lds, stream, arguments, None)


def calls_of_launches(image, lds, threads, rocm):
    """How often the shim calls each library function in 1,000 repeated launches a thread, but for a few pure ones."""
    program = compiler.host_program(HERE / "launch_cost.c", "-DCOUNT_CALLS", rocm=rocm)
    calls = json.loads(Gpu(rocm=rocm, ROCSIM_EXECUTE=0).run(program, image, lds, threads).value)
    return {name: count for name, count in calls.items() if name not in ("__errno_location", "memcpy", "memset")}


def hip_calls_new_queue_function(gpu):
    return b"hsa_amd_queue_create" in gpu.runtime.hip.read_bytes()


def shown_lds(device=0):
    return hip.get("hipDeviceGetAttribute", MAX_SHARED_MEMORY_PER_BLOCK, device, kind=ctypes.c_int).value


def counter(name):
    read = ctypes.CDLL(None).rocshim_counter
    read.restype = ctypes.c_uint64
    return read(name.encode())


def device_property(device, name):
    value = ctypes.c_uint64()
    return (
        None if ctypes.CDLL(None).rocshim_device_property(device, name.encode(), ctypes.byref(value)) else value.value
    )
