"""`rocshim check` reads the GPU code in links and packed files, or names what it could not read."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import struct
import subprocess
import tarfile
import zipfile

import pytest

from tests.cli import kpack
from tests.cli.command import rocshim, rocshim_json
from tests.cli.test_files import BUNDLE, SOURCE
from tests.support import compiler, paths

LAUNCHABLE = """struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" __attribute__((global)) void tile(int *out) { *out = 1; }"""
LARGE = json.dumps({"shared": 97280}).encode()


@pytest.fixture(scope="module")
def code():
    return compiler.kernel(SOURCE, "gfx1100").read_bytes()


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    return folder


def host_object(*flags):
    plain = ("-x", "hip", "-c", "-O2", "-nogpuinc", "-nogpulib", "--offload-arch=gfx1100")
    return compiler.clang(LAUNCHABLE, (*plain, *flags), ".o").read_bytes()


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return packed.getvalue()


def tar_header(name, size, kind=tarfile.REGTYPE, link=""):
    member = tarfile.TarInfo(name)
    member.size, member.type, member.linkname = size, kind, link
    return member.tobuf(tarfile.GNU_FORMAT)


def tarred(members):
    parts = (tar_header(name, len(data)) + data + bytes(-len(data) % 512) for name, data in members.items())
    return b"".join(parts) + bytes(1024)


def archived(members):
    parts = (
        f"{name}/".encode().ljust(16)
        + f"{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n".encode()
        + data
        + b"\n" * (len(data) % 2)
        for name, data in members.items()
    )
    return b"!<arch>\n" + b"".join(parts)


def check(path, *options, status=0):
    report = rocshim_json("check", path, "-k", "tile", *options, status=status)
    return report["kernels"], {error["file"].rpartition("/")[2]: error["cause"] for error in report["errors"]}


