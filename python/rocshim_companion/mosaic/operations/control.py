"""`scf`, checks and prints."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...amdgpu import Unserved
from ...amdgpu.function import Variable
from ...amdgpu.values import Value
from ..kernel import Fault
from ..translation import Translation, is_vector, length_of, scalar_type, translates
from ..uniformity import Uniformity, evident_sources, picks_one_thread

_WARPGROUP_BARRIER = re.compile(r"gpu\.barrier|bar\.sync \$0, 128;")
_WGMMA, _MATRIX_PRODUCT = re.compile(r"\bwgmma\."), re.compile(r"\bmma(_async)?\.sync")
# What reads a word that another thread will write, and the signs that this thread is in the same block.
_POLLS = re.compile(r"\b(atom\.|ld\.[\w.:]*\b(volatile|relaxed|acquire)\b)[\w.:]*|nvvm\.mbarrier\.test")
_WITHIN_BLOCK = re.compile(r"\.(mbarrier|shared|cta)\b")
_ONLY_COMPUTES = ("arith.", "gpu.thread_id", "gpu.block_dim")


class _Carried:
    """The variables that take values out of regions."""

    def __init__(self, translation: Translation, values: Sequence[Any]) -> None:
        self.types = [each.type for each in values]
        if any(str(type).startswith(("memref", "!llvm.ptr")) for type in self.types):
            raise Unserved("a reference that a loop or a branch hands on")
        counts = [length_of(type) if is_vector(type) else 1 for type in self.types]
        self.variables = [
            [Variable(translation.function, scalar_type(type)) for _ in range(count)]
            for type, count in zip(self.types, counts, strict=True)
        ]

    def set(self, values: Sequence[Any]) -> None:
        for variables, value in zip(self.variables, values, strict=True):
            for variable, element in zip(variables, value if isinstance(value, list) else [value], strict=True):
                variable.set(element)

    def get(self) -> tuple[Any, ...]:
        lists = [[variable.get() for variable in variables] for variables in self.variables]
        return tuple(each if is_vector(type) else each[0] for each, type in zip(lists, self.types, strict=True))


def _text(operation: Any) -> str:
    return str(operation.attributes["asm_string"].value if operation.name == "llvm.inline_asm" else operation.name)


def _texts_within(operation: Any, skipping: str = "") -> Iterator[str]:
    for region in operation.regions:
        for inner in (each.operation for block in region.blocks for each in block.operations):
            yield _text(inner)
            if inner.name != skipping:
                yield from _texts_within(inner, skipping)


def _contains(operation: Any, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.search, _texts_within(operation)))


def _keeps_together(translation: Translation, operation: Any, *deciders: Any) -> bool:
    """A `wgmma` inside proves it. A barrier only settles a doubt, since warps may come to it from different places."""
    if translation.is_together and not translation.uniformity.varies(*deciders) or _contains(operation, _WGMMA):
        return True
    return (
        translation.is_together
        and _contains(operation, _WARPGROUP_BARRIER)
        and not Uniformity(evident_sources).varies(*deciders)
    )


def _decider(translation: Translation, operation: Any, value: Value, is_together: bool) -> Value:
    """Matrix instructions write every lane, so a branch around them must be a scalar one."""
    is_scalar = translation.shape.has_matrices and (is_together or _contains(operation, _MATRIX_PRODUCT))
    return translation.lanes.uniform(value) if is_scalar else value


def _holds_up_nobody(branch: Any) -> bool:
    """Whether one thread takes it, and loops there, while the rest of its warpgroup goes straight to a barrier."""
    if not picks_one_thread(branch.operands[0]) or branch.regions[1].blocks or "scf.while" not in _texts_within(branch):
        return False
    _, *later = itertools.dropwhile(lambda each: each != branch, (each.operation for each in branch.block.operations))
    return bool(
        _WARPGROUP_BARRIER.match(next(each for each in map(_text, later) if not each.startswith(_ONLY_COMPUTES)))
    )


def _run_branch(translation: Translation, region: Any, results: _Carried) -> None:
    for block in region.blocks:
        results.set(translation.run(block))


@translates("scf.if")
def _if(translation: Translation, operation: Any, condition: Value) -> tuple[Any, ...]:
    results, is_alone = (
        _Carried(translation, operation.results),
        translation.is_together and _holds_up_nobody(operation),
    )
    is_together = _keeps_together(translation, operation, operation.operands[0])
    with translation.function.when(_decider(translation, operation, condition, is_together)) as otherwise:
        with translation.branched(is_together, is_alone):
            _run_branch(translation, operation.regions[0], results)
        otherwise()
        with translation.branched(is_together):
            _run_branch(translation, operation.regions[1], results)
    return results.get()


@translates("scf.index_switch")
def _switch(translation: Translation, operation: Any, index: Value) -> tuple[Any, ...]:
    function, results = translation.function, _Carried(translation, operation.results)
    is_together = _keeps_together(translation, operation, operation.operands[0])
    index = _decider(translation, operation, index, is_together)
    default, *regions = operation.regions
    with translation.branched(is_together), contextlib.ExitStack() as branches:
        for case, region in zip(operation.attributes["cases"], regions, strict=True):
            otherwise = branches.enter_context(function.when(function.compare("eq", index, case)))
            _run_branch(translation, region, results)
            otherwise()
        _run_branch(translation, default, results)
    return results.get()


@translates("scf.for")
def _for(translation: Translation, operation: Any, *operands: Any) -> tuple[Any, ...]:
    carried, relation = (
        _Carried(translation, operation.results),
        "ult" if "unsignedCmp" in operation.attributes else "slt",
    )
    carried.set(operands[3:])
    is_together = _keeps_together(translation, operation, *list(operation.operands)[:3])
    first, end, step = (_decider(translation, operation, each, is_together) for each in operands[:3])
    with translation.branched(is_together), translation.function.counting(first, end, step, relation) as index:
        carried.set(translation.run(operation.regions[0].blocks[0], [index, *carried.get()]))
    return carried.get()


def may_poll_other_blocks(text: str) -> bool:
    return not all(_WITHIN_BLOCK.search(poll[0]) for poll in _POLLS.finditer(text))


@translates("scf.while")
def _while(translation: Translation, operation: Any, *operands: Any) -> tuple[Any, ...]:
    before, after = (region.blocks[0] for region in operation.regions)
    carried, results = _Carried(translation, operation.operands), _Carried(translation, operation.results)
    carried.set(operands)
    is_together = _keeps_together(translation, operation, list(before.operations)[-1].operands[0])
    text = "\n".join(_texts_within(operation, skipping="scf.while"))
    polls = _POLLS.search(text)
    translation.waits |= may_poll_other_blocks(text)
    pause = translation.pauser() if polls else lambda: None
    with translation.branched(is_together), translation.function.loop() as go_on_if:
        if polls:
            translation.about_to_wait()
        condition, *values = translation.run(before, carried.get())
        results.set(values)
        go_on_if(_decider(translation, operation, condition, is_together))
        carried.set(translation.run(after, values))
        pause()
    return results.get()


@translates("cf.assert")
def _check(translation: Translation, operation: Any, holds: Value) -> None:
    function, arguments = translation.function, translation.arguments
    message = function.constant("i32", arguments.format_number(operation.attributes["msg"].value))
    with function.when(~holds):
        arguments.fail(function.constant("i32", Fault.FAILED_CHECK), message)


@translates("gpu.printf")
def _print(translation: Translation, operation: Any, *values: Value) -> None:
    translation.arguments.print(operation.attributes["format"].value, values)
