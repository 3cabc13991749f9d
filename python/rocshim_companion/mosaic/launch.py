"""The custom call that launches a compiled kernel. Its handler is in librocshim.so: see shim/mosaic/."""

import ctypes
import functools
import hashlib
from collections.abc import Sequence
from typing import Any

from .. import shim
from .kernel import STATUS_WORDS, Kernel

TARGET = "rocshim_mosaic_gpu"
USUAL_LDS = 231 << 10  # MOSAIC_LDS in common/shim_settings.h
PRINT_WORDS = 1 << 20
SPANS = "spans_processes"  # spanning.py sets it


def most_lds() -> int:
    """The bytes of LDS that a launch may have."""
    chosen = shim.setting("ROCSHIM_LDS")
    return USUAL_LDS if chosen == "auto" else shim.real_lds(0) if chosen == "off" else int(chosen)


@functools.cache
def register() -> None:
    """jaxlib keeps the target until the ROCm plugin is loaded, if it ever is."""
    from jaxlib import xla_client

    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))
    handler = new_capsule(ctypes.cast(ctypes.CDLL(None).rocshim_mosaic_handler, ctypes.c_void_p), None, None)
    xla_client.register_custom_call_target(TARGET, handler, platform="ROCM", api_version=1)


def _attributes(kernel: Kernel) -> dict[str, bytes | int]:
    return {
        "name": kernel.name.encode(errors="replace"),
        "symbol": kernel.symbol.encode(),
        "chip": kernel.chip.partition(":")[0].encode(),
        "code": kernel.code,
        "digest": hashlib.sha256(kernel.symbol.encode() + b"\0" + kernel.code).hexdigest().encode(),
        "formats": b"".join(text.partition("\0")[0].encode(errors="replace") + b"\0" for text in kernel.formats),
        **{f"grid_{axis}": size for axis, size in zip("xyz", kernel.grid, strict=True)},
        "threads": kernel.threads,
        "lds": kernel.lds,
        "reads_rank": int(kernel.reads_rank or kernel.ranks > 0),
        "ranks": kernel.ranks,
        SPANS: 0,
        "waits": int(kernel.waits),
        "print_words": PRINT_WORDS if kernel.formats else 0,
    }


def custom_call(ctx: Any, kernel: Kernel, args: Sequence[Any], aliases: dict[int, int]) -> Sequence[Any]:
    """The results of a launch on the MLIR values `args`. `aliases` takes an operand's index to its result's."""
    import jax
    from jax._src.lib.mlir import ir
    from jax._src.lib.mlir.dialects import hlo

    attributes = _attributes(kernel)
    operands, avals_in, avals_out = list(args), list(ctx.avals_in), list(ctx.avals_out)
    if attributes["reads_rank"]:
        operands.append(hlo.partition_id())
        avals_in.append(jax.core.ShapedArray((), "uint32"))
    if kernel.formats:
        avals_out.append(jax.core.ShapedArray((2 + 2 * PRINT_WORDS + len(STATUS_WORDS),), "uint32"))
    number = functools.partial(ir.IntegerAttr.get, ir.IntegerType.get_signless(64))
    lower = jax.ffi.ffi_lowering(
        TARGET,
        backend_config={
            name: ir.StringAttr.get(value) if isinstance(value, bytes) else number(value)
            for name, value in attributes.items()
        },
        operand_output_aliases=aliases,
    )
    return list(lower(ctx.replace(avals_in=avals_in, avals_out=avals_out), *operands))[: len(ctx.avals_out)]
