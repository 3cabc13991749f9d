"""`rocshim check` and `rocshim rewrite` on kpack archives, and on the libraries whose code is in them."""

import os
import shutil
import struct

import pytest

from tests.cli import kpack
from tests.cli.command import rocshim, rocshim_json
from tests.support import compiler, paths

PATTERN = "../.kpack/blas_@GFXARCH@.kpack"


def code(name, target="gfx1100"):
    source = f"KERNEL {name}(int *out) {{ extern __shared__ int lds[]; lds[out[0]] = 1; out[1] = lds[out[2]]; }}"
    return compiler.kernel(source, target).read_bytes()


def rows(report):
    return sorted((row["kernel"], row["target"]) for row in report["kernels"])


def both(*kernels):
    return sorted((kernel, target) for kernel in kernels for target in ("gfx1100", "gfx942"))


@pytest.fixture(params=kpack.SCHEMES)
def tree(request, tmp_path):
    """As the wheels have it: an archive for each GPU, which several libraries share."""
    root = tmp_path / "a [tree]*"
    (root / ".kpack").mkdir(parents=True)
    (root / "lib").mkdir()
    owners = {"lib/libblas.so#0": "gemm", "lib/libblas.so#1": "axpy", "lib/libblas.so.lt#0": "other"}
    for target in ("gfx1100", "gfx942"):
        objects = {(owner, target): code(kernel, target) for owner, kernel in owners.items()}
        (root / f".kpack/blas_{target}.kpack").write_bytes(kpack.archive(objects, request.param))
    shutil.copy(kpack.host_file("lib/libblas.so", [PATTERN, "../.kpack/blas_gfx942.kpack"]), root / "lib/libblas.so")
    return root


def test_an_archive_gives_what_its_code_objects_give(tree, tmp_path):
    archive = tree / ".kpack/blas_gfx1100.kpack"
    (bare := tmp_path / "bare").write_bytes(code("axpy"))
    options = ("-k", "axpy", "--lds", "96K")
    (row,), (expected,) = (rocshim_json("check", file, *options)["kernels"] for file in (archive, bare))
    assert row == expected | {"file": str(archive), "archive": str(archive), "entry": "lib/libblas.so#1"}
    assert row["emulations"] == ["spill"] and expected["archive"] is None
    assert f"{archive}, for lib/libblas.so#1:" in rocshim("check", archive).stdout
    for index, file in enumerate((bare, archive, tree / "lib/libblas.so")):
        assert rocshim("rewrite", file, *options, "-t", "gfx1100", "-o", tmp_path / str(index)).returncode == 0
        assert (tmp_path / str(index)).read_bytes() == (tmp_path / "0").read_bytes()
    assert "is the input" in rocshim("rewrite", file, *options, "-t", "gfx1100", "-o", archive).stderr


def test_a_library_is_followed_to_its_own_entries(tree, tmp_path):
    (link := tmp_path / "link.so").symlink_to(tree / "lib/libblas.so")
    for start in (tree / "lib/libblas.so", link, tree / "lib"):
        assert rows(rocshim_json("check", start)) == both("axpy", "gemm")
    assert rows(rocshim_json("check", "libblas.so", "-t", "gfx942", "-k", "gemm", cwd=tree / "lib")) == both("gemm")[1:]
    assert f"{link}, in {tree}/.kpack/blas_gfx942.kpack:" in rocshim("check", link).stdout
    assert "found no kernel for gfx950" in rocshim("check", link, "-t", "gfx950").stderr


def test_a_folder_lists_each_kernel_once(tree):
    assert rows(rocshim_json("check", tree)) == both("axpy", "gemm", "other")


def test_the_runtimes_variables_are_obeyed(tree, tmp_path):
    moved = shutil.move(tree / ".kpack/blas_gfx1100.kpack", tmp_path)
    check = ("check", tree / "lib/libblas.so", "-k", "gemm")
    assert rows(rocshim_json(*check, ROCM_KPACK_PATH=f":{moved}")) == [("gemm", "gfx1100")]
    assert rows(rocshim_json(*check, ROCM_KPACK_PATH_PREFIX=moved)) == both("gemm")


