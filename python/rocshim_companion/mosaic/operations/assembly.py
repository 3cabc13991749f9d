"""Inline PTX that has an effect. `ptx/arithmetic.py` has what only computes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...amdgpu import Unserved, floats
from ...amdgpu.function import DEVICE, SYSTEM, WORKGROUP
from ...amdgpu.values import Value
from ...ptx import statement, syntax
from ...ptx.statement import Registers
from ...ptx.syntax import Instruction, Operand
from ...ptx.types import TYPES, Type
from .. import atomics, barriers, copies, matrix
from ..translation import UNFORESEEN, Translation, is_vector, length_of, scalar_type, translates
from .host import HostAddress, tensor_at
from .nvvm import may_vary
from .vectors import as_bits, from_bits

_SCOPES = {"cta": WORKGROUP, "cluster": WORKGROUP, "gpu": DEVICE, "sys": SYSTEM}
_ORDERS = {"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}
_HINTS = {"global", "shared", "shared::cta", "noftz", "v2", "v4", "v8", "nc", "ca", "cg", "cs", "acc::f32", "acc::f16"}
_NANOSECONDS_IN_TICK = 10


@dataclass(frozen=True)
class Use:
    translation: Translation
    operation: Any
    instruction: Instruction
    registers: Registers
    guard: Value

    def address(self, operand: Operand, type: str = "") -> Value:
        """From `[register]` or `[register+constant]`."""
        name, _, offset = str(operand[0]).partition("+")
        if not isinstance(value := self.registers.held(name.strip()), Value) or not isinstance(operand, tuple):
            raise self.instruction.refusal()
        type = type or ("i32" if re.search(r"\.shared\b", self.instruction.name) else value.type)
        return self.registers.fit(value, type) + self.registers.read(offset.strip() or "0", type)

    @property
    def stands_alone(self) -> bool:
        """Otherwise an earlier instruction of the statement may have computed its operands."""
        return len(syntax.parse(self.operation.attributes["asm_string"].value)) == 1

    def may_vary(self) -> bool:
        """Whether threads can differ in the instruction's operands."""
        return not self.stands_alone or may_vary(self.translation, self.operation)

    def elements(self, operand: Operand, type: Type) -> list[Value]:
        registers = operand if isinstance(operand, tuple) else (operand,)
        wholes = [self.registers.read(each, type.whole) for each in registers]
        return [each for whole in wholes for each in self.translation.function.unpack(whole, type.element)]


_TABLE: list[tuple[re.Pattern[str], Callable[[Use], None]]] = []


def _instruction(pattern: str) -> Callable[[Callable[[Use], None]], None]:
    return lambda handler: _TABLE.append((re.compile(pattern), handler))


