"""Which of MLIR's values are the same in all threads of a warpgroup. In doubt, a value varies."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from .lanes import WARPGROUP

_VARYING = ("gpu.thread_id", "nvvm.elect.sync", "nvvm.mbarrier.test.wait", "nvvm.ldmatrix")
_VARYING_PTX = re.compile(r"%laneid|\batom\.")
_LAUNCH_THREAD_ARGUMENT = 3


def _definer(value: Any) -> Any:
    """None for a block's argument."""
    return getattr(value.owner, "operation", None)


def _constant(value: Any) -> int | None:
    definer = _definer(value)
    is_constant = definer is not None and definer.name in ("arith.constant", "llvm.mlir.constant")
    return getattr(definer.attributes["value"], "value", None) if is_constant else None


def _made_by(value: Any, *names: str) -> list[Any]:
    """The operands, if one of those operations made the value."""
    definer = _definer(value)
    return list(definer.operands) if definer is not None and definer.name in names else []


def _is_thread_number(value: Any) -> bool:
    """Mosaic's blocks lie along x, so the terms for y and z in a thread's number are 0."""
    if operands := _made_by(value, "arith.index_cast", "arith.index_castui"):
        return _is_thread_number(operands[0])
    if operands := _made_by(value, "arith.addi"):
        return _is_thread_number(operands[0]) and any(map(_is_zero, _made_by(operands[1], "arith.muli")))
    return _thread_axis(value) == "x"


def _thread_axis(value: Any) -> str:
    definer = _definer(value)
    return axis_of(definer) if definer is not None and definer.name == "gpu.thread_id" else ""


def _is_zero(value: Any) -> bool:
    return any(_thread_axis(each) in ("y", "z") for each in _made_by(value, "arith.index_cast"))


def axis_of(operation: Any) -> str:
    return str(operation.attributes["dimension"]).rstrip(">")[-1]


def threads_to_each(value: Any) -> int:
    """N, where the value is the thread's number divided by N; otherwise 0."""
    if operands := _made_by(value, "nvvm.shfl.sync"):
        return threads_to_each(operands[1]) if _constant(operands[2]) == 0 else 0
    for name, divisor in (("arith.shrui", lambda bits: 1 << bits), ("arith.divui", int)):
        if (
            (operands := _made_by(value, name))
            and (number := _constant(operands[1]))
            and _is_thread_number(operands[0])
        ):
            return int(divisor(number))
    return 0


def _carried(operation: Any, index: int) -> Iterator[Any]:
    """What a region's operation can hand on in that place. Loops in the `scf` dialect keep their values in order."""
    ends = [list(list(block.operations)[-1].operands) for region in operation.regions for block in region.blocks]
    if operation.name == "scf.while":
        yield from operation.operands
        yield from (value for end in ends for value in end)
        return
    controls = 3 if operation.name == "scf.for" else 1
    yield from list(operation.operands)[:controls]
    if index >= 0:
        yield from list(operation.operands)[controls + index : controls + index + 1]
        yield from (end[index] for end in ends)


def _sources(value: Any) -> list[Any] | None:
    """What the value depends on; None if it varies by itself."""
    definer = _definer(value)
    if definer is None:
        parent = value.owner.owner.operation
        if (parent.name, value.arg_number) == ("gpu.launch", _LAUNCH_THREAD_ARGUMENT):
            return None
        return list(_carried(parent, value.arg_number - 1)) if parent.name.startswith("scf.") else []
    if (threads := threads_to_each(value)) and threads % WARPGROUP == 0:
        return []
    if definer.name in _VARYING or "has_side_effects" in definer.attributes:
        return None
    if definer.name == "llvm.inline_asm" and _VARYING_PTX.search(definer.attributes["asm_string"].value):
        return None
    if definer.name.startswith("scf."):
        return list(_carried(definer, value.result_number))
    if definer.name == "memref.alloca":
        stores = [use.owner.operation for use in value.uses if use.owner.operation.name != "memref.load"]
        if any(store.name != "memref.store" for store in stores):
            return None
        return [source for store in stores for source in (store.operands[0], *_controls_around(store))]
    return list(definer.operands)


def _controls_around(operation: Any) -> Iterator[Any]:
    while (operation := operation.parent).name.startswith("scf."):
        yield from _carried(operation, -1)


def evident_sources(value: Any) -> list[Any] | None:
    """Here doubt goes the other way: what a reduction or an effect gives may well be the same in all threads."""
    if (definer := _definer(value)) is not None:
        is_reduction = definer.name == "nvvm.redux.sync" or (
            definer.name == "nvvm.shfl.sync" and "bfly" in str(definer.attributes["kind"])
        )
        if is_reduction or "has_side_effects" in definer.attributes:
            return []
    return _sources(value)


class Uniformity:
    def __init__(self, sources_of: Callable[[Any], list[Any] | None] = _sources) -> None:
        self.sources_of = sources_of
        self.uniform: set[Any] = set()

    def varies(self, *values: Any) -> bool:
        seen, waiting = set(values), list(values)
        while waiting:
            if (value := waiting.pop()) in self.uniform:
                continue
            if (sources := self.sources_of(value)) is None:
                return True
            waiting += set(sources) - seen
            seen.update(sources)
        self.uniform |= seen
        return False


def picks_one_thread(condition: Any) -> bool:
    """Whether it is Mosaic's choice of one thread in a warpgroup or a block."""
    operands = _made_by(condition, "arith.andi")
    definers = {definer.name: definer for definer in map(_definer, operands) if definer is not None}
    if {"nvvm.elect.sync", "arith.cmpi"} <= definers.keys() and definers["arith.cmpi"].attributes[
        "predicate"
    ].value == 0:
        warp, number = definers["arith.cmpi"].operands
        if (remainder := _made_by(warp, "arith.remui")) and _constant(remainder[1]) == 4:
            warp = remainder[0]
        return threads_to_each(warp) == 32 and _constant(number) is not None
    return any(map(picks_one_thread, operands))
