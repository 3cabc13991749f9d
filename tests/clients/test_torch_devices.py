"""Before HIP starts, PyTorch counts and finds through amdsmi the devices that HIP then has."""

import json

from tests.clients import ways
from tests.shim.test_virtual_gpus import identities
from tests.support.rig import Gpu

TWO = "gfx1100,gfx1100"
ISOLATED = {"ROCSHIM_GPUS_FROM": "visible", "ROCR_VISIBLE_DEVICES": "1"}


def test_it_has_hips_devices():
    uuids = [gpu[1] for gpu in Gpu(TWO, 7).call(identities).value]
    cases = [
        ({}, 4),
        ({"HIP_VISIBLE_DEVICES": "3"}, 1),
        ({"CUDA_VISIBLE_DEVICES": "2,0,4"}, 2),
        ({"HIP_VISIBLE_DEVICES": f"{uuids[3]},{uuids[1]}"}, 2),
        ({"ROCSHIM_GPUS": "6"}, 6),
        ({"ROCSHIM_GPUS": "off"}, 2),
        (ISOLATED, 4),
        (ISOLATED | {"HIP_VISIBLE_DEVICES": "3,0"}, 2),
    ]
    choices = json.dumps([variables for variables, _ in cases])
    run = ways.run("default", TWO, ways.PYTHON, "-m", "tests.clients.torch_devices_program", choices)
    assert run.status == 0 and "companion" not in run.log, str(run)
    for line, (variables, count) in zip(run.output.splitlines(), cases, strict=True):
        found = json.loads(line)
        assert found["torch"] == found["hip"] and len(found["hip"]) == count, variables
        assert found["used"] == found["numa"] == [0] * count and not found["started"], variables
