"""The function that launches the kernel. It is translated too, as the kernel's prologue.

What it keeps in the host's memory, the list of buffers and the TMA descriptors, is followed while we translate.
"""

from dataclasses import dataclass, field
from typing import Any

from ...amdgpu import Unserved
from ...amdgpu.values import Value
from ...ptx.types import TYPES
from .. import barriers
from ..copies import Tensor
from ..translation import Translation, translates
from ..uniformity import axis_of

# By Mosaic's number for an element type.
_TENSOR_TYPES = ["u8", "u8", "u16", "u32", "u64", "f16", "f32", "bf16", "u8", "s32", "s64"]
_NARROW_BITS = {0: 4, 8: 2}


@dataclass(frozen=True)
class HostAddress:
    cells: dict[int, Any] = field(default_factory=dict)
    offset: int = 0

    def __add__(self, offset: int) -> "HostAddress":
        return HostAddress(self.cells, self.offset + offset)

    def get(self) -> Any:
        return self.cells[self.offset]

    def set(self, value: Any) -> None:
        self.cells[self.offset] = value


def tensor_at(descriptor: Any) -> Tensor:
    if not isinstance(descriptor, HostAddress):
        raise Unserved("a TMA descriptor that is chosen at run time")
    tensor: Tensor = descriptor.get()
    return tensor


@translates("llvm.alloca")
def _allocate(translation: Translation, operation: Any, count: Value) -> HostAddress:
    if not translation.is_on_host:
        raise Unserved("an array in a thread's local memory")
    return HostAddress()


def _describe_tensor(
    descriptor: HostAddress,
    base: Value,
    type: Value,
    rank: Value,
    sizes: HostAddress,
    strides: HostAddress,
    swizzle: Value,
    box: HostAddress,
) -> None:
    element = TYPES[_TENSOR_TYPES[type.signed]]
    bits = _NARROW_BITS.get(type.signed, element.bits)
    lists = [
        [(each + 8 * index).get().signed for index in reversed(range(rank.signed))] for each in (sizes, strides, box)
    ]
    extents, window = ((each[0] * bits // 8, *each[1:]) for each in (lists[0], lists[2]))
    steps = (1, *(stride * bits // 8 for stride in lists[1][1:]))
    descriptor.set(Tensor(base, element, bits, extents, steps, window, swizzle.signed))


@translates("func.call", "llvm.call")
def _call(translation: Translation, operation: Any, *operands: Any) -> Any:
    arguments = translation.arguments
    served: dict[str, Any] = {
        "mosaic_gpu_init_tma_desc": _describe_tensor,
        "nvshmem_my_pe": arguments.rank,
        "nvshmem_ptr": arguments.remote,
        "nvshmemx_mc_ptr": lambda team, address: arguments.multicast(address),
    }
    if (name := operation.attributes["callee"].value) not in served:
        raise Unserved(f"a call of {name}")
    return served[name](*operands)


@translates("gpu.launch")
def _launch(translation: Translation, operation: Any, *operands: Any) -> None:
    function, block = translation.function, operation.regions[0].blocks[0]
    translation.is_on_host = False
    if translation.shared.start:
        barriers.clear_named(translation)
    indices = [_index(translation, name, axis) for name in _INDICES for axis in "xyz"]
    translation.run(block, indices + [function.constant("i64", 0)] * (len(block.arguments) - len(indices)))


_INDICES = ("gpu.block_id", "gpu.thread_id", "gpu.grid_dim", "gpu.block_dim")


def _index(translation: Translation, name: str, axis: str) -> Value:
    """A cluster is one block."""
    function, blocks = translation.function, translation.shape.grid["xyz".index(axis)]
    if name in ("gpu.block_id", "gpu.cluster_id") and blocks > 1:
        return function.resize(function.call("i32", f"llvm.amdgcn.workgroup.id.{axis}"), "i64")
    if (name, axis) == ("gpu.thread_id", "x"):
        return function.resize(translation.lanes.thread, "i64")
    sizes = {"gpu.grid_dim": blocks, "gpu.cluster_dim": blocks, "gpu.cluster_dim_blocks": 1}
    sizes["gpu.block_dim"] = translation.shape.threads if axis == "x" else 1
    return function.constant("i64", sizes.get(name, 0))


@translates(*_INDICES, "gpu.cluster_id", "gpu.cluster_dim", "gpu.cluster_block_id", "gpu.cluster_dim_blocks")
def _ask_index(translation: Translation, operation: Any) -> Value:
    return _index(translation, operation.name, axis_of(operation))
