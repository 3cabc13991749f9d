"""Shows the real LDS to the packages that choose their tiles by Triton's `max_shared_mem`.

Triton's own check of a launch, and everyone else, go on seeing the larger size.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import shim
from ..choosers import is_chooser
from ..patching import Call, Patch


def _by_caller(original: Callable[..., Any]) -> Callable[..., Any]:
    def get_device_properties(*args: Any, **keywords: Any) -> Any:
        properties = original(*args, **keywords)
        chooses = is_chooser(sys._getframe(1))
        if chooses and args and "max_shared_mem" in properties and (real := shim.real_lds(int(args[0]))):
            return {**properties, "max_shared_mem": min(real, properties["max_shared_mem"])}
        return properties

    return get_device_properties


def install(module: ModuleType, patch: Patch) -> None:
    @patch.wrap(module.HIPUtils, "__init__", reads=["self"])
    def wrap_its_function(call: Call) -> None:
        utils = call["self"]
        before = getattr(utils, "get_device_properties", None)
        call()
        if (original := getattr(utils, "get_device_properties", None)) is None:
            patch.step_aside(AttributeError("HIPUtils has no get_device_properties"))
        elif original is not before:  # one instance serves every call
            utils.get_device_properties = _by_caller(original)
