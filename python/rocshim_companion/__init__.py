"""The part of rocshim that opens gates which sit in Python, before any code object exists.

Importing this installs one import hook and, where `rocshim run` has found a ROCm from pip, `rocm_wheel`. A patch is
imported only when the module that it mends is.
"""

import os
import sys

from .import_hook import AfterImport

# The module that has just been imported: the companion's module whose `install` then receives it.
PATCHES = {
    "_pytest.config": "pytest",
    "cupy": "cupy.attributes",
    "jax._src.compiler": "jax.sorts",
    "jax._src.cudnn.scaled_matmul_stablehlo": "jax.scaled_matmul",
    "jax._src.interpreters.pxla": "mosaic.spanning",
    "jax._src.lax.lax": "jax.tf32",
    "jax._src.nn.functions": "jax.attention",
    "jax._src.pallas.mosaic_gpu.lowering": "mosaic.division",
    "jax._src.pallas.mosaic_gpu.pallas_call_registration": "mosaic.exports",
    "jax._src.pallas.pallas_call": "mosaic.pallas_call",
    "jax._src.pallas.triton.lowering": "jax.pallas",
    "jax._src.pallas.triton.pallas_call_registration": "jax.warps",
    "jax._src.pallas.triton.primitives": "jax.ptx",
    "jax._src.test_util": "jax.attention.harness",
    "jax._src.xla_bridge": "mosaic.job",
    "jax.experimental.mosaic.gpu.core": "mosaic.core",
    "jax.experimental.pallas.ops.gpu.attention_mgpu": "mosaic.attention",
    "pyopencl": "pyopencl.local_memory",
    "torch": "torch.devices",
    "torch._inductor.autotune_process": "torch.templates",
    "torch._inductor.runtime.triton_heuristics": "torch.autotuner",
    "torch.cuda": "torch.properties",
    "torch.numa.binding": "torch.numa",
    "triton.backends.amd.compiler": "triton.backend",
    "triton.backends.amd.driver": "triton.properties",
    "triton.language.core": "triton.ptx",
    "triton.language.semantic": "triton.tf32",
    "triton.runtime.autotuner": "triton.autotuner",
    "triton.runtime.jit": "triton.source_key",
}

sys.meta_path.insert(0, AfterImport(PATCHES))

if "_ROCSHIM_RUN_WHEEL" in os.environ:
    from . import rocm_wheel

    rocm_wheel.install(os.environ["_ROCSHIM_RUN_WHEEL"])
