"""`nvvm`: warps, barriers and copies."""

from typing import Any

from ...amdgpu import Unserved
from ...amdgpu.function import WORKGROUP
from ...amdgpu.values import Value, words_for
from .. import atomics, barriers, copies
from ..lanes import WARP
from ..translation import Translation, translates
from ..uniformity import threads_to_each
from .host import tensor_at

_REDUCTIONS = {"add": "u", "and": "b", "or": "b", "xor": "b", "min": "s", "max": "s", "umin": "u", "umax": "u"}


def _kind(operation: Any, name: str = "kind") -> str:
    return str(operation.attributes[name]).rstrip(">").replace("<", " ").split()[-1]


def _groups(operation: Any, operands: tuple[Any, ...]) -> list[list[Any]]:
    rest = iter(operands)
    return [[next(rest) for _ in range(count)] for count in operation.attributes["operandSegmentSizes"]]


def _guard(translation: Translation, predicate: Any) -> Value:
    return predicate[0] if predicate else translation.function.constant("i1", 1)


@translates("nvvm.cp.async.bulk.commit.group", "nvvm.cp.async.bulk.wait_group", "nvvm.cp.async.commit.group")
@translates("nvvm.cp.async.wait.group", "nvvm.cp.async.mbarrier.arrive", "nvvm.fence.proxy", "nvvm.fence.mbarrier.init")
@translates("nvvm.wgmma.fence.aligned", "nvvm.wgmma.commit.group.sync.aligned")
@translates("nvvm.setmaxregister", "nvvm.prefetch")
def _already_done(translation: Translation, operation: Any, *operands: Any) -> None:
    """Copies and products are complete when they have been issued, and all registers are there from the start."""
    if "noinc" in operation.attributes and operation.attributes["noinc"].value:
        raise Unserved("cp.async.mbarrier.arrive.noinc")


@translates("nvvm.wgmma.wait.group.sync.aligned")
def _wait_for_products(translation: Translation, operation: Any) -> None:
    """A product is the whole warpgroup's: a thread that has waited for it may have its operands overwritten."""
    barriers.own_warpgroup(translation)


@translates("gpu.barrier")
def _block_barrier(translation: Translation, operation: Any) -> None:
    translation.about_to_wait()
    barriers.whole_block(translation)


@translates("nvvm.bar.warp.sync")
def _warp_barrier(translation: Translation, operation: Any, members: Value) -> None:
    translation.lanes.meet()


@translates("nvvm.elect.sync")
def _elect(translation: Translation, operation: Any, *members: Value) -> Value:
    if members and members[0].known != 0xFFFFFFFF:
        raise Unserved("elect.sync among part of a warp")
    return translation.function.compare("eq", translation.lanes.lane, 0)


@translates("nvvm.shfl.sync")
def _shuffle(
    translation: Translation, operation: Any, members: Value, value: Value, step: Value, limits: Value
) -> Value:
    function, lanes, kind = translation.function, translation.lanes, _kind(operation)
    if "return_value_and_is_valid" in operation.attributes:
        raise Unserved("shfl.sync with a predicate as its result")
    if value.type == "i32" and not translation.uniformity.varies(operation.operands[1]):
        return lanes.uniform(value)
    if kind == "idx" and threads_to_each(operation.result) == WARP:
        return value
    lane, step, segment = lanes.lane, step & 31, (limits >> 8) & 31
    last = lane & segment | limits & 31 & ~segment
    source = {"up": lane - step, "down": lane + step, "bfly": lane ^ step, "idx": lane & segment | step & ~segment}[
        kind
    ]
    return lanes.shuffle(
        value, function.select(function.compare("sge" if kind == "up" else "sle", source, last), source, lane)
    )


@translates("nvvm.redux.sync")
def _reduce(translation: Translation, operation: Any, value: Value, members: Value) -> Value:
    function, lanes, name = translation.function, translation.lanes, _kind(operation)
    if name not in _REDUCTIONS:
        raise Unserved(f"redux.sync.{name}")

    def combine(a: Value, b: Value) -> Value:
        return atomics.combine(function, name.removeprefix("u"), _REDUCTIONS[name], a, b)

    if members.known == 0xFFFFFFFF:
        for bit in range(5):
            value = combine(value, lanes.shuffle(value, lanes.lane ^ 1 << bit))
        return value
    total = function.variable(value)
    with function.counting(function.constant("i32", 1), WARP) as distance:
        other, before = lanes.lane ^ distance, total.get()
        is_member = function.resize(members >> other, "i1")
        total.set(function.select(is_member, combine(before, lanes.shuffle(value, other)), before))
    return total.get()


