"""`rocshim check` and `rocshim rewrite`."""

import json
import math
import os
import pty
import shutil
import struct
import subprocess

import pytest

from tests.cli.command import rocshim, rocshim_json
from tests.support import compiler, paths

SOURCE = """
extern __shared__ float dynamic[];
KERNEL tile(float *out) {
    __shared__ float fixed[256];
    fixed[threadIdx.x] = dynamic[(int)out[1]] = out[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = fixed[(int)out[2]] + dynamic[(int)out[3]];
}
KERNEL maximum(int *out) { __hip_atomic_fetch_max(out, 3, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }
"""
UNKNOWN_INSTRUCTION = 'KERNEL odd() { asm volatile(".long 0xbfff0000"); }'
BUNDLE = ("-x", "hip", "-O2", "-nogpuinc", "-nogpulib", "-include", "bare_hip.h")
TARGETS = ("--offload-arch=gfx1100", "--offload-arch=gfx942", "--offload-arch=gfx950", "--offload-arch=gfx900")


@pytest.fixture(scope="module")
def code():
    return compiler.kernel(SOURCE, "gfx1100")


def needs(report):
    return {(row["target"], row["kernel"]): row["emulations"] for row in report["kernels"]}


def test_a_table_of_what_each_kernel_needs(code):
    done = rocshim("check", code, "--lds", "95k", "--kernel", "tile")
    assert done.returncode == 0
    assert [line.split() for line in done.stdout.splitlines()[2:]] == [
        ["gfx1100", "96K", "spill", "32K", "tile"],
        "an estimated 25% of its LDS traffic spills: addresses 65536 to 98304".split(),  # 3 of 4 may go anywhere
        "1 kernel: 1 to emulate, 0 refused".split(),
    ]
    assert needs(rocshim_json("check", code)) == {("gfx1100", "tile"): [], ("gfx1100", "maximum"): ["atomics"]}


@pytest.mark.parametrize("compress", [(), ("--offload-compress",)])
def test_bundles_and_libraries(compress, tmp_path):
    bundle = compiler.clang(SOURCE, (*BUNDLE, "--cuda-device-only", *TARGETS, *compress), ".hipfb")
    source = f'.section .hip_fatbin,"a"\n.balign 4096\n.incbin "{bundle}"\n.section .note.GNU-stack\n'
    library = compiler.clang(source, ("-x", "assembler", "-shared", "-nostdlib"), ".so")
    for file in (bundle, library):
        report = rocshim_json("check", file, "-k", "tile", "--lds", "96K")
        assert needs(report) == {
            ("gfx1100", "tile"): ["spill"],
            ("gfx942", "tile"): ["spill"],
            ("gfx950", "tile"): [],
            ("gfx900", "tile"): [],
        }
        assert [row["target"] for row in report["kernels"] if not row["supported"]] == ["gfx900"]
    assert list(needs(rocshim_json("check", bundle, "-k", "tile", "-t", "GFX950"))) == [("gfx950", "tile")]
    ambiguous = rocshim("rewrite", bundle, cwd=tmp_path)
    assert ambiguous.returncode == 2 and "8 such kernels" in ambiguous.stderr and not list(tmp_path.iterdir())


def test_gfx942_code_on_a_gfx950():
    assert needs(rocshim_json("check", compiler.kernel(SOURCE, "gfx942"), "-t", "gfx950", "-k", "tile")) == {
        ("gfx942", "tile"): ["tf32"]
    }


def test_a_triton_cache(code, tmp_path):
    entry = tmp_path / 'a "cache"\nentry'
    entry.mkdir()
    shutil.copy(code, entry / "tile.hsaco")
    (entry / "tile.json").write_text(
        json.dumps({"name": '"shared": 1', "target": {"shared": 2, "x": math.inf}, "shared": 97280})
    )
    shutil.copy("/bin/true", entry / "launcher.so")
    (entry / "loop").symlink_to(tmp_path)
    os.mkfifo(entry / "pipe")
    (row,) = rocshim_json("check", tmp_path, "-k", "tile")["kernels"]
    assert (row["file"], row["static_lds"], row["dynamic_lds"], row["spilled_bytes"]) == (
        str(entry / "tile.hsaco"),
        1024,
        97280,
        32768,
    )
    assert "\\x0aentry" in rocshim("check", tmp_path).stdout


@pytest.mark.parametrize(
    "text", ["", '{"sha', '{"shared": 98', '{"shared": "98304"}', '{"shared": 9.8e4}', '{"shared": -1}', "{}{"]
)
def test_damaged_triton_metadata_is_an_error(code, tmp_path, text):
    shutil.copy(code, tmp_path / "tile.hsaco")
    (tmp_path / "tile.json").write_text(text)
    report = rocshim_json("check", tmp_path, status=2)
    assert [error["file"] for error in report["errors"]] == [str(tmp_path / "tile.json")] and not report["kernels"]
    assert rocshim("check", tmp_path, "--lds", "1K").returncode == 0
    (tmp_path / "tile.json").write_text('{"of another tool": "shared"}')
    assert rocshim("check", tmp_path).returncode == 0


def test_triton_metadata_as_an_editor_saves_it(code, tmp_path):
    shutil.copy(code, tmp_path / "tile.hsaco")
    (tmp_path / "tile.json").write_text('{"shared": 97280}\r\n', encoding="utf-8-sig")
    assert rocshim_json("check", tmp_path, "-k", "tile")["kernels"][0]["dynamic_lds"] == 97280


