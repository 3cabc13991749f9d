"""TMA. A copy is complete when it has been issued: the issuing thread's wave shares the work, 16 bytes to a lane."""

import contextlib
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..amdgpu.function import SYSTEM, WAVE
from ..amdgpu.values import Value, bits_of
from ..ptx.types import Type
from . import atomics, barriers
from .arguments import Multicast
from .shared import swizzled
from .translation import Translation

CHUNK, _CHUNK_TYPE, _MOST_IN_FLIGHT = 16, "<4 x i32>", 8


@dataclass(frozen=True)
class Tensor:
    """What a descriptor holds. The first dimension is the innermost, and is counted in bytes."""

    base: Value
    type: Type  # of an element, or of a byte for narrower ones
    element_bits: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int

    @property
    def chunks(self) -> tuple[int, ...]:
        return self.box[0] // CHUNK, *self.box[1:]

    def place_of(self, chunk: Value) -> list[Value]:
        """Its coordinates in the box."""
        below = itertools.accumulate(self.chunks, operator.mul, initial=1)
        place = [chunk // step % count for step, count in zip(below, self.chunks, strict=False)]
        return [chunk.builder.resize(each, "i64") for each in (place[0] * CHUNK, *place[1:])]

    def offset_of(self, place: Sequence[Value]) -> Value:
        first, *others = (index * stride for index, stride in zip(place, self.strides, strict=True))
        return sum(others, first)

    def splits_at(self, count: int) -> bool:
        """Whether the place of chunk `n * count + rest` is the sum of the two terms' places."""
        steps = list(itertools.accumulate(self.chunks, operator.mul))
        return steps[-1] % count == 0 and all(step % count == 0 or count % step == 0 for step in steps)


class Mover:
    """Moves pieces in one direction. `operation` is "load", "store" or the name of a reduction."""

    def __init__(self, translation: Translation, operation: str, element: Type) -> None:
        self.translation, self.function, self.operation, self.element = (
            translation,
            translation.function,
            operation,
            element,
        )

    def move(self, pairs: Sequence[tuple[Value, Value]], type: str = _CHUNK_TYPE) -> None:
        """Each pair is a global address and a shared one. All loads come first, so that they overlap."""
        function, size = self.function, bits_of(type) // 8
        far = [(address, self.element.bits // 8) for address, _ in pairs]
        near = [(self.translation.shared.data(address), size) for _, address in pairs]
        sources, targets = (far, near) if self.operation == "load" else (near, far)
        for value, target in zip([function.load(type, *source) for source in sources], targets, strict=True):
            if self.operation in ("load", "store"):
                function.store(value, *target)
                continue
            pieces = function.unpack(value, self.element.element)
            for index, piece in enumerate(pieces):
                atomics.update(
                    function, self.operation, self.element, target[0] + index * size // len(pieces), piece, SYSTEM
                )

    def fill(self, shared: Value, type: str = _CHUNK_TYPE) -> None:
        if self.operation == "load":
            zero = self.function.constant(type, 0)
            self.function.store(zero, self.translation.shared.data(shared), zero.bits // 8)

    def places(self) -> tuple[Value, Value | int]:
        lanes = self.translation.lanes
        return (lanes.hardware_lane, lanes.wave_size) if self.translation.is_together else lanes.place_among_active()

    @contextlib.contextmanager
    def targets(self, base: Value) -> Iterator[Value]:
        arguments = self.translation.arguments
        if isinstance(base.tag, Multicast) and self.operation != "load":
            with arguments.in_each_rank(base) as (_, address):
                yield address
        else:
            yield arguments.usable(base)


def _copy_whole_box(mover: Mover, tensor: Tensor, first: Value, shared: Value) -> None:
    function, lanes = mover.function, mover.translation.lanes
    width = next(each for each in (_MOST_IN_FLIGHT, 4, 2, 1) if tensor.splits_at(each * lanes.wave_size))
    own = tensor.offset_of(tensor.place_of(lanes.hardware_lane))
    with function.counting(function.constant("i32", 0), math.prod(tensor.chunks), width * lanes.wave_size) as start:
        far, pairs = first + tensor.offset_of(tensor.place_of(start)) + own, []
        for step in range(0, width * lanes.wave_size, lanes.wave_size):
            near = swizzled(shared + start * CHUNK, lanes.hardware_lane * CHUNK + step * CHUNK, tensor.swizzle)
            pairs.append((far + tensor.offset_of(tensor.place_of(function.constant("i32", step))), near))
        mover.move(pairs)


def _copy_within_bounds(mover: Mover, tensor: Tensor, base: Value, corner: Sequence[Value], shared: Value) -> None:
    """What lies outside the tensor reads as 0, and is not written."""
    function, (index, count) = mover.function, mover.places()
    with function.counting(index, math.prod(tensor.chunks), count) as chunk:
        column, *rows = place = list(map(operator.add, corner, tensor.place_of(chunk)))
        far, near = base + tensor.offset_of(place), swizzled(shared, chunk * CHUNK, tensor.swizzle)
        has_row = function.constant("i1", 1)
        for row, size in zip(rows, tensor.sizes[1:], strict=True):
            has_row &= function.compare("ult", row, size)
        is_whole = has_row & function.compare("ult", column, max(tensor.sizes[0] - CHUNK + 1, 0))
        with function.when(is_whole) as otherwise:
            mover.move([(far, near)])
            otherwise()
            mover.fill(near)
            with (
                function.when(has_row),
                function.counting(function.constant("i32", 0), CHUNK, tensor.type.bits // 8) as byte,
            ):
                with function.when(function.compare("ult", column + function.resize(byte, "i64"), tensor.sizes[0])):
                    mover.move([(far + function.resize(byte, "i64"), near + byte)], f"i{tensor.type.bits}")


@contextlib.contextmanager
def _issued(translation: Translation, guard: Value, operands: Sequence[Value], may_vary: bool) -> Iterator[list[Value]]:
    """Runs with all active lanes, once for each thread that issues a copy, and gives that thread's operands."""
    function, lanes = translation.function, translation.lanes
    waiting = function.variable(lanes.ballot(guard & lanes.counts))
    with function.loop() as go_on_if:
        mask = waiting.get()
        go_on_if(function.compare("ne", mask, 0))
        waiting.set(mask & mask - 1)
        issuer = function.resize(function.intrinsic("cttz", mask, function.constant("i1", 1)), "i32")
        taken = [lanes.of_hardware_lane(each, issuer) + 0 if may_vary else each for each in operands]
        for copy, original in zip(taken, operands, strict=True):
            copy.tag = original.tag
        function.fence("acq_rel", WAVE)
        yield taken
        function.fence("acq_rel", WAVE)


def _announce(mover: Mover, barrier: Sequence[Value], size: Value) -> None:
    function = mover.function
    for address in barrier:
        with function.when(function.compare("eq", mover.places()[0], 0)):
            barriers.count(mover.translation, address, function.constant("i32", 0), size * -1)


def copy_box(
    translation: Translation,
    operation: str,
    tensor: Tensor,
    guard: Value,
    may_vary: bool,
    shared: Value,
    coordinates: Sequence[Value],
    *barrier: Value,
) -> None:
    function, mover = translation.function, Mover(translation, operation, tensor.type)
    with _issued(translation, guard, [shared, *coordinates, *barrier], may_vary) as (shared, *rest):
        corner = [function.resize(each, "i64", signed=True) for each in rest[: len(coordinates)]]
        first = corner[0] * tensor.element_bits
        corner[0] = (
            function.binary("ashr", first, 3) if first.known is None else function.constant("i64", first.signed >> 3)
        )
        is_simple = function.constant(
            "i1",
            translation.is_together
            and operation in ("load", "store")
            and tensor.splits_at(translation.lanes.wave_size),
        )
        for start, size, extent in zip(corner, tensor.sizes, tensor.box, strict=True):
            is_simple &= function.compare("ult", start, max(size - extent + 1, 0))
        with mover.targets(tensor.base) as base, function.when(is_simple) as otherwise:
            if is_simple.known != 0:
                _copy_whole_box(mover, tensor, base + tensor.offset_of(corner), shared)
            otherwise()
            if is_simple.known != 1:
                _copy_within_bounds(mover, tensor, base, corner, shared)
        _announce(mover, rest[len(coordinates) :], function.constant("i32", math.prod(tensor.box)))


def copy_bytes(
    translation: Translation,
    operation: str,
    guard: Value,
    may_vary: bool,
    shared: Value,
    far: Value,
    size: Value,
    *barrier: Value,
) -> None:
    function, mover = translation.function, Mover(translation, operation, Type("b", "i8"))
    with _issued(translation, guard, [shared, far, size, *barrier], may_vary) as (shared, far, size, *rest):
        index, count = mover.places()
        with mover.targets(far) as base:
            with function.counting(index, size // CHUNK, count) as chunk:
                mover.move([(base + function.resize(chunk * CHUNK, "i64"), shared + chunk * CHUNK)])
            with function.counting((size & -CHUNK) + index, size, count) as byte:
                mover.move([(base + function.resize(byte, "i64"), shared + byte)], "i8")
        _announce(mover, rest, size)
