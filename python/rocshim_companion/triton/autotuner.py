"""Keeps Triton's autotuner to the configurations that fit in real LDS and in 1024 threads, whenever one does.

Without the shim the others drop out through `OutOfResources`, so a program that worked runs the same kernels.
"""

from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch

MOST_THREADS = 1024


def _fits(tuner: Any, configuration: Any, keywords: dict[str, Any], lds: int, warp_size: int) -> bool:
    from triton.compiler.errors import CompileTimeAssertionFailure

    if configuration.num_warps * warp_size > MOST_THREADS:
        return False  # uncompiled, since it would get 16 warps, at which a kernel with layouts for 32 does not compile
    try:
        kernel = tuner.fn.run(*tuner.nargs.values(), **{**keywords, **configuration.all_kwargs(), "warmup": True})
    except CompileTimeAssertionFailure:
        return False
    except Exception:
        return True  # the autotuner meets the same error, and knows what to do with it
    metadata = getattr(kernel, "metadata", None)
    return metadata is None or (metadata.shared <= lds and metadata.num_warps * warp_size <= MOST_THREADS)


def install(module: ModuleType, patch: Patch) -> None:
    patch.expect(module, "driver", "Config.all_kwargs")

    @patch.wrap(module.Autotuner, "prune_configs", reads=["self", "kwargs"])
    def prune_oversized(call: Call) -> Any:
        configurations, driver = call(), module.driver.active
        target = driver.get_current_target()
        if target.backend != "hip" or not (lds := shim.real_lds(driver.get_current_device())):
            return configurations
        fitting = [each for each in configurations if _fits(call["self"], each, call["kwargs"], lds, target.warp_size)]
        return fitting or configurations
