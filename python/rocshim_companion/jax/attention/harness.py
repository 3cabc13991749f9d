"""JAX's test harness fails a test during which the set of options changes, and importing Pallas defines some.

So the kernels are imported before it takes its snapshot, and not by the first test that calls them.
"""

import importlib
from types import ModuleType
from typing import Any

from ...patching import Call, Patch


def install(test_util: ModuleType, patch: Patch) -> None:
    @patch.wrap(test_util, "assert_global_configs_unchanged")
    def snapshot(call: Call) -> Any:
        importlib.import_module(".primitive", __package__)
        return call()
