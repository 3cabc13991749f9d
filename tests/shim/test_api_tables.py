"""The shim's tables against ROCm's headers, and `make check-api`, which compares them."""

import re
import shutil
import subprocess
import sys

from scripts.check_api import rows
from tests.support import paths


def check_api(headers):
    command = [sys.executable, paths.ROOT / "scripts/check_api.py", headers, paths.BUILD / "librocshim.so"]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_installed_headers_hold_nothing_new():
    done = check_api(paths.ROCM_INCLUDE)
    assert (done.returncode, done.stdout.split()[0]) == (0, "Nothing"), done


NEWER_HSA = """
hsa_status_t hsa_amd_future(int flags, const hsa_amd_pointer_info_t *info);
hsa_status_t hsa_amd_harmless(int flags);
enum { HSA_AMD_PACKET_TYPE_FUTURE = 8, HSA_AMD_PACKET_TYPE_NEXT };
#undef HSA_AMD_QUEUE_CREATE_DESC_VERSION
#define HSA_AMD_QUEUE_CREATE_DESC_VERSION 2
"""
NEWER_HIP = """
hipError_t hipFutureNode(const hipKernelNodeParams *node);
hipError_t hipFutureRun(unsigned sharedMemBytes);
hipError_t hipHarmless(unsigned bytes);
"""
RCCL = """
typedef struct ncclComm *ncclComm_t;
int ncclCommCount(const ncclComm_t comm, int *count);
int ncclFuture(ncclComm_t comm);
int ncclHarmless(int flags);
"""


def test_each_kind_of_change_is_listed(tmp_path):
    headers = tmp_path / "a rocm/include"
    for folder in ("hsa", "hip"):
        shutil.copytree(paths.ROCM_INCLUDE / folder, headers / folder, ignore=shutil.ignore_patterns(folder))

    def edit(name, pattern, replacement):
        text, count = re.subn(pattern, replacement, (headers / name).read_text(), count=1, flags=re.DOTALL)
        assert count, pattern
        (headers / name).write_text(text)

    edit("hsa/hsa_api_trace.h", r"(struct ImageExtTable) ({.*?)};", r"\1\n\2 void *hsa_ext_future_fn; };")
    edit("hsa/hsa_api_trace.h", "struct PcSamplingExtTable", "struct Renamed")
    edit("hsa/hsa_api_trace_version.h", r"(HSA_AMD_EXT_API_TABLE_MAJOR_VERSION) +\w+", r"\1 0x03")
    edit("hsa/hsa_api_trace.h", "hsa_amd_memory_fill_fn;", "hsa_amd_moved_fn;")
    edit("hsa/hsa_ext_amd.h", r"(hsa_amd_coherency_set_type\()", r"\1int first, ")
    edit("hsa/hsa_ext_amd.h", r"(.*)(#endif)", rf"\1{NEWER_HSA}\2")
    edit("hip/hip_runtime_api.h", r"(hipError_t hipDeviceSynchronize\()", rf"{NEWER_HIP}\1")
    (headers / "rccl").mkdir()
    (headers / "rccl/rccl.h").write_text(RCCL)
    done = check_api(headers.parent)
    assert done.returncode == 1
    assert [re.sub(r" \(.*|, slot.*", "", line) for line in done.stdout.splitlines()] == [
        "differs: HSA_AMD_EXT_API_TABLE_MAJOR_VERSION is not 2",
        "differs: slot 24 of AmdExtTable is hsa_amd_moved, not hsa_amd_memory_fill",
        "new: hsa_ext_future",
        "differs: there is no PcSamplingExtTable",
        "differs: the parameters of hsa_amd_coherency_set_type",
        "new: hsa_amd_future carries an agent or a pool",
        "new: HSA_AMD_PACKET_TYPE_FUTURE = 8",
        "new: HSA_AMD_PACKET_TYPE_NEXT = 9",
        "differs: HSA_AMD_QUEUE_CREATE_DESC_VERSION",
        "new: hipFutureNode carries an LDS size",
        "new: hipFutureRun carries an LDS size",
        "new: ncclFuture takes a communicator",
    ]


def test_a_folder_without_headers_is_named(tmp_path):
    done = check_api(tmp_path)
    assert done.returncode == 1
    assert f"HEADERS={tmp_path}: name a ROCm's include folder" in done.stderr


def test_every_row_with_an_x_has_its_hook():
    sources = "".join(path.read_text() for path in (paths.ROOT / "shim/gpus").glob("*.c"))
    hooked = set(re.findall(r"(?:HSA_INSTALL\(|REPLACE\()(hsa_\w+)", sources))
    assert {name for name, letters in rows("shim/gpus/translations.def", "ROW|NO_SLOT") if "x" in letters} <= hooked