@pytest.mark.parametrize(
    ("name", "search_paths", "message"),
    [
        ("lib/libfft.so", ["fft_@GFXARCH@.kpack"], "unread: no kpack archive at fft_@GFXARCH@.kpack holds lib/libfft"),
        ("lib/libblas", [PATTERN], "unread: no kpack archive at"),
        (None, [], "unread: it is in kpack archives, and no .rocm_kpack_ref"),
        ("lib/libfft.so", [], "unread: the marker"),
        ("lib/libfft.so", [7], "unread: the marker"),
        ("lib/libfft.so", ["x"] * 65, "65 paths, and the limit is 64"),
    ],
    ids=["no archive", "no entry", "no marker", "no path", "number", "paths"],
)
def test_code_that_cannot_be_reached_is_named_even_in_a_folder(tree, name, search_paths, message):
    library = shutil.copy(kpack.host_file(name, search_paths), tree / "lib/libfft.so")
    for start in (library, tree):
        (error,) = rocshim_json("check", start, status=2)["errors"]
        assert error["file"] == str(library) and message in error["cause"]


def test_a_damaged_archive_or_entry_does_not_hide_the_rest(tree):
    damaged = tree / ".kpack/blas_gfx1100.kpack"
    damaged.write_bytes(kpack.archive({("lib/libblas.so#0", "gfx1100"): b"junk", ("x", "gfx900"): code("a", "gfx900")}))
    for start, others in ((tree / "lib/libblas.so", 2), (tree, 4)):
        report = rocshim_json("check", start, status=2)
        (error,) = report["errors"]
        assert error["file"] == str(damaged) and error["cause"].startswith("lib/libblas.so#0: ")
        assert len(report["kernels"]) == others
    assert [row["target"] for row in report["kernels"] if not row["supported"]] == ["gfx900"]
    for contents in (b"", b"version 1 of a pointer to a large file", damaged.read_bytes()[:-1]):
        damaged.write_bytes(contents)
        for start in (tree / "lib/libblas.so", tree):
            assert str(damaged) in [error["file"] for error in rocshim_json("check", start, status=2)["errors"]]


def one_entry(**facts):
    return {"toc": {"a#0": {"gfx1100": {"ordinal": 0, **facts}}}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "version 2 are not supported"),
        ({"compression_scheme": "lz4"}, '"lz4" are not supported'),
        ({"toc": [1]}, "damaged"),
        ({"toc": {"a\0": {"gfx1100": {"ordinal": 0}}}}, "holds a NUL"),
        ({"toc": {"a" * 4096: {"gfx1100": {"ordinal": 0}}}}, "over 4095 bytes"),
        (one_entry(ordinal=1), "damaged"),
        (one_entry(), "gives no size"),
        (one_entry(original_size=3), "compressed code object is damaged"),
        (one_entry(original_size=2**31), "compressed code object is damaged"),
        (one_entry(original_size=2**40), "the limit is 2147483648"),
        (
            {"toc": {str(n): {"gfx1100": {"ordinal": 0, "original_size": 2**31}} for n in range(33)}},
            "the limit is 6871",
        ),
        ({"zstd_size": 2**63}, "outside the file"),
        ({"zstd_size": 9}, "cut short in code object 0"),
        ({"zstd_offset": 0}, "the limit is 1048576"),
        ({"scheme": "none", "blobs": [{"offset": 2**64 - 2, "size": 4}]}, "cut short in code object 0"),
    ],
)
def test_malformed_archives_are_refused_under_a_memory_cap(changes, message, tmp_path):
    (tmp_path / "bad").write_bytes(kpack.archive({("a#0", "gfx1100"): code("a")}, **changes))
    done = rocshim(f"--as={2**28}", paths.CLI, "check", tmp_path, program="prlimit")
    assert done.returncode == 2 and message in done.stderr


def test_offsets_beyond_4_gib(tmp_path):
    image, far = code("far"), 5 << 30
    contents = {"compression_scheme": "none", "blobs": [{"offset": far, "size": len(image)}], **one_entry()}
    with (tmp_path / "sparse.kpack").open("wb") as file:
        file.write(struct.pack("<4sIQ", b"KPAK", 1, far + len(image)))
        os.pwrite(file.fileno(), image + kpack.packed(contents), far)
    assert rows(rocshim_json("check", tmp_path)) == [("far", "gfx1100")]
