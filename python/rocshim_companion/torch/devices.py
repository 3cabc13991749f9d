"""Lets PyTorch count the GPUs of ROCSHIM_GPUS_FROM=visible before HIP has started.

It takes the length of ROCR_VISIBLE_DEVICES for the number of GPUs that ROCr lists, and refuses a longer
HIP_VISIBLE_DEVICES. Under that setting the variable counts cards, so PyTorch's parser is shown a list of the GPUs.
"""

import os
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from .. import shim
from ..patching import Call, Patch


def install(torch: ModuleType, patch: Patch) -> None:
    parser = torch.cuda._parse_visible_devices

    @patch.wrap(torch.cuda, "_parse_visible_devices")
    def parse(call: Call) -> Any:
        if not (count := shim.gpus_on_visible_cards()):
            return call()
        # Another thread may be starting a child, so the environment itself stays as it is.
        shown = {**os.environ, "ROCR_VISIBLE_DEVICES": ",".join(map(str, range(count)))}
        names = parser.__globals__ | {"os": SimpleNamespace(environ=shown, getenv=shown.get)}
        return FunctionType(parser.__code__, names)(*call.args, **call.keywords)
