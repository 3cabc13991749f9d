"""The simulated machine, as runtimes and tools find it."""

import ctypes
import os
import sys
from pathlib import Path

import pytest

from tests.support import hip, paths
from tests.support.rig import Gpu

NODES = "/sys/class/kfd/kfd/topology/nodes"
RDNA = "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151"


@pytest.mark.parametrize("chips", [RDNA, "gfx1152 gfx1153 gfx1200, GFX1201;gfx90a,gfx942,gfx950"])
def test_rocminfo_lists_every_chip(chips):
    output = Gpu(chips, rocm=7, shim=False).run(paths.SID / "usr/bin/rocminfo").value
    names = [line.split()[1] for line in output.splitlines() if line.startswith("  Name:") and "gfx" in line]
    assert names == chips.lower().replace(",", " ").replace(";", " ").split()


def read_sysfs():
    nodes = [dict(map(str.split, Path(NODES, node, "properties").open())) for node in sorted(os.listdir(NODES))]
    bus_id = ctypes.create_string_buffer(32)
    hip.call("hipDeviceGetPCIBusId", bus_id, 32, 1)
    bus_id = bus_id.value.decode()
    resolved = ctypes.create_string_buffer(4096)
    ctypes.CDLL(None).realpath(f"/sys/class/pci_bus/{bus_id[:7]}/../../{bus_id}".encode(), resolved)
    vendor = Path(resolved.value.decode(), "vendor").read_text()
    return [node["gfx_target_version"] for node in nodes], os.stat(f"{NODES}/1/properties").st_size > 0, vendor


def test_sysfs_reads_as_python_and_rccl_read_it():
    versions, has_size, vendor = Gpu("gfx1100,gfx1100", shim=False).call(read_sysfs).value
    assert (versions, has_size, vendor) == (["0", "110000", "110000"], True, "0x1002\n")


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("ROCSIM_GPUS", "gfx1100,gfx9000", '"gfx9000" is not one of gfx90a, '),
        ("ROCSIM_GPUS", "gfx1100," * 17, "more than 16 GPUs"),
        ("ROCSIM_LDS", "2M", "ROCSIM_LDS=2M: expected a size from 1K to 1M"),
        ("ROCSIM_COMPUTE_UNITS", "0", "ROCSIM_COMPUTE_UNITS=0: expected a number from 1 to 512"),
        ("ROCSIM_STRICT", "very", "ROCSIM_STRICT=very: expected on or off"),
    ],
)
def test_bad_setting_is_named_and_shows_no_gpu(setting, value, message):
    outcome = Gpu(rocm=7, shim=False, **{setting: value}).run(paths.SID / "usr/bin/rocminfo", check=False)
    assert message in outcome.log
    assert "gfx" not in outcome.value


def test_program_that_goes_on_without_its_gpu_cannot_succeed():
    code = "import os; print(os.path.exists('/dev/kfd'))"
    outcome = Gpu(shim=False, ROCSIM_GPUS="mi300x").run(sys.executable, "-c", code, check=False)
    assert (outcome.value, outcome.status) == ("False\n", 2)
    assert 'its exit status is 2: ROCSIM_GPUS: "mi300x"' in outcome.log


def test_a_process_whose_gpu_files_cannot_be_written_does_not_succeed():
    code = "import os, resource; resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3)); os.path.exists('/dev/kfd')"
    outcome = Gpu(shim=False).run(sys.executable, "-c", code, check=False)
    assert outcome.status == 2 and "cannot write a private folder" in outcome.log


def test_misspelt_setting_gets_a_warning():
    code = "import os; os.stat('/dev/kfd')"
    assert "the nearest is ROCSIM_STRICT" in Gpu(shim=False, ROCSIM_STRIKT=0).run(sys.executable, "-c", code).log


def test_process_that_never_asks_for_a_gpu_is_left_alone(tmp_path):
    outcome = Gpu(shim=False, ROCSIM_GPUS="nonsense", TMPDIR=tmp_path).run("/bin/ls", "/sys/class", "/dev/null")
    assert (outcome.log, list(tmp_path.iterdir())) == ("", [])


def test_files_are_private_to_the_user(tmp_path):
    Gpu(shim=False, TMPDIR=tmp_path).run("/bin/cat", f"{NODES}/1/gpu_id")
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [
        (f"rocsim-{os.geteuid()}", 0o700)
    ]
