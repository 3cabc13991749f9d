"""Keeps Triton's autotuner to the configurations that fit in real LDS and in 1024 threads, whenever one does.

Without the shim the others drop out through `OutOfResources`, so a program that worked runs the same kernels.
"""

from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch


def _fits(tuner: Any, configuration: Any, keywords: dict[str, Any], lds: int) -> bool:
    from triton.compiler.errors import CompileTimeAssertionFailure

    try:
        kernel = tuner.fn.run(*tuner.nargs.values(), **{**keywords, **configuration.all_kwargs(), "warmup": True})
    except CompileTimeAssertionFailure:
        return False
    except Exception:
        return True  # the autotuner meets the same error, and knows what to do with it
    metadata = getattr(kernel, "metadata", None)
    if metadata is None:
        return True
    return bool(
        metadata.shared <= lds and max(metadata.num_warps, configuration.num_warps) * metadata.warp_size <= 1024
    )


def install(module: ModuleType, patch: Patch) -> None:
    patch.expect(module, "driver", "Config.all_kwargs")

    @patch.wrap(module.Autotuner, "prune_configs", reads=["self", "kwargs"])
    def prune_oversized(call: Call) -> Any:
        configurations, driver = call(), module.driver.active
        if driver.get_current_target().backend != "hip" or not (lds := shim.real_lds(driver.get_current_device())):
            return configurations
        return [each for each in configurations if _fits(call["self"], each, call["kwargs"], lds)] or configurations
