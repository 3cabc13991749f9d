"""Gaps in Pallas's Triton lowering: float atomic min and max before JAX 0.10, 64-bit argmin and argmax, and TF32."""

from types import ModuleType
from typing import Any

from .. import patching, shim
from ..patching import Call, Patch
from . import tf32


def _is_for_rocm(context: Any) -> bool:
    return bool(context.context.platform == "rocm")


def _widen_index(lowering: ModuleType, patch: Patch, primitive: Any) -> None:
    """A block has far fewer than 2^31 elements, so the index is found in 32 bits and then widened."""
    int32, cast = lowering.jnp.dtype("int32"), lowering._cast

    @patch.wrap(lowering.triton_lowering_rules, primitive, reads=["ctx", "index_dtype"])
    def lower(call: Call) -> Any:
        if call["index_dtype"] == int32 or not _is_for_rocm(call["ctx"]):
            return call()
        call.emulates("64-bit Pallas")
        return cast(call(index_dtype=int32), int32, call["index_dtype"])


def _mend_float_extremes(lowering: ModuleType, patch: Patch) -> None:
    """Floats with a clear sign bit are ordered as signed integers, the others in reverse as unsigned ones.

    before:  atomic max(pointer, x)
    after:   atomic max(pointer, bits(x)) where bits(x) >= 0;  atomic umin(pointer, bits(x)) elsewhere
    """
    ir, triton, arith = lowering.ir, lowering.tt_dialect, lowering.arith_dialect
    for_negative = {triton.RMWOp.MAX: triton.RMWOp.UMIN, triton.RMWOp.MIN: triton.RMWOp.UMAX}
    emit, primitive = lowering._atomic_rmw, lowering.primitives.atomic_rmw_p
    rule = lowering.triton_lowering_rules[primitive]
    patch.expect(lowering, "_element_type", "_full")
    if "_atomic_rmw" not in rule.__code__.co_names:
        raise TypeError("the rule for atomics does not call _atomic_rmw")

    def reinterpret(value: Any, element: Any) -> Any:
        shape = getattr(value.type, "shape", None)
        return triton.bitcast(element if shape is None else ir.RankedTensorType.get(shape, element), value)

    def emit_on_bits(call: Call) -> Any:
        operation, pointer, value, mask = call["op"], call["ptr"], call["val"], call["mask"]
        floating = lowering._element_type(value.type)
        if operation not in for_negative or not isinstance(floating, ir.FloatType):
            return call()
        call.emulates("atomics")
        integer = ir.IntegerType.get_signless(floating.width)
        space = triton.PointerType(lowering._element_type(pointer.type)).address_space
        pointer, bits = reinterpret(pointer, triton.PointerType.get(integer, space)), reinterpret(value, integer)
        signs = [
            arith.cmpi(relation, bits, lowering._full(bits.type, 0))
            for relation in (arith.CmpIPredicate.sge, arith.CmpIPredicate.slt)
        ]
        before = [
            call(op=half, ptr=pointer, val=bits, mask=lanes if mask is None else arith.andi(mask, lanes))
            for half, lanes in zip((operation, for_negative[operation]), signs, strict=True)
        ]
        return reinterpret(arith.select(signs[0], *before), floating)

    # JAX's rule runs as it is, but in a copy of its globals where `_atomic_rmw` is the function above.
    variables = {**vars(lowering), "_atomic_rmw": patch.wrapper(emit, emit_on_bits, reads=["op", "ptr", "val", "mask"])}
    on_bits = type(rule)(rule.__code__, variables, None, rule.__defaults__, rule.__closure__)
    on_bits.__kwdefaults__ = rule.__kwdefaults__

    @patch.wrap(lowering.triton_lowering_rules, primitive, reads=["ctx"])
    def lower(call: Call) -> Any:
        if _is_for_rocm(call["ctx"]) and shim.setting("ROCSHIM_ATOMICS") != "off":
            call.original = on_bits
        return call()


def _shorten_tf32_inputs(lowering: ModuleType, patch: Patch) -> None:
    primitive, lower_fun = lowering.lax.dot_general_p, lowering.lower_fun

    @patch.wrap(lowering.triton_lowering_rules, primitive, reads=["ctx", "precision"])
    def lower(call: Call) -> Any:
        if not _is_for_rocm(call["ctx"]) or not tf32.is_rounded_on_demand(call["ctx"], call["precision"]):
            return call()
        call.emulates("TF32")
        emulate = tf32.emulation(primitive, call["ctx"], call.keywords, truncates=True)
        return lower_fun(emulate, multiple_results=False)(*call.args)


def install(lowering: ModuleType, patch: Patch) -> None:
    _shorten_tf32_inputs(lowering, patch)
    for primitive in (lowering.lax.argmax_p, lowering.lax.argmin_p):
        _widen_index(lowering, patch, primitive)
    if patching.version("jax") < (0, 10):
        _mend_float_extremes(lowering, patch)