def test_triton_metadata_past_every_limit(code, tmp_path):
    shutil.copy(code, tmp_path / "tile.hsaco")
    for shared in (2**32, 2**64, 10**40):
        (tmp_path / "tile.json").write_text(json.dumps({"shared": shared}) + "\n")
        (row,) = rocshim_json("check", tmp_path, "-k", "tile", status=1)["kernels"]
        assert "1M" in row["refusal"]["cause"]
    (tmp_path / "tile.json").write_text(json.dumps({"shared": 0, "name": "x" * 2**20}))
    assert "larger than 1M" in rocshim_json("check", tmp_path, status=2)["errors"][0]["cause"]


def test_a_failed_write_leaves_the_earlier_output(code, tmp_path):
    (output := tmp_path / "out").write_text("earlier")
    done = rocshim("--fsize=1024", paths.CLI, "rewrite", code, "-k", "tile", "-o", output, program="prlimit")
    assert done.returncode == 2 and "File too large" in done.stderr
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "earlier"


def test_a_refusal_gives_status_1_and_no_file(tmp_path):
    odd = compiler.kernel(UNKNOWN_INSTRUCTION, "gfx1100")
    assert rocshim("check", odd).returncode == 0
    (row,) = rocshim_json("check", odd, "--lds", "96K", status=1)["kernels"]
    assert "bfff0000" in row["refusal"]["instruction"] and row["refusal"]["offset"] == 0
    done = rocshim("rewrite", odd, "--lds", "96K", cwd=tmp_path)
    assert done.returncode == 1 and "refused: kernel odd" in done.stderr and not list(tmp_path.iterdir())


def test_too_much_lds_is_refused(code):
    done = rocshim("check", code, "--lds", "1M", "-k", "tile")
    assert done.returncode == 1 and "more than 1M" in done.stdout


def test_bad_files_are_named_and_the_rest_is_checked(code, tmp_path):
    (tmp_path / "cut.hsaco").write_bytes(code.read_bytes()[:200])
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "pipe")
    bad = [tmp_path / name for name in ("cut.hsaco", "empty", "pipe", "absent")] + ["/bin/true", __file__]
    report = rocshim_json("check", *bad, code, status=2)
    assert [error["file"] for error in report["errors"]] == list(map(str, bad)) and len(report["kernels"]) == 2
    assert "found no kernel named other" in rocshim("check", code, "-k", "other").stderr


def test_long_work_shows_a_progress_bar_on_a_terminal(code):
    terminal, their_end = pty.openpty()
    command = [paths.CLI, "check", *[code] * 2000]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=their_end) as process:
        os.close(their_end)
        with pytest.raises(subprocess.TimeoutExpired):  # the full pipe holds the work up
            process.wait(1)
        process.stdout.read()
    assert b"%" in os.read(terminal, 4096)
    os.close(terminal)


def test_rewrite_writes_an_object_and_shows_the_changes(code, tmp_path):
    shutil.copy(code, tmp_path / "in.hsaco")
    arguments = ("rewrite", "in.hsaco", "-k", "tile", "--lds", "95K", "--pool-address", "0x7abc00000000")
    done = rocshim(*arguments, cwd=tmp_path)
    report = rocshim_json(*arguments, cwd=tmp_path)
    assert report["output"] == "in.rewritten.hsaco" and report["launch_lds"] == 65536
    written = compiler.disassemble(tmp_path / report["output"])
    assert "0x7abc" in written and "<tile>" in written and "<maximum>" not in written

    changes = [line for line in done.stdout.splitlines() if line[0] in "+-"]
    assert sum(1 if line[0] == "+" else -1 for line in changes) == len(report["after"]) - len(report["before"]) > 0
    assert all(line[1:].strip() in report["after" if line[0] == "+" else "before"] for line in changes)

    assert "is the input" in rocshim(*arguments, "-o", "./in.hsaco", cwd=tmp_path).stderr
    assert "No space left" in rocshim(*arguments, "-o", "/dev/full", cwd=tmp_path).stderr
    assert (tmp_path / "in.hsaco").read_bytes() == code.read_bytes()


@pytest.mark.parametrize(
    ("header", "size", "message"),
    [
        (struct.pack("<4sHHIIQ", b"CCOB", 2, 1, 64, 2**31 - 1, 0), 64, "damaged"),
        (struct.pack("<4sHHIIQ", b"CCOB", 2, 1, 2**20, 2**31 - 1, 0), 2**20, "not enough memory"),
        (struct.pack("<4sHHQQQ", b"CCOB", 3, 1, 64, 2**60, 0), 64, "the limit is"),
        (b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", 2**40), 4096, "entries"),
        (b"\x7fELF", 2**36, "Cannot allocate memory"),
    ],
    ids=["tiny", "large", "huge", "entries", "sparse"],
)
def test_huge_claims_are_refused_under_a_memory_cap(header, size, message, tmp_path):
    (file := tmp_path / "huge").write_bytes(header)
    os.truncate(file, size)
    done = rocshim(f"--as={2**28}", paths.CLI, "check", file, program="prlimit")
    assert done.returncode == 2 and message in done.stderr
