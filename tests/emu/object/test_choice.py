"""`rocshim check` and the shim take from a bundle the entry that HIP takes."""

import struct

import numpy as np
import pytest

from tests.cli.command import rocshim_json
from tests.support import compiler, hip, rig

SPIRV = "amdgcnspirv"
SOURCE = "KERNEL which(int *out) { *out = ENTRY; }\nKERNEL NAME() {}"


def entry(index, target):
    if target == SPIRV:
        return f"hip-spirv64-amd-amdhsa--{SPIRV}", b"\x03\x02\x23\x07"
    code = compiler.kernel(SOURCE, target, f"-DENTRY={index}", f"-DNAME=entry{index}", "-mcode-object-version=6")
    return f"hipv4-amdgcn-amd-amdhsa--{target}", code.read_bytes()


def bundle(folder, *targets):
    """Clang's bundler would refuse some of these mixtures."""
    table, images = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(targets)), b""
    for name, image in map(entry, range(len(targets)), targets):
        table += struct.pack("<QQQ", 4096 + len(images), len(image), len(name)) + name.encode()
        images += image + bytes(-len(image) % 4096)
    (file := folder / "bundle.co").write_bytes(table.ljust(4096, b"\0") + images)
    return file


def listed(file, gpu, status=0):
    kernels = rocshim_json("check", file, "-t", gpu, status=status)["kernels"]
    return [int(row["kernel"][5:]) for row in kernels if row["kernel"] != "which"]


def loaded(file):
    return hip.run(file, "which", 1, 1, [np.int32([-1])])[0][0]


@pytest.mark.simulator("a card may be in other modes")
@pytest.mark.parametrize(
    "chip, targets, taken",
    [
        ("gfx942", ["gfx942:sramecc-", "gfx942:sramecc+:xnack+", "gfx942:sramecc+", "gfx942"], 2),
        ("gfx942", ["gfx9-4-generic", "gfx942"], 1),
        ("gfx950", ["gfx942:sramecc-", "gfx942:sramecc+:xnack+", "gfx942:sramecc+", "gfx942"], 2),
        ("gfx950", ["gfx950:sramecc-", "gfx942"], 1),
        ("gfx950", ["gfx942", "gfx9-4-generic"], 1),
    ],
)
def test_check_lists_the_entry_that_runs(chip, targets, taken, tmp_path):
    file = bundle(tmp_path, *targets)
    gpu = rig.Gpu(chip, rocm=7, ROCSHIM_GPUS="off") if chip == "gfx950" else rig.Gpu(chip, rocm=7, shim=False)
    assert gpu.call(loaded, file).value == taken
    assert listed(file, f"{chip}:sramecc+:xnack-") == [taken]


def test_a_mode_that_is_left_open_lists_the_entry_for_each(tmp_path):
    file = bundle(tmp_path, "gfx942:xnack+", "gfx942:sramecc-", "gfx950:xnack-", "gfx942:sramecc+", "gfx942")
    assert listed(file, "gfx942") == [0, 1, 3]
    assert listed(file, "gfx942:xnack-") == [1, 3]
    assert listed(file, "gfx950") == [0, 2]


def test_a_bare_object_has_its_modes_in_its_header(tmp_path):
    (file := tmp_path / "bare.hsaco").write_bytes(entry(0, "gfx942:sramecc-:xnack+")[1])
    assert listed(file, "gfx942:sramecc-:xnack+") == listed(file, "gfx942") == [0]
    assert listed(file, "gfx942:sramecc+", status=2) == listed(file, "gfx942:xnack-", status=2) == []


def test_spirv_comes_before_retargeting_and_is_named_as_unread(tmp_path):
    file = bundle(tmp_path, "gfx942", SPIRV)
    assert listed(file, "gfx942") == [0]
    for options in (("-t", "gfx950"), ()):
        assert "SPIR-V" in rocshim_json("check", file, *options, status=2)["errors"][0]["cause"]
