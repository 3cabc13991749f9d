"""Lets Mosaic lower as for Hopper on an AMD GPU, and takes over the finished module.

before:  custom_call @mosaic_gpu_v2, with the MLIR module, which NVIDIA's plugin compiles
after:   custom_call @rocshim_mosaic_gpu, with a code object
"""

import math
import types
from types import ModuleType
from typing import Any

from .. import patching, shim
from ..jax import add_rocm_rule
from ..patching import Call, Patch
from . import is_for_rocm, is_served, launch

HOPPER, HOPPERS_SHARED_BYTES = (9, 0), 227 << 10


class _JaxOnHopper:
    """`jax`, as Mosaic sees it when it asks how much shared memory a block may have."""

    def __init__(self, jax: ModuleType) -> None:
        self._jax = jax

    def __getattr__(self, name: str) -> Any:
        return getattr(self._jax, name)

    def local_devices(self, *args: Any, **keywords: Any) -> Any:
        devices = self._jax.local_devices(*args, **keywords)
        limit = min(HOPPERS_SHARED_BYTES, launch.most_lds()) if is_served() else 0
        return [types.SimpleNamespace(shared_memory_per_block_optin=limit) for _ in devices] if limit else devices


def _chip(context: Any) -> str:
    from jax.extend import backend

    default = backend.get_default_device()
    devices = getattr(getattr(context.axis_context, "mesh", None), "_flat_devices_tuple", None)
    devices = devices or getattr(context.axis_context, "device_assignment", None) or [default]
    chips = {
        each.compute_capability.partition(":")[0] for each in devices if each.process_index == default.process_index
    }
    if len(chips) > 1:
        raise NotImplementedError(
            f"rocshim compiles a Mosaic GPU kernel for one chip, but its mesh has {sorted(chips)}"
        )
    return str(chips.pop() if chips else default.compute_capability.partition(":")[0])


def _ranks(core: ModuleType, context: Any, module: Any) -> int:
    """A kernel names a peer by its place in the mesh. JAX's own conditions for that hold here too."""
    mesh = getattr(context.axis_context, "mesh", None)
    if not core._has_communication(module):
        return 1
    if mesh is None:
        if getattr(context.axis_context, "num_devices", None) != 1:
            raise NotImplementedError(f"Unsupported sharding context for Mosaic GPU: {context.axis_context}")
        return 1
    if isinstance(mesh, core.mesh_lib.Mesh) and list(mesh.device_ids.ravel()) != list(range(mesh.size)):
        raise NotImplementedError(
            "Mosaic GPU only supports meshes with device ordering that follows row-major device ids."
            f" Got: {mesh.device_ids.ravel()} device ids."
        )
    return int(mesh.size)


def _compile(core: ModuleType, ctx: Any, module: Any) -> Any:
    from .compiler import compile_kernel

    buffers = [*ctx.avals_in, *ctx.avals_out]
    sizes = [math.ceil(math.prod(each.shape) * core.dtypes.itemsize_bits(each.dtype) / 8) for each in buffers]
    ranks = _ranks(core, ctx.module_context, module)
    return compile_kernel(module, _chip(ctx.module_context), sizes, ranks, launch.most_lds())


def install(core: ModuleType, patch: Patch) -> None:
    patch.expect(core, "_has_communication", "mesh_lib.Mesh", "dtypes.itemsize_bits", "mosaic_gpu_p")
    patch.set(core, "jax", _JaxOnHopper(core.jax))

    @patch.wrap(core, "_infer_arch")
    def architecture(call: Call) -> Any:
        return HOPPER if is_served() else call()

    @patch.wrap(core, "_lower_as_gpu_kernel", reads=["jax_mesh"])
    def lower_for_nvshmem(call: Call) -> Any:
        """With no mesh, Mosaic reaches peers through three functions of NVSHMEM, which we serve."""
        return call(jax_mesh=None) if is_served() else call()

    if patching.version("jax") < (0, 11):  # these refuse a mesh of several processes without it
        patch.wrap(core, "is_nvshmem_available")(lambda call: is_served() or call())

    @patch.wrap(core, "_mosaic_gpu_lowering_rule", reads=["ctx", "module", "inout_types", "input_output_aliases"])
    def lower(call: Call) -> Any:
        ctx, inouts = call["ctx"], len(call["inout_types"])
        if not is_for_rocm(ctx):
            return call()
        call.unpatched = None
        if not is_served():
            raise NotImplementedError(
                f"Mosaic GPU needs an AMD GPU here, and ROCSHIM_MOSAIC, which is {shim.setting('ROCSHIM_MOSAIC')}"
            )
        aliases = dict(call["input_output_aliases"])
        aliases |= {len(ctx.avals_in) - back: len(ctx.avals_out) - back for back in range(1, inouts + 1)}
        return launch.custom_call(ctx, _compile(core, ctx, call["module"]), call.args[1:], aliases)

    add_rocm_rule(patch, core.mlir, core.mosaic_gpu_p, core._mosaic_gpu_lowering_rule)
