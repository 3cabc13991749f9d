"""`tl.dot(..., input_precision="tf32")` and `"tf32x3"` on AMD GPUs where Triton refuses it.

before:  dot(a, b, input_precision="tf32")
after:   dot(a & 0xffffe000, b & 0xffffe000, input_precision="ieee")

Triton on NVIDIA truncates too. "tf32" is not added to the allowed precisions: that would make it every dot's default.
"tf32x3" is a way to come close to fp32, so it becomes one fp32 product.
"""

from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch

KEPT_BITS = 0xFFFFE000
QUIET_BIT = 0x00400000


def _truncated(semantic: Any, language: ModuleType, x: Any) -> Any:
    """Its constants are scalars, which take on a Gluon tensor's layout. A NaN whose payload lies in the dropped bits
    would become an infinity."""
    quiet_bit, kept_bits = (semantic.scalar_constant(bits, language.uint32) for bits in (QUIET_BIT, KEPT_BITS))
    bits = semantic.bitcast(x, language.uint32)
    bits = semantic.where(semantic.not_equal(x, x), semantic.or_(bits, quiet_bit), bits)
    return semantic.bitcast(semantic.and_(bits, kept_bits), language.float32)


def install(module: ModuleType, patch: Patch) -> None:
    patch.expect(module, "tl.uint32", "tl.float32")
    patch.expect(module.TritonSemantic, "scalar_constant", "where", "not_equal", "or_", "and_", "bitcast")

    @patch.wrap(module.TritonSemantic, "dot", reads=["self", "lhs", "rhs", "input_precision"])
    def dot(call: Call) -> Any:
        semantic, a, b = call["self"], call["lhs"], call["rhs"]
        options, precision = semantic.builder.options, str(call["input_precision"]).lower()
        refused = precision in ("tf32", "tf32x3") and precision not in options.allowed_dot_input_precisions
        if not refused or options.backend_name != "hip" or (mode := shim.setting("ROCSHIM_TF32")) == "off":
            return call()
        call.emulates("TF32")
        if precision == "tf32" and mode != "fp32" and a.dtype.is_fp32() and b.dtype.is_fp32():
            a, b = _truncated(semantic, module.tl, a), _truncated(semantic, module.tl, b)
        return call(lhs=a, rhs=b, input_precision="ieee")
