"""Makes `max-autotune` prefer a template or library call that fits in real LDS, whenever one does.

Each choice has a tuner of its own, which may spill where without the shim it would drop out. Its time gets the same
handicap as XLA's do, so spilled choices keep their order among themselves.
"""

from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch

HANDICAP_MILLISECONDS = 10_000


def _spills() -> int:
    return shim.counts()[shim.EMULATIONS["spilled_launches"]]


def install(module: ModuleType, patch: Patch) -> None:
    @patch.wrap(module.BenchmarkRequest, "benchmark")
    def handicap_spills(call: Call) -> Any:
        before, milliseconds = _spills(), call()
        return milliseconds if _spills() == before else milliseconds + HANDICAP_MILLISECONDS
