"""Pallas's `approx_tanh`, in the versions where it is NVIDIA assembly on every platform.

XLA for ROCm compiles such a kernel without an error, and the kernel writes nothing.

before:  asm("tanh.approx.f16 $0, $1;", x)
after:   tanh(x), in fp32
"""

from types import ModuleType
from typing import Any

from .. import shim


def install(primitives: ModuleType) -> None:
    lowering, primitive = primitives.lowering, primitives.elementwise_inline_asm_p
    rule = lowering.triton_lowering_rules[primitive]
    tanh = lowering.lower_fun(lambda x: [lowering.lax.tanh(x.astype("float32")).astype(x.dtype)], multiple_results=True)

    def lower(context: Any, *operands: Any, **parameters: Any) -> Any:
        is_tanh = parameters["asm"] in (f"tanh.approx.{kind} $0, $1;" for kind in ("f16", "bf16", "f32"))
        if not is_tanh or context.context.platform != "rocm":
            return rule(context, *operands, **parameters)
        shim.companion_counts["approx_tanh"] += 1
        return tanh(context, *operands)

    lowering.triton_lowering_rules[primitive] = lower
