"""Pallas's `approx_tanh`, in the versions where it is NVIDIA assembly on every platform.

XLA for ROCm compiles such a kernel without an error, and the kernel writes nothing.

before:  asm("tanh.approx.f16 $0, $1;", x)
after:   tanh(x), in fp32
"""

from types import ModuleType
from typing import Any

from ..patching import Call, Patch


def install(primitives: ModuleType, patch: Patch) -> None:
    lowering = primitives.lowering
    patch.expect(lowering, "lax.tanh")
    tanh = lowering.lower_fun(lambda x: [lowering.lax.tanh(x.astype("float32")).astype(x.dtype)], multiple_results=True)

    @patch.wrap(lowering.triton_lowering_rules, primitives.elementwise_inline_asm_p, reads=["ctx", "asm"])
    def lower(call: Call) -> Any:
        is_tanh = call["asm"] in (f"tanh.approx.{kind} $0, $1;" for kind in ("f16", "bf16", "f32"))
        if not is_tanh or call["ctx"].context.platform != "rocm":
            return call()
        call.emulates("approx_tanh")
        return tanh(*call.args)
