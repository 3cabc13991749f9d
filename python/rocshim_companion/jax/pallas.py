"""Gaps in Pallas's Triton lowering: float atomic min and max before JAX 0.10, and 64-bit argmin and argmax."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import patching, shim

Rule = Callable[..., Any]


def _is_for_rocm(context: Any) -> bool:
    return bool(context.context.platform == "rocm")


def _with_64_bit_index(lowering: ModuleType, rule: Rule) -> Rule:
    """A block has far fewer than 2^31 elements, so the index is found in 32 bits and then widened."""
    int32 = lowering.jnp.dtype("int32")

    def lower(context: Any, operand: Any, *, axes: Any, index_dtype: Any) -> Any:
        if index_dtype == int32 or not _is_for_rocm(context):
            return rule(context, operand, axes=axes, index_dtype=index_dtype)
        shim.companion_counts["64-bit Pallas"] += 1
        return lowering._cast(rule(context, operand, axes=axes, index_dtype=int32), int32, index_dtype)

    return lower


def _mend_float_extremes(lowering: ModuleType) -> None:
    """Floats with a clear sign bit are ordered as signed integers, the others in reverse as unsigned ones.

    before:  atomic max(pointer, x)
    after:   atomic max(pointer, bits(x)) where bits(x) >= 0;  atomic umin(pointer, bits(x)) elsewhere
    """
    ir, triton, arith = lowering.ir, lowering.tt_dialect, lowering.arith_dialect
    for_negative = {triton.RMWOp.MAX: triton.RMWOp.UMIN, triton.RMWOp.MIN: triton.RMWOp.UMAX}
    emit, primitive = lowering._atomic_rmw, lowering.primitives.atomic_rmw_p
    rule = lowering.triton_lowering_rules[primitive]

    def reinterpret(value: Any, element: Any) -> Any:
        shape = getattr(value.type, "shape", None)
        return triton.bitcast(element if shape is None else ir.RankedTensorType.get(shape, element), value)

    def emit_on_bits(operation: Any, pointer: Any, value: Any, mask: Any = None) -> Any:
        floating = lowering._element_type(value.type)
        if operation not in for_negative or not isinstance(floating, ir.FloatType):
            return emit(operation, pointer, value, mask=mask)
        shim.companion_counts["atomics"] += 1
        integer = ir.IntegerType.get_signless(floating.width)
        space = triton.PointerType(lowering._element_type(pointer.type)).address_space
        pointer, bits = reinterpret(pointer, triton.PointerType.get(integer, space)), reinterpret(value, integer)
        signs = [
            arith.cmpi(relation, bits, lowering._full(bits.type, 0))
            for relation in (arith.CmpIPredicate.sge, arith.CmpIPredicate.slt)
        ]
        before = [
            emit(half, pointer, bits, mask=lanes if mask is None else arith.andi(mask, lanes))
            for half, lanes in zip((operation, for_negative[operation]), signs, strict=True)
        ]
        return reinterpret(arith.select(signs[0], *before), floating)

    # JAX's rule runs as it is, but in a copy of its globals where `_atomic_rmw` is the function above.
    on_bits = type(rule)(rule.__code__, {**vars(lowering), "_atomic_rmw": emit_on_bits})

    def lower(context: Any, *operands: Any, **parameters: Any) -> Any:
        mended = _is_for_rocm(context) and shim.setting("ROCSHIM_ATOMICS") != "off"
        return (on_bits if mended else rule)(context, *operands, **parameters)

    lowering.triton_lowering_rules[primitive] = lower


def install(lowering: ModuleType) -> None:
    rules = lowering.triton_lowering_rules
    for primitive in (lowering.lax.argmax_p, lowering.lax.argmin_p):
        rules[primitive] = _with_64_bit_index(lowering, rules[primitive])
    if patching.version("jax") < (0, 10):
        _mend_float_extremes(lowering)
