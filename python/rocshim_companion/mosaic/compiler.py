"""From the finished module of Mosaic's own lowering to a code object."""

import io
import math
import re
from collections.abc import Sequence
from typing import Any

from jaxlib.mlir import ir, passmanager

from ..amdgpu import comgr, floats
from . import operations  # noqa: F401
from .kernel import MOST_ARGUMENT_BYTES, Kernel
from .lanes import WARP, WarpsNeedTheirOwnWaves, is_rdna
from .operations.control import may_poll_other_blocks
from .operations.host import HostAddress
from .translation import Refusal, Shape, Translation

MOST_WORK_ITEMS = 1024
_LAUNCH_OPERANDS = 8  # the token, the grid, the block and the shared memory; a cluster's size makes three more

_MODULE = """target triple = "amdgcn-amd-amdhsa"
define protected amdgpu_kernel void @"{symbol}"(ptr addrspace(4) byref([{fields} x i64]) align 8 %arguments) #0 {{
{body}
ret void
}}
{declarations}
attributes #0 = {{ convergent nounwind "amdgpu-flat-work-group-size"="{work_items},{work_items}"
  "uniform-work-group-size"="true" {attributes} }}
"""


def _survey(function: Any) -> Shape:
    launches, texts = [], set()

    def note(operation: Any) -> Any:
        name = operation.name
        if name == "gpu.launch":
            launches.append(operation)
        elif name in ("llvm.inline_asm", "llvm.call"):
            name = operation.attributes["asm_string" if name == "llvm.inline_asm" else "callee"].value
        texts.add(name)
        return ir.WalkResult.ADVANCE

    function.walk(note)
    [launch], text = launches, "\n".join(texts)
    if len(launch.operands) != _LAUNCH_OPERANDS:
        raise Refusal("clusters", launch)
    x, y, z, threads, *other_sizes, shared_bytes = (
        each.owner.attributes["value"].value for each in list(launch.operands)[1:]
    )
    if math.prod(other_sizes) != 1 or threads % WARP:
        raise Refusal(f"a block of {(threads, *other_sizes)} threads, which is no row of whole warps", launch)
    return Shape(
        grid=(x, y, z),
        threads=threads,
        shared_bytes=shared_bytes,
        has_matrices=bool(re.search(r"\bmma(_async)?\.sync", text)),
        can_fail=bool(re.search(r"cf\.assert|nvshmem_ptr|nvshmemx_mc_ptr", text)) or may_poll_other_blocks(text),
        has_partial_barriers=bool(re.search(r"\bbar(rier)?\.(?!sync \$0, 128;|warp)", text.replace("nvvm.", ""))),
    )


def _translate(function: Any, shape: Shape, chip: str, sizes: Sequence[int], ranks: int, may_pack: bool) -> Translation:
    translation = Translation(shape, chip, sizes, ranks, may_pack)
    buffers = HostAddress({8 * index: each for index, each in enumerate(translation.arguments.buffers)})
    translation.run(function.regions[0].blocks[0], [None, buffers])
    return translation


def compile_kernel(module: Any, chip: str, sizes: Sequence[int], ranks: int, most_lds: int) -> Kernel:
    """`sizes` are the bytes of the call's operands and results."""
    bytecode = io.BytesIO()
    module.operation.write_bytecode(bytecode)
    copy = ir.Module.parse(bytecode.getvalue(), module.context)  # JAX may lower the same module again
    passmanager.PassManager.parse("builtin.module(canonicalize,cse)", module.context).run(copy.operation)
    functions = [each.operation for each in copy.body.operations if each.operation.name == "func.func"]
    [function] = [each for each in functions if len(each.regions[0].blocks)]
    shape = _survey(function)
    try:
        translation = _translate(function, shape, chip, sizes, ranks, may_pack=shape.threads % (2 * WARP) == 0)
    except WarpsNeedTheirOwnWaves:
        translation = _translate(function, shape, chip, sizes, ranks, may_pack=False)

    lanes, arguments = translation.lanes, translation.arguments
    work_items = shape.threads // lanes.threads_in_wave * lanes.wave_size
    if work_items > MOST_WORK_ITEMS:
        raise Refusal(
            f"a block of {shape.threads} threads whose warps wait apart, which needs {work_items} work-items", function
        )
    if 8 * arguments.fields > MOST_ARGUMENT_BYTES:
        raise Refusal(f"a kernel with {len(sizes)} buffers on each of {ranks} devices", function)
    name = function.attributes["sym_name"].value.removesuffix("_mosaic_gpu")
    symbol, lds = (
        "mosaic_" + re.sub(r"\W", "_", name, flags=re.ASCII)[:200],
        translation.shared.settle() + shape.shared_bytes,
    )
    if lds > most_lds:
        raise Refusal(f"a kernel that needs {lds} bytes of LDS while ROCSHIM_LDS allows {most_lds}", function)
    text = _MODULE.format(
        symbol=symbol,
        fields=arguments.fields,
        body=translation.function.body(),
        declarations="\n".join(translation.function.declarations.values()),
        work_items=work_items,
        attributes='"amdgpu-waves-per-eu"="2"' if shape.has_matrices and not is_rdna(chip) else "",
    )
    # LLVM would combine the atomics of a wave, where mostly one lane is active.
    options = [
        "-O3",
        "-mllvm",
        "-amdgpu-atomic-optimizer-strategy=None",
        "-mwavefrontsize64" if lanes.wave_size == 64 else "-mno-wavefrontsize64",
    ]
    return Kernel(
        name=name,
        symbol=symbol,
        chip=chip,
        code=comgr.compile_module(text, chip, options, with_math_library=f"@{floats.LIBRARY_PREFIX}" in text),
        grid=shape.grid,
        threads=work_items,
        lds=lds,
        reads_rank=arguments.reads_rank,
        ranks=ranks * arguments.reaches_peers,
        waits=translation.waits,
        formats=tuple(arguments.formats),
    )
