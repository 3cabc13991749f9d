"""Before JAX 0.10.1, Pallas lowers `lax.div` of signed integers to a division that rounds down, and not towards 0.

before:  floor(x / y)
after:   floor((x - rem(x, y)) / y), which is exact
"""

from types import ModuleType
from typing import Any

from .. import patching
from ..patching import Call, Patch
from . import is_served


def _mend(lowering: ModuleType, patch: Patch, rules: dict[Any, Any]) -> None:
    @patch.wrap(rules, lowering.lax.div_p, reads=["ctx", "x", "y"])
    def divide(call: Call) -> Any:
        ctx, x = call["ctx"], call["x"]
        (of_x, of_y), [of_result] = ctx.avals_in, ctx.avals_out
        if not lowering.jnp.issubdtype(of_result.dtype, lowering.jnp.signedinteger) or not is_served():
            return call()
        remainder = rules[lowering.lax.rem_p](ctx, x, call["y"])
        multiple = rules[lowering.lax.sub_p](ctx.replace(avals_in=[of_x, of_result]), x, remainder)
        return call(ctx=ctx.replace(avals_in=[of_result, of_y]), x=multiple)


def install(lowering: ModuleType, patch: Patch) -> None:
    patch.expect(lowering, "mosaic_lowering_rules")
    if patching.version("jax") < (0, 11):
        for rules in lowering.mosaic_lowering_rules.values():
            if lowering.lax.rem_p in rules:
                _mend(lowering, patch, rules)