def _matrix_words(translation: Translation, operation: Any, address: Value, count: int) -> list[Value]:
    """Eight lanes each name a row of a matrix, and each thread has one word of it."""
    if (_kind(operation, "layout"), _kind(operation, "eltType")) != ("row", "b16"):
        raise Unserved(f"{operation.name} that transposes, or has other elements than b16")
    lanes = translation.lanes
    rows = [lanes.shuffle(address, (lanes.lane >> 2) + 8 * index) for index in range(count)]
    return [translation.reach(row + (lanes.lane & 3) * 4) for row in rows]


@translates("nvvm.ldmatrix")
def _load_matrices(translation: Translation, operation: Any, address: Value) -> Any:
    places = _matrix_words(translation, operation, address, operation.attributes["num"].value)
    words = [translation.function.load("i32", place, 4) for place in places]
    return words[0] if len(words) == 1 else {(index,): word for index, word in enumerate(words)}


@translates("nvvm.stmatrix")
def _store_matrices(translation: Translation, operation: Any, address: Value, *words: Value) -> None:
    for word, place in zip(words, _matrix_words(translation, operation, address, len(words)), strict=True):
        translation.function.store(word, place, 4)


@translates("nvvm.mbarrier.init")
def _initialise(translation: Translation, operation: Any, address: Value, count: Value, *predicate: Value) -> None:
    with translation.function.when(_guard(translation, predicate)):
        barriers.initialise(translation, address, count)


@translates("nvvm.mbarrier.arrive", "nvvm.mbarrier.arrive.nocomplete", "nvvm.mbarrier.arrive.expect_tx")
def _arrive(translation: Translation, operation: Any, address: Value, *operands: Value) -> Value:
    """Mosaic waits by parity, so the state that these give is of no use to it."""
    if any(True for result in operation.results for _ in result.uses):
        raise Unserved("the state that an arrival on an mbarrier gives")
    zero, one = (translation.function.constant("i32", each) for each in (0, 1))
    counts = (one, operands[0]) if operation.name.endswith("expect_tx") else ([*operands, one][0], zero)
    barriers.count_for_threads(
        translation, _guard(translation, operands[1:]), not may_vary(translation, operation), address, *counts
    )
    return translation.function.constant("i64", 0)


@translates("nvvm.mbarrier.try_wait.parity")
def _wait(translation: Translation, operation: Any, address: Value, parity: Value, ticks: Value) -> None:
    translation.about_to_wait(*operation.operands)
    barriers.wait(translation, address, parity, not may_vary(translation, operation))


@translates("nvvm.mbarrier.test.wait")
def _test(translation: Translation, operation: Any, address: Value, parity: Value) -> Value:
    if parity.type != "i32":
        raise Unserved("mbarrier.test_wait by a state")
    has_passed = barriers.has_passed(translation, address, parity)
    translation.function.fence("acquire", WORKGROUP)
    return has_passed


def may_vary(translation: Translation, operation: Any) -> bool:
    """Of an operation's operands, but for its predicate."""
    return translation.uniformity.varies(*(each for each in operation.operands if str(each.type) != "i1"))


@translates("nvvm.cp.async.bulk.tensor.shared.cluster.global")
def _load_box(translation: Translation, operation: Any, *operands: Any) -> None:
    [shared], [descriptor], coordinates, [barrier], im2col, multicast, _, predicate = _groups(operation, operands)
    if im2col or multicast or _kind(operation, "mode") != "tile":
        raise Unserved("a TMA load that is no plain tile, or goes to a cluster")
    guard, varies = _guard(translation, predicate), may_vary(translation, operation)
    copies.copy_box(translation, "load", tensor_at(descriptor), guard, varies, shared, coordinates, barrier)


@translates("nvvm.cp.async.bulk.tensor.global.shared.cta")
def _store_box(translation: Translation, operation: Any, *operands: Any) -> None:
    [descriptor], [shared], coordinates, _, predicate = _groups(operation, operands)
    if _kind(operation, "mode") != "tile":
        raise Unserved("a TMA store that is no plain tile")
    guard, varies = _guard(translation, predicate), may_vary(translation, operation)
    copies.copy_box(translation, "store", tensor_at(descriptor), guard, varies, shared, coordinates)


@translates("nvvm.cp.async.shared.global")
def _copy_own(translation: Translation, operation: Any, shared: Value, source: Value, *size: Value) -> None:
    if size:
        raise Unserved("cp.async that fills with zeros")
    function, count = translation.function, operation.attributes["size"].value
    function.store(
        function.load(words_for(8 * count), translation.reach(source), count), translation.reach(shared), count
    )
