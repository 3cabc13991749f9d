"""BLAS libraries that have files only for a sibling of the GPU."""

import ctypes
import json

import pytest

from tests.shim.blas import products
from tests.support import compiler, hip, paths
from tests.support.rig import Gpu

ASKER = """
void *ask(int (*get)(void *, int), void *properties) { get(properties, 0); return properties; }
"""


def name_shown_to(library):
    properties = ctypes.create_string_buffer(4096)
    ctypes.CDLL(str(library)).ask(hip.library().hipGetDevicePropertiesR0600, properties)
    return properties.raw[properties.raw.index(b"gfx", 256) :].split(b"\0")[0].decode()


@pytest.mark.parametrize(
    "library, files, shown",
    [
        ("librocblas.so.5", ["rocblas/library/TensileLibrary_lazy_gfx1100.dat"], "gfx1100"),
        ("librocblas.so.5", ["rocblas/5/library/gfx1100/a.dat", "rocblas/4.4/library/a_gfx1103.co"], "gfx1100"),
        ("libhipblaslt-1a2b.so.1", ["hipblaslt/library/a_gfx1100.co", "rocblas/library/a_gfx1103.co"], "gfx1100"),
        ("librocblas.so.5", ["rocblas/library/a_gfx1100.co", "rocblas/library/a_gfx1103.co"], "gfx1103"),
        ("librocblas.so.5", ["rocblas/library/a_gfx1100.co", "rocblas/library/a_gfx11-generic.co"], "gfx1103"),
        ("librocblas.so.5", ["rocblas/library/a_gfx1101.co"], "gfx1103"),
        ("libother.so", ["rocblas/library/a_gfx1100.co"], "gfx1103"),
    ],
)
def test_only_a_library_that_needs_it_sees_the_siblings_name(library, files, shown, tmp_path):
    folder = tmp_path / "lib [a,{b}]"
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).touch()
    asker = compiler.clang(ASKER, ("-x", "c", "-shared", "-fPIC", "-fuse-ld=lld"), ".so")
    (folder / library).write_bytes(asker.read_bytes())
    assert Gpu("gfx1103", ROCSHIM_GPUS="off").call_fresh(name_shown_to, folder / library).value == shown


@pytest.mark.slow  # the libraries are a download of 6.6 GB
@pytest.mark.parametrize(
    "chip, sibling, name",
    [
        ("gfx1031", "gfx1030", "rocblas_sgemm"),
        ("gfx1103", "gfx1100", "hipblasSgemm"),
        ("gfx1150", "gfx1100", "hipblasLtMatmul"),
        ("gfx950", "gfx942", "rocblas_sgemm"),
        ("gfx1102", None, "rocblas_sgemm"),
    ],
)
def test_a_product_is_right(chip, sibling, name, tmp_path):
    gpu = Gpu(chip, rocm=7, ROCSHIM_REPORT=tmp_path / "report.json")
    if gpu.runtime.library(products.FILES["rocblas"]).parent != paths.SID_LIB:
        pytest.skip("other builds have files for other chips")
    a, b = products.random_inputs(1, 1)
    result = gpu.call_fresh(products.product, name, a, b).value
    assert products.error(result, a.astype(float) @ b, a, b) < 1e-6
    kernels = json.loads((tmp_path / "report.json").read_text())["kernels"]
    assert {row["built_for"] for row in kernels if row["name"].startswith("Cijk")} == {sibling} - {None}