class _Access:
    """The modifiers of an instruction that reaches memory."""

    def __init__(self, use: Use, atomic_by_default: bool = False) -> None:
        words = set(use.instruction.words[1 + use.instruction.name.startswith("multimem") :])
        types, operations = words & TYPES.keys(), words & {*atomics.OPERATIONS, "cas"}
        if len(types) != 1 or words - types - operations - _SCOPES.keys() - _ORDERS - _HINTS:
            raise use.instruction.refusal()
        self.function, self.type, self.operation = use.translation.function, TYPES[types.pop()], "".join(operations)
        self.scope = next((_SCOPES[word] for word in words & _SCOPES.keys()), DEVICE if atomic_by_default else SYSTEM)
        self.is_atomic = atomic_by_default or bool(words & _ORDERS - {"weak"})
        self.releases, self.acquires = (bool(words & {each, "acq_rel"}) for each in ("release", "acquire"))

    def before(self) -> None:
        if self.releases:
            self.function.fence("release", self.scope)

    def after(self) -> None:
        if self.acquires:
            self.function.fence("acquire", self.scope)

    def _pieces(self, bits: int) -> tuple[str, range]:
        return f"i{min(bits, 64)}", range(0, bits // 8, 8)

    def load(self, address: Value, bits: int) -> Value:
        function, (type, offsets) = self.function, self._pieces(bits)
        if self.is_atomic:
            return function.pack([function.load_atomic(type, address + offset, self.scope) for offset in offsets])
        return function.pack([function.load(type, address + offset, min(bits, 64) // 8) for offset in offsets])

    def store(self, address: Value, elements: list[Value]) -> None:
        function, whole = self.function, self.function.pack(elements)
        type, offsets = self._pieces(whole.bits)
        for piece, offset in zip(function.unpack(whole, type), offsets, strict=True):
            if self.is_atomic:
                function.store_atomic(piece, address + offset, self.scope)
            else:
                function.store(piece, address + offset, piece.bits // 8)

    def update(self, address: Value, elements: list[Value]) -> Value:
        function, size = self.function, elements[0].bits // 8
        if self.operation == "cas":
            return function.exchange_if(address, elements[0], elements[1], self.scope)
        places = [address + index * size for index in range(len(elements))]
        pairs = zip(places, elements, strict=True)
        return function.pack([atomics.update(function, self.operation, self.type, *pair, self.scope) for pair in pairs])


def _bits_of(operand: Operand, type: Type) -> int:
    return type.bits * (len(operand) if isinstance(operand, tuple) else 1)


def _give(use: Use, type: Type, compute: Callable[[], Value], counts: bool = False) -> None:
    """Writes the first operand where the guard holds."""
    function, lanes, target = use.translation.function, use.translation.lanes, use.instruction.operands[0]
    result = function.variable(function.constant(f"i{_bits_of(target, type)}", 0))
    with lanes.once(use.guard) if counts else function.when(use.guard):
        result.set(function.as_integer(compute()))
    value = lanes.of_first_twin(result.get()) if counts else result.get()
    if type.kind == "s" and not isinstance(target, tuple):
        value = function.resize(value, "i64", signed=True)
    use.registers.write(target, value, use.guard)


@_instruction(r"ld\..*")
def _load(use: Use) -> None:
    access, (target, source) = _Access(use), use.instruction.operands
    if access.acquires and use.translation.is_together:
        # To Pallas a warpgroup is one thread, which must see its own signals, though only one of its lanes gives them.
        barriers.own_warpgroup(use.translation)
    _give(
        use, access.type, lambda: access.load(use.translation.reach(use.address(source)), _bits_of(target, access.type))
    )
    access.after()


@_instruction(r"atom\..*")
def _atomic(use: Use) -> None:
    access, (_, place, *sources) = _Access(use, atomic_by_default=True), use.instruction.operands
    elements = [each for source in sources for each in use.elements(source, access.type)]

    def update() -> Value:
        access.before()
        old = access.update(use.translation.reach(use.address(place)), elements)
        access.after()
        return old

    _give(use, access.type, update, counts=True)


@_instruction(r"(multimem\.)?(st|red)\..*")
def _write(use: Use) -> None:
    translation, words, (place, source) = use.translation, use.instruction.words, use.instruction.operands
    access, address = _Access(use, atomic_by_default=words[0] != "st"), use.address(place)
    write, elements = access.update if "red" in words else access.store, use.elements(source, access.type)
    with translation.lanes.once(use.guard):
        access.before()
        if words[0] != "multimem":
            write(translation.reach(address), elements)
            return
        with translation.arguments.in_each_rank(address) as (_, in_rank):
            write(in_rank, elements)


@_instruction(r"multimem\.ld_reduce\..*")
def _load_reduced(use: Use) -> None:
    """In the order of the ranks, so that each gets the same bits. Narrow floats are rounded once, at the end."""
    function, access, (target, source) = use.translation.function, _Access(use, True), use.instruction.operands
    type, bits = access.type, _bits_of(target, access.type)
    is_byte = type.kind in floats.BYTE_FORMATS
    kind = "f" if is_byte else type.kind
    wide = "float" if kind == "f" and type.element != "double" else type.element

    def reduce() -> Value:
        totals = [function.variable(function.constant(wide, 0)) for _ in range(bits * type.count // type.bits)]
        with use.translation.arguments.in_each_rank(use.address(source)) as (rank, address):
            for total, element in zip(totals, function.unpack(access.load(address, bits), type.element), strict=True):
                element = function.resize(floats.from_byte(function, element, type.kind) if is_byte else element, wide)
                combined = atomics.combine(function, access.operation, kind, total.get(), element)
                total.set(function.select(function.compare("eq", rank, 0), element, combined))
        if is_byte:
            return function.pack([floats.to_byte(function, total.get(), type.kind) for total in totals])
        return function.pack([function.resize(total.get(), type.element) for total in totals])

    _give(use, type, reduce)
    access.after()


@_instruction(r"fence(\.(sc|acq_rel|acquire|release))?\.(cta|cluster|gpu|sys)")
def _fence(use: Use) -> None:
    *order, scope = use.instruction.words[1:]
    use.translation.function.fence("".join(order).replace("sc", "seq_cst") or "acq_rel", _SCOPES[scope])


@_instruction(r"fence\.proxy\..*|cp\.async\.bulk\.prefetch\..*|griddepcontrol\.(wait|launch_dependents)")
def _needless(use: Use) -> None:
    """There is one proxy, a prefetch is a hint, and a kernel starts when the one before it has ended."""


@_instruction(r"nanosleep\.u32")
def _sleep(use: Use) -> None:
    """PTX allows any time from 0 to twice what is asked."""
    use.translation.function.call("void", "llvm.amdgcn.s.sleep", use.translation.function.constant("i32", 0))


@_instruction(r"bar(rier)?(\.cta)?\.(sync|arrive)(\.aligned)?")
def _named_barrier(use: Use) -> None:
    translation, (number, *count) = (
        use.translation,
        [use.registers.read(each, "i32") for each in use.instruction.operands],
    )
    translation.about_to_wait(*use.operation.operands)
    if not use.stands_alone:
        translation.lanes.need_own_waves()
    with translation.function.when(use.guard):
        if count:
            barriers.named(translation, number, count[0], waits="sync" in use.instruction.words)
        else:
            barriers.whole_block(translation)


def _count(use: Use, barrier: Operand, arrivals: Operand, bytes_to_come: Value) -> None:
    operands = use.address(barrier, "i32"), use.registers.read(arrivals, "i32"), bytes_to_come
    barriers.count_for_threads(use.translation, use.guard, not use.may_vary(), *operands)


@_instruction(r"mbarrier\.arrive(\.release)?(\.cta)?(\.shared(::cta)?)?\.b64")
def _arrive(use: Use) -> None:
    state, barrier, *count = use.instruction.operands
    if any(True for result in use.operation.results for _ in result.uses):
        raise Unserved("the state that an arrival on an mbarrier gives")
    _count(use, barrier, [*count, "1"][0], use.translation.function.constant("i32", 0))
    use.registers.write(state, use.translation.function.constant("i64", 0))


@_instruction(r"mbarrier\.(complete|expect)_tx(\.relaxed)?(\.cta)?(\.shared(::cta)?)?\.b64")
def _count_bytes(use: Use) -> None:
    barrier, count = use.instruction.operands
    _count(use, barrier, "0", use.registers.read(count, "i32") * (1 if "expect_tx" in use.instruction.words else -1))


@_instruction(r"cp\.reduce\.async\.bulk\.tensor\.\dd\.global\.shared::cta\.\w+\.tile\.bulk_group")
def _reduce_box(use: Use) -> None:
    box, shared = use.instruction.operands
    descriptor, coordinates = box[0], box[1]
    tensor, varies = tensor_at(use.registers.held(descriptor)), use.may_vary()
    corner = [use.registers.read(each, "i32") for each in coordinates]
    copies.copy_box(use.translation, use.instruction.words[-3], tensor, use.guard, varies, use.address(shared), corner)


@_instruction(r"cp\.async\.bulk\.(shared::cta\.global\.mbarrier::complete_tx::bytes|global\.shared::cta\.bulk_group)")
def _copy_bytes(use: Use) -> None:
    target, source, size, *barrier = use.instruction.operands
    shared, far = (target, source) if barrier else (source, target)
    operands = [
        use.address(shared),
        use.address(far, "i64"),
        use.registers.read(size, "i32"),
        *map(use.address, barrier),
    ]
    varies = use.may_vary()
    copies.copy_bytes(use.translation, "load" if barrier else "store", use.guard, varies, *operands)


@_instruction(r"(wgmma\.mma_async|mma)\..*")
def _multiply(use: Use) -> None:
    if use.guard.known != 1:
        raise Unserved(f"{use.instruction.name} under a predicate")
    multiply = matrix.mma if use.instruction.words[0] == "mma" else matrix.wgmma
    multiply(use.translation, use.instruction, use.registers)


def _special(translation: Translation, name: str) -> Value | None:
    """Clocks count nanoseconds, in steps of the chip's steady counter."""
    function = translation.function
    if name in ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo", "%globaltimer_hi"):
        now = function.call("i64", "llvm.readsteadycounter") * _NANOSECONDS_IN_TICK
        return now >> 32 if name.endswith("_hi") else now
    if name == "%smid":
        # The register with the wave's place, and the first bit and width of the part that names its compute unit.
        register, first, width = (4, 8, 8) if translation.lanes.chip.startswith("gfx9") else (23, 10, 11)
        return function.call(
            "i32", "llvm.amdgcn.s.getreg", function.constant("i32", register | first << 6 | width - 1 << 11)
        )
    return translation.lanes.lane if name == "%laneid" else None


def _flat_type(type: Any) -> str:
    return f"i{Type('b', scalar_type(type), length_of(type)).bits}" if is_vector(type) else scalar_type(type)


@translates("llvm.inline_asm")
def _inline_assembly(translation: Translation, operation: Any, *operands: Any) -> Any:
    def perform(instruction: Instruction, registers: Registers, guard: Value) -> None:
        handler = next((handler for pattern, handler in _TABLE if pattern.fullmatch(instruction.name)), None)
        if not handler:
            raise instruction.refusal()
        try:
            handler(Use(translation, operation, instruction, registers, guard))
        except UNFORESEEN as error:
            raise Unserved(f"this form of {instruction.refusal()}") from error

    types = [each.type for each in operation.results if str(each.type) != "!llvm.void"]
    is_struct = bool(types) and str(types[0]).startswith("!llvm.struct")
    if is_struct:
        fields = str(types[0]).removeprefix("!llvm.struct<(").removesuffix(")>").split(", ")
        parsed = {field: types[0].parse(field, types[0].context) for field in set(fields)}
        types = [parsed[field] for field in fields]
    text, constraints = (operation.attributes[name].value for name in ("asm_string", "constraints"))
    inputs: list[Any] = [each if isinstance(each, HostAddress) else as_bits(translation, each) for each in operands]
    outputs = statement.translate(
        translation.function,
        text,
        constraints,
        inputs,
        [*map(_flat_type, types)],
        perform,
        lambda name: _special(translation, name),
    )
    results = [from_bits(translation, *pair) for pair in zip(outputs, types, strict=True)]
    return {(index,): each for index, each in enumerate(results)} if is_struct else tuple(results)
