"""PTX in `tl.inline_asm_elementwise`, which Triton compiles for AMD GPUs into a kernel that writes zeros."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

from .. import shim
from ..amdgpu import Unserved
from ..patching import Call, Patch
from ..ptx import syntax, tensors

_TYPES = {"half": "fp16", "bfloat": "bf16", "float": "fp32", "double": "fp64"}
_CASTS = {
    "bitcast": "bitcast",
    "fpext": "fp_ext",
    "fptrunc": "fp_trunc",
    "sitofp": "si_to_fp",
    "uitofp": "ui_to_fp",
}


class _Operations:
    def __init__(self, core: ModuleType, builder: Any, model: Any) -> None:
        """`model` is the type of an operand, and has the layout in Gluon."""
        self.core, self.builder, self.model = core, builder, model
        self.shape = self.whole = [int(size) for size in model.shape] if model.is_block() else []

    def shaped(self, element: Any) -> Any:
        if self.shape != self.whole:
            return self.core.block_type(element, self.shape)
        return self.model.with_element_ty(element) if self.shape else element

    def type(self, name: str) -> Any:
        return self.shaped(self.core.dtype(_TYPES.get(name) or f"int{name[1:]}")).to_ir(self.builder)

    def constant(self, type: str, bits: int) -> Any:
        scalar = (
            self.builder.get_int1(bool(bits)) if type == "i1" else getattr(self.builder, f"get_uint{type[1:]}")(bits)
        )
        return self.builder.create_splat(self.type(type), scalar) if self.shape else scalar

    def apply(self, instruction: str, type: str, *operands: Any) -> Any:
        if instruction in ("trunc", "zext", "sext"):
            return self.builder.create_int_cast(*operands, self.type(type), instruction == "sext")
        if instruction in _CASTS:
            return getattr(self.builder, f"create_{_CASTS[instruction]}")(*operands, self.type(type))
        name, _, relation = instruction.partition(" ")
        return getattr(self.builder, f"create_{name}{relation.upper()}")(*operands)

    def call(self, symbol: str, type: str, *operands: Any) -> Any:
        return self.builder.create_extern_elementwise("", "", symbol, list(operands), self.type(type), True)

    def reshape(self, tensor: Any, shape: list[int]) -> Any:
        return self.builder.create_reshape(tensor, shape, False)

    def split(self, tensor: Any) -> Sequence[Any]:
        return tuple(self.builder.create_split(tensor))

    def join(self, even: Any, odd: Any) -> Any:
        return self.builder.create_join(even, odd)

    def bits(self, tensor: Any) -> tuple[Any, int]:
        if tensor.dtype.is_ptr():
            return self.builder.create_ptr_to_int(tensor.handle, self.type("i64")), 64
        width = tensor.dtype.primitive_bitwidth
        return self.apply("bitcast", f"i{width}", tensor.handle), width

    def tensor(self, bits: Any, element: Any) -> Any:
        self.shape = self.whole
        create = self.builder.create_int_to_ptr if element.is_ptr() else self.builder.create_bitcast
        return self.core.tensor(create(bits, self.shaped(element).to_ir(self.builder)), self.shaped(element))


def install(core: ModuleType, patch: Patch) -> None:
    patch.expect(core, "_unwrap_if_constexpr", "block_type.with_element_ty", "tensor", "dtype", "int32")

    @patch.wrap(core, "inline_asm_elementwise", reads=["asm", "constraints", "args", "dtype", "pack", "_semantic"])
    def translate(call: Call) -> Any:
        semantic, plain = call["_semantic"], core._unwrap_if_constexpr
        if semantic is None or getattr(semantic.builder.options, "backend_name", "") != "hip":
            return call()
        text, constraints, pack, wanted = (plain(call[name]) for name in ("asm", "constraints", "pack", "dtype"))
        if not syntax.needs_translation(text, constraints) or shim.setting("ROCSHIM_PTX") == "off":
            return call()
        call.emulates("inline PTX")
        operands = [semantic.to_tensor(each) for each in call["args"]]
        for index in [*range(1, len(operands))] * 2:  # the first round gives the first its whole shape
            operands[0], operands[index] = semantic.broadcast_impl_value(operands[0], operands[index])
        operations = _Operations(core, semantic.builder, operands[0].type if operands else core.int32)
        elements = [wanted] if isinstance(wanted, core.dtype) else [plain(each) for each in wanted]
        widths = [64 if each.is_ptr() else each.primitive_bitwidth for each in elements]
        try:
            if pack > 1 and hasattr(operations.model, "layout"):
                raise Unserved("PTX with pack above 1 in Gluon")
            results = tensors.translate(operations, text, constraints, pack, [*map(operations.bits, operands)], widths)
        except Unserved as error:
            raise NotImplementedError(f"rocshim cannot translate {error} for an AMD GPU") from None
        typed = tuple(map(operations.tensor, results, elements))
        return typed[0] if isinstance(wanted, core.dtype) else typed
