"""The state of one kernel's translation, and the table of MLIR's operations.

A handler gets the operation and its translated operands, and gives the result, or a tuple of several. A scalar is a
`Value`, a vector a list of them, and a struct a dictionary by position.
"""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..amdgpu import Unserved
from ..amdgpu.function import Function
from ..amdgpu.values import Value
from . import NotServed
from .arguments import Arguments
from .lanes import WARPGROUP, Lanes
from .shared import Shared
from .uniformity import Uniformity

Handler = TypeVar("Handler", bound=Callable[..., Any])
HANDLERS: dict[str, Callable[..., Any]] = {}

_SCALARS = {"index": "i64", "f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double", "tf32": "float"}
_SCALARS |= {"!llvm.ptr": "i64", "!llvm.ptr<1>": "i64", "!llvm.ptr<3>": "i32"}
_FEATURES = {"tcgen05": "Blackwell's tensor memory", "cluster": "clusters", "mapa": "clusters"}
_PAUSES_BETWEEN_LOOKS = 256

# What a handler raises on operands or attributes of a kind that it was not written for.
UNFORESEEN = (AttributeError, LookupError, StopIteration, TypeError, ValueError)


def translates(*names: str) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return add


def scalar_type(type: Any) -> str:
    """LLVM's type for MLIR's, or for a vector's elements. Floats of 8 bits and fewer are only bits."""
    name = str(getattr(type, "element_type", type))
    if name in _SCALARS:
        return _SCALARS[name]
    if bits := re.fullmatch(r"i(\d+)|f(\d)E\w+", name):
        return f"i{bits[1] or bits[2]}"
    if name.startswith("!mosaic_gpu.barrier"):
        return "i64"
    raise Unserved(f"the type {name}")


def is_vector(type: Any) -> bool:
    return hasattr(type, "scalable")


def length_of(type: Any) -> int:
    if len(type.shape) > 1:
        raise Unserved(f"the type {type}")
    return int(type.shape[0]) if type.shape else 1


def _operations_from(operation: Any) -> Iterator[Any]:
    yield operation
    for region in operation.regions:
        for block in region.blocks:
            for inner in block.operations:
                yield from _operations_from(inner.operation)


def _line_near(operation: Any) -> str:
    """What Mosaic adds by itself has no line. The first line of the kernel around it then stands in."""
    for each in _operations_from(operation):
        if place := re.search(r'"([^"]+)":(\d+)', str(each.location)):
            return f"{place[1]}:{place[2]}"
    return _line_near(operation.parent) if operation.parent else ""


class Refusal(NotServed):
    def __init__(self, what: str, operation: Any) -> None:
        what += next((f" ({name})" for word, name in _FEATURES.items() if word in what and name not in what), "")
        line = _line_near(operation)
        super().__init__(f"rocshim's Mosaic GPU back end does not serve {what}" + f", at {line}" * bool(line))


@dataclass(frozen=True)
class Shape:
    """What must be known of a kernel before its first instruction."""

    grid: tuple[int, int, int]
    threads: int
    shared_bytes: int
    has_matrices: bool
    can_fail: bool  # so that one wave may end while others wait for it
    has_partial_barriers: bool


class Translation:
    def __init__(self, shape: Shape, chip: str, sizes: Sequence[int], ranks: int, may_pack: bool) -> None:
        self.shape, self.function = shape, Function()
        self.lanes = Lanes(self.function, chip, shape.has_matrices, may_pack)
        self.arguments = Arguments(self.lanes, sizes, ranks)
        self.shared = Shared(self.function, shape.threads != WARPGROUP or shape.has_partial_barriers)
        self.uniformity = Uniformity()
        self.values: dict[Any, Any] = {}
        self.is_on_host = True
        self.waits = False  # for another workgroup or device
        self.is_together = True  # all threads of a warpgroup are here, or none
        self.is_alone = False  # one thread of a warpgroup is here, and the others wait for it

    def run(self, block: Any, arguments: Sequence[Any] = ()) -> list[Any]:
        """Gives the operands of the block's terminator."""
        values = self.values
        values.update(zip(block.arguments, arguments, strict=True))
        *operations, terminator = (each.operation for each in block.operations)
        for operation in operations:
            try:
                if operation.name not in HANDLERS:
                    raise Unserved(f"the operation {operation.name}")
                result = HANDLERS[operation.name](self, operation, *[values[each] for each in operation.operands])
            except Unserved as error:
                raise Refusal(str(error), operation) from error.__cause__
            except UNFORESEEN as error:
                raise Refusal(f"this form of the operation {operation.name}", operation) from error
            values.update(zip(operation.results, result if isinstance(result, tuple) else (result,), strict=False))
        return [values[each] for each in terminator.operands]

    @contextlib.contextmanager
    def branched(self, is_together: bool, is_alone: bool = False) -> Iterator[None]:
        before = self.is_together, self.is_alone
        self.is_together, self.is_alone = is_together, is_alone or self.is_alone
        yield
        self.is_together, self.is_alone = before

    def about_to_wait(self, *subjects: Any) -> None:
        """Two warps can share a wave only if neither waits without the other, or for something else."""
        if not self.is_alone and (not self.is_together or self.uniformity.varies(*subjects)):
            self.lanes.need_own_waves()

    def pauser(self) -> Callable[[], None]:
        """For the next loop, which spins."""
        function = self.function
        self.lanes.meet()  # what it waits for may be another lane's to do first
        turns = function.variable(function.constant("i32", 0))

        def pause() -> None:
            function.call("void", "llvm.amdgcn.s.sleep", function.constant("i32", 1))
            if self.shape.can_fail:
                turns.set(turn := turns.get() + 1)
                with function.when(function.compare("eq", turn % _PAUSES_BETWEEN_LOOKS, 0)):
                    self.arguments.end_if_given_up()

        return pause

    def reach(self, address: Value) -> Value:
        """The address for an access to what Mosaic has at that one."""
        return self.shared.data(address) if address.type == "i32" else self.arguments.usable(address)
