"""PTX in Pallas's `elementwise_inline_asm` and `approx_tanh`. XLA for ROCm compiles such a kernel without an error, and
the kernel writes nothing."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

from .. import shim
from ..amdgpu import Unserved
from ..patching import Call, Patch
from ..ptx import syntax, tensors

_FLOATS = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}
_IN_ARITH = {
    **{name: f"{name}i" for name in ("add", "sub", "mul", "and", "or", "xor", "shl", "trunc")},
    **{f"f{name}": f"{name}f" for name in ("add", "sub", "mul", "div")},
    **{f"{sign}{name}": f"{name}{sign}i" for sign in "su" for name in ("div", "rem")},
    **{"lshr": "shrui", "ashr": "shrsi", "zext": "extui", "sext": "extsi", "fpext": "extf", "fptrunc": "truncf"},
}


class _Operations:
    def __init__(self, lowering: ModuleType, shape: Sequence[int]) -> None:
        self.ir, self.arith, self.triton = lowering.ir, lowering.arith_dialect, lowering.tt_dialect
        self.shape = list(shape)

    def shaped(self, element: Any) -> Any:
        return self.ir.RankedTensorType.get(self.shape, element) if self.shape else element

    def type(self, name: str) -> Any:
        return self.shaped(self.ir.Type.parse(_FLOATS.get(name, name)))

    def constant(self, type: str, bits: int) -> Any:
        attribute = self.ir.Attribute.parse(f"{bits} : {type}")
        scalar = self.arith.constant(attribute.type, attribute)
        return self.triton.splat(self.type(type), scalar) if self.shape else scalar

    def apply(self, instruction: str, type: str, *operands: Any) -> Any:
        name, _, relation = instruction.partition(" ")
        if name == "icmp":
            return self.arith.cmpi(self.arith.CmpIPredicate[relation], *operands)
        if name == "fcmp":
            return self.arith.cmpf(self.arith.CmpFPredicate[relation.upper()], *operands)
        name = "tt.bitcast" if name == "bitcast" else f"arith.{_IN_ARITH.get(name, name)}"
        return self.ir.Operation.create(name, [self.type(type)], list(operands)).result

    def call(self, symbol: str, type: str, *operands: Any) -> Any:
        return self.triton.extern_elementwise(
            self.type(type), operands, libname="", libpath="", symbol=symbol, pure=True
        )

    def reshape(self, tensor: Any, shape: list[int]) -> Any:
        type = self.ir.RankedTensorType.get(shape, tensor.type.element_type)
        return self.triton.reshape(type, tensor, allow_reorder=False)

    def split(self, tensor: Any) -> Sequence[Any]:
        return tuple(self.triton.split(tensor))

    def join(self, even: Any, odd: Any) -> Any:
        type = self.ir.RankedTensorType.get([*even.type.shape, 2], even.type.element_type)
        return self.ir.Operation.create("tt.join", [type], [even, odd]).result


def _width(aval: Any) -> int:
    return 1 if aval.dtype == bool else int(aval.dtype.itemsize) * 8


def install(primitives: ModuleType, patch: Patch) -> None:
    lowering = primitives.lowering
    patch.expect(lowering, "ir", "arith_dialect", "tt_dialect.split", "_dtype_to_ir_type", "_ensure_ir_value")
    rules, reads = lowering.triton_lowering_rules, ["ctx", "asm", "constraints", "pack"]

    @patch.wrap(rules, primitives.elementwise_inline_asm_p, reads)
    def lower(call: Call) -> Any:
        (context, *operands), text, constraints = call.args, call["asm"], call["constraints"]
        is_served = context.context.platform == "rocm" and shim.setting("ROCSHIM_PTX") != "off"
        if not is_served or not syntax.needs_translation(text, constraints):
            return call()
        call.emulates("inline PTX")
        shape = context.avals_out[0].shape
        if any(aval.shape != shape for aval in (*context.avals_in, *context.avals_out)):
            raise ValueError("the arguments and results of elementwise_inline_asm must have the same shape")
        operations = _Operations(lowering, shape)
        inputs = [
            (operations.apply("bitcast", f"i{_width(aval)}", lowering._ensure_ir_value(operand, aval)), _width(aval))
            for operand, aval in zip(operands, context.avals_in, strict=True)
        ]
        try:
            results = tensors.translate(
                operations, text, constraints, call["pack"], inputs, [*map(_width, context.avals_out)]
            )
        except Unserved as error:
            sources = lowering.source_info_util
            line = sources.summarize(sources.current())
            raise NotImplementedError(f"rocshim cannot translate {error} for an AMD GPU, at {line}") from None
        operations.shape = list(shape)
        types = (operations.shaped(lowering._dtype_to_ir_type(aval.dtype)) for aval in context.avals_out)
        return list(map(operations.triton.bitcast, types, results))