PACKERS = {
    "zip": zipped,
    "ar": archived,
    "tar": tarred,
    "tar.gz": lambda members: gzip.compress(tarred(members)),
    "tar.xz": lambda members: lzma.compress(tarred(members)),
    "tar.bz2": lambda members: bz2.compress(tarred(members)),
    "tar.zst": lambda members: kpack.zstd(tarred(members)),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_members_are_read_with_their_metadata(kind, code, folder):
    members = {"a.json": LARGE, "a.hsaco": code, "text": b"?", "b.hsaco": code, "b.json": LARGE, "é.o": host_object()}
    (folder / "packed").write_bytes(packed := PACKERS[kind](members))
    kernels, _ = check(folder)
    assert {row["file"] for row in kernels} == {str(folder / "packed")}
    spills = {row["member"]: row["spilled_bytes"] for row in kernels}
    assert spills == {"a.hsaco": 32768, "b.hsaco": 32768, "é.o": 0}
    assert {row["dynamic_lds"] for row in check(folder, "--lds", "1K")[0]} == {1024}
    (folder / "packed").write_bytes(packed[: len(packed) * 2 // 3])
    assert "unread" in rocshim("check", folder).stderr and check(folder, status=2)[1]


def test_a_library_that_ar_made_inside_a_wheel(code, folder, tmp_path):
    (member := tmp_path / "a_name_of_over_sixteen_bytes.o").write_bytes(host_object())
    subprocess.run(["ar", "rcs", tmp_path / "libk.a", member], check=True)
    packs = {"lib/libk.a": (tmp_path / "libk.a").read_bytes(), "k.kpack": kpack.archive({("a.so", "gfx1100"): code})}
    (wheel := folder / "k.whl").write_bytes(zipped({"lib/": b"", **packs, "k.hsaco.gz": gzip.compress(code)}))
    (folder / "pure.whl").write_bytes(
        zipped({"module.py": b"", "i386.so": b"\x7fELF\1" + bytes(64), "empty.gz": gzip.compress(b"")})
    )
    inner = f"lib/libk.a({member.name})"
    assert [row["member"] for row in check(folder)[0]] == [inner, "k.kpack", "k.hsaco.gz"]
    assert f"{wheel}({inner}):\n" in rocshim("check", wheel).stdout
    assert "no AMD GPU code" in check(folder / "pure.whl", status=2)[1]["pure.whl"]
    subprocess.run(["ar", "rcT", folder / "thin.a", member], check=True)
    assert "thin archive" in check(folder, status=2)[1]["thin.a"]


def test_what_cannot_be_read_is_named(code, folder):
    deep, linked = code, tarred({"a.json": LARGE, "k.hsaco": code})
    for _ in range(4):
        deep = zipped({"inner": deep})
    bad = {
        "deep.zip": (zipped({"inner": deep}), "more than 4 deep"),
        "large.tar": (tar_header("large.so", 5 << 30) + code, "from large.so on: it unpacks to more than 4 GiB"),
        "bomb.tar.gz": (gzip.compress(tar_header("zeros", 65 << 30) + bytes(4096)), "more than 64 GiB"),
        "pointer.whl": (b"version 1 of a pointer to a large file\n", "unread"),
        "json.zip": (zipped({"k.hsaco": code, "k.json": LARGE.decode().encode("utf-16")}), "k.hsaco: its JSON file"),
        "soft.tar": (tar_header("k.json", 0, tarfile.SYMTYPE, "a.json") + linked, "k.hsaco: its JSON file"),
        "hard.tar": (tar_header("k.json", 0, tarfile.LNKTYPE, "a.json") + linked, "k.hsaco: its JSON file"),
        "cut.zip": (zipped({"k.hsaco": code[:200]}), "k.hsaco: "),
        "sum.zip": (zipped({"k.co": code}).replace(struct.pack("<I", zipfile.crc32(code)), bytes(4)), "CRC"),
    }
    for name, (contents, _) in {**bad, "fine.zip": (deep, "")}.items():
        (folder / name).write_bytes(contents)
    kernels, errors = check(folder, status=2)
    assert len(kernels) == 1 and errors.keys() == bad.keys()
    assert not {name: errors[name] for name, (_, cause) in bad.items() if cause not in errors[name]}
    assert rocshim("check", folder).stdout.endswith(f"; {len(bad)} more inputs could not be read\n")


def test_without_libarchive_packed_files_are_named(code, folder, tmp_path):
    (folder / "k.zip").write_bytes(zipped({"k.hsaco": code}))
    (tmp_path / "libarchive.so.13").write_text("no library")
    done = rocshim(f"LD_LIBRARY_PATH={tmp_path}", paths.CLI, "check", folder, program="env")
    assert done.returncode == 2 and "k.zip: unread: reading it needs libarchive.so.13" in done.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "-fgpu-rdc --no-offload-new-driver",
        "-fgpu-rdc --offload-new-driver",
        "-fgpu-rdc --cuda-device-only",
        "-fgpu-rdc -flto --no-offload-new-driver",
        "-fgpu-rdc -flto --offload-new-driver",
        "-flto",
    ],
)
def test_code_that_is_compiled_at_the_link_is_named(flags, code, folder):
    (folder / "k.o").write_bytes(unlinked := host_object(*flags.split()))
    (folder / "libk.a").write_bytes(archived({"k.o": unlinked}))
    (folder / "other.hsaco").write_bytes(code)
    kernels, errors = check(folder, status=2)
    assert len(kernels) == 1 and "unread" in errors["k.o"] and errors["libk.a"] == f"k.o: {errors['k.o']}"


def test_links_are_followed_once(code, folder, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    for file in (folder / "real.so", outside / "far.hsaco", tmp_path / "single.hsaco", folder / "blob"):
        file.write_bytes(code)
    for file in (tmp_path / "single.json", folder / "stored.json"):
        file.write_bytes(LARGE)
    links = {"alias.so": "real.so", "here": ".", "one": outside, "two": outside, "linked": "../single.hsaco"}
    for name, target in {**links, "stored.hsaco": "blob", "../outside/back": folder}.items():
        (folder / name).symlink_to(target)
    found = [(row["file"].removeprefix(f"{folder}/"), row["dynamic_lds"]) for row in check(folder)[0]]
    assert found == [("blob", 0), ("real.so", 0), ("linked", 97280), ("one/far.hsaco", 0), ("stored.hsaco", 97280)]
    (folder / "nowhere").symlink_to("absent")
    (folder / "circle").symlink_to("circle")
    assert check(folder, status=2)[1].keys() == {"nowhere", "circle"}


def test_metadata_behind_a_broken_link_is_an_error(code, folder):
    (folder / "k.hsaco").write_bytes(code)
    (folder / "k.json").symlink_to("absent")
    assert "--lds" in check(folder / "k.hsaco", status=2)[1]["k.json"]


def test_rewrite_keeps_its_inputs_and_an_output_behind_a_link(code, folder):
    (folder / "k.hsaco").write_bytes(code)
    (folder / "k.json").write_bytes(LARGE)
    (earlier := folder / "earlier").write_text("earlier")
    (link := folder / "link").symlink_to(earlier)
    command = ("rewrite", folder / "k.hsaco", "-k", "tile", "-o")
    assert "is the input" in rocshim(*command, folder / "k.json").stderr
    assert "File too large" in rocshim("--fsize=1024", paths.CLI, *command, link, program="prlimit").stderr
    assert earlier.read_text() == "earlier" and (folder / "k.json").read_bytes() == LARGE
    assert rocshim(*command, link).returncode == 0
    assert link.is_symlink() and earlier.read_bytes().startswith(b"\x7fELF")


def test_a_library_for_gfx942_alone_runs_on_a_gfx950(folder):
    bundle = compiler.clang(SOURCE, (*BUNDLE, "--cuda-device-only", "--offload-arch=gfx942"), ".hipfb")
    source = f'.section .hip_fatbin,"a"\n.incbin "{bundle}"\n.section .note.GNU-stack\n'
    shutil.copy(compiler.clang(source, ("-x", "assembler", "-shared", "-nostdlib"), ".so"), folder / "lib.so")
    assert "found no kernel" in check(folder, "-t", "gfx90a", status=2)[1]["folder"]
    assert len(check(folder, "-t", "gfx950")[0]) == 1
    assert len(check(bundle, "-t", "gfx950")[0]) == 1
