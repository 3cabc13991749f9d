"""Keeps Inductor's autotuner to the configurations that fit in real LDS, whenever it can find one.

Without the shim it learns of an oversized kernel when it makes a launcher. It drops that one, and if none is left it
tries again with no pipelining. All of that happens here too. Only a tuner that would then give up may spill.
"""

from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch

MAY_SPILL = "_rocshim_may_spill"  # set on a tuner, and on each of its compiled kernels


def _needs_and_has(result: Any) -> tuple[int, int]:
    """A compiled kernel's LDS, and that of its GPU or 0."""
    if result.compile_meta.get("device_type") != "hip":
        return 0, 0
    needs = result.kernel.shared if hasattr(result.kernel, "shared") else result.kernel.metadata.shared
    return needs, shim.real_lds(result.compile_meta.get("device") or 0)


def install(module: ModuleType, patch: Patch) -> None:
    patch.expect(module, "OutOfResources")

    def refuse_oversized(call: Call) -> Any:
        needs, has = _needs_and_has(call["self"])
        if 0 < has < needs and not hasattr(call["self"], MAY_SPILL):
            raise module.OutOfResources(needs, has, "shared memory")
        return call()

    for kind in (module.TritonCompileResult, module.StaticTritonCompileResult):
        patch.wrap(kind, "make_launcher", reads=["self"])(refuse_oversized)

    @patch.wrap(module.CachingAutotuner, "_make_launchers", reads=["self"])
    def spill_if_nothing_fits(call: Call) -> Any:
        tuner = call["self"]
        results = list(tuner.compile_results)
        try:
            return call()
        except (RuntimeError, module.OutOfResources):
            if not any(0 < has < needs for needs, has in map(_needs_and_has, results)):
                raise
        tuner.compile_results = results
        for each in (tuner, *results):
            setattr(each, MAY_SPILL, True)
        return call()

    @patch.wrap(module.CachingAutotuner, "_precompile_config", reads=["self"])
    def pass_on_leave_to_spill(call: Call) -> Any:
        result = call()
        if hasattr(call["self"], MAY_SPILL):
            setattr(result, MAY_SPILL, True)
        return result
