"""A clang that starts under the preload."""

import fcntl
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import time

import pytest

from tests.shim.compilers.sources import LIMIT_ERROR, PRIVATE_ARRAY, run_fixed, with_static
from tests.shim.mirror import K
from tests.support import compiler, paths
from tests.support.rig import CHIP, Gpu

HIP = (
    compiler.CLANG,
    "-x",
    "hip",
    "-O2",
    "-nogpuinc",
    "-nogpulib",
    "-include",
    paths.ROOT / "tests/support/bare_hip.h",
)
DEVICE = (*HIP, "--cuda-device-only", "k.hip", "-o", "out")
ONE_CHIP = (*DEVICE, f"--offload-arch={CHIP}")
WARNING = '#warning "once"\n'


@pytest.fixture
def build(tmp_path):
    def run(source, *command, preload=paths.SHIM, stdin=None, stderr=subprocess.PIPE, **settings):
        (tmp_path / "k.hip").write_text(source)
        (tmp_path / "out").unlink(missing_ok=True)
        environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "LD_PRELOAD": str(preload), **settings}
        streams = {"input": stdin, "stdout": subprocess.PIPE, "stderr": stderr, "text": True}
        return subprocess.run(command, cwd=tmp_path, env=environment, timeout=600, **streams)

    return run


@pytest.mark.parametrize(
    ("size", "flags", "settings"),
    [
        (160 * K, ["--no-gpu-bundle-output", "-S"], {}),  # clang compiles in its own process
        (96 * K, ["--offload-arch=gfx942", "-save-temps"], {}),
        (96 * K, ["--offload-new-driver"], {}),  # the linker meets the limit
        (200 * K, [], {"ROCSHIM_LDS": "256K"}),
    ],
)
def test_it_accepts_what_the_device_shows(build, tmp_path, size, flags, settings):
    done = build(WARNING + with_static(size), *ONE_CHIP, *flags, **settings)
    assert done.returncode == 0, done.stderr
    assert "error" not in done.stderr and "feature" not in done.stderr
    assert done.stderr.count('warning: "once"') == 1 + ("--offload-arch=gfx942" in flags)
    image = compiler.assemble(tmp_path / "out", CHIP) if "-S" in flags else (tmp_path / "out").read_bytes()
    Gpu(**settings).call(run_fixed, image)


def test_both_halves_of_a_program_under_rocshim_run(build, tmp_path):
    source = """
        int hipSetupArgument(const void *, unsigned long, unsigned long), hipLaunchByPtr(const void *);
        __attribute__((global)) void big(int *out) { __attribute__((shared)) volatile int t[20480]; *out = t[*out]; }
    """
    flags = ("-nogpuinc", "-nogpulib", "-fno-hip-new-launch-api", "-Werror", "-c", "k.hip", "-o", "out")
    command = (paths.BUILD / "rocshim", "run", "--log", "info", "--", compiler.CLANG, f"--offload-arch={CHIP}", *flags)
    done = build(source, *command, preload="")
    assert re.fullmatch(r"(?:.*: using .*\n)?rocshim\[\d+\]: compiled again with a limit of 163840 .*\n", done.stderr)
    assert done.returncode == 0 and b"big" in (tmp_path / "out").read_bytes()


def test_each_chip_gets_its_own_limit(build):
    assert build(with_static(256 * K), *DEVICE, "--offload-arch=gfx950").returncode == 0
    done = build(with_static(164 * K), *ONE_CHIP)
    assert done.returncode == 1 and LIMIT_ERROR.format(164 * K) in done.stderr
    assert "167936 bytes of static LDS, and the limit is 163840; ROCSHIM_LDS sets it" in done.stderr


def test_private_arrays_do_not_move_to_lds_that_spills(build, tmp_path):
    def size(*flags):
        flags = ("--offload-arch=gfx1100", "-S", "-mllvm", "-disable-promote-alloca-to-vector", *flags)
        assert build(PRIVATE_ARRAY % (20 * K), *DEVICE, *flags).returncode == 0
        return int(re.search(r"\.amdhsa_group_segment_fixed_size (\d+)", (tmp_path / "out").read_text())[1])

    assert (size(), size(*compiler.LARGE_STATIC_LDS)) == (80 * K, 96 * K)


@pytest.mark.parametrize("addition", [WARNING, "int broken = ;"])
def test_any_other_compilation_is_as_without_the_shim(build, tmp_path, addition):
    def result(preload):
        done = build(
            with_static(64 * K) + PRIVATE_ARRAY % K + addition,
            *ONE_CHIP,
            "-g",
            "-grecord-command-line",
            preload=preload,
        )
        return done.returncode, done.stdout, done.stderr, done.returncode or (tmp_path / "out").read_bytes()

    assert result(paths.SHIM) == result("")


@pytest.mark.parametrize(
    "setting", [("ROCSHIM_COMPILERS", "off"), ("ROCSHIM_LDS", "off"), ("ROCSHIM_LDS_SHOWN", "real")]
)
def test_the_settings_leave_the_compilers_limit(build, setting):
    done = build(with_static(96 * K), *ONE_CHIP, **dict([setting]))
    assert done.returncode == 1 and LIMIT_ERROR.format(96 * K) in done.stderr and "rocshim[" not in done.stderr


def test_a_source_from_a_pipe_is_not_read_twice(build, tmp_path):
    (tmp_path / "arguments").write_text("-")
    for name in ("-", "@arguments"):
        command = (*HIP, "--cuda-device-only", f"--offload-arch={CHIP}", name, "-o", "out")
        assert build("", *command, stdin=with_static(96 * K)).returncode == 1
        assert not (tmp_path / "out").exists()


def test_bitcode_from_an_earlier_command_is_named(build, tmp_path):
    assert build(with_static(96 * K), *ONE_CHIP, "-c", "-emit-llvm", "--no-gpu-bundle-output").returncode == 0
    shutil.move(tmp_path / "out", tmp_path / "k.bc")
    done = build("", compiler.CLANG, "--target=amdgcn-amd-amdhsa", f"-mcpu={CHIP}", "-nogpulib", "-c", "k.bc")
    assert done.returncode == 1 and done.stderr.count(LIMIT_ERROR.format(96 * K)) == 1
    assert " ".join(compiler.LARGE_STATIC_LDS) in done.stderr


def test_a_terminal_keeps_its_colours(build):
    ours, theirs = pty.openpty()
    build(WARNING, *ONE_CHIP, stderr=theirs)
    assert b"\x1b[" in os.read(ours, 4096)
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize("victim", ["started", "child"])
def test_a_signal_ends_both_processes(tmp_path, victim):
    os.mkfifo(tmp_path / "never.h")
    (tmp_path / "k.hip").write_text('#include "never.h"\n')
    environment = {"PATH": os.environ["PATH"], "LD_PRELOAD": str(paths.SHIM)}
    command = (*ONE_CHIP, "-S", "--no-gpu-bundle-output")
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as started:
        with open(tmp_path / "never.h", "w"):  # the compiler is now reading it
            with open(f"/proc/{started.pid}/task/{started.pid}/children") as children:
                child = int(children.read())
            os.kill(started.pid if victim == "started" else child, signal.SIGKILL)
            assert started.communicate(timeout=600)[0] == b""  # both have closed it
        assert started.returncode == -signal.SIGKILL


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGHUP)])
def test_an_interrupted_clang_has_spoken_and_cleaned_up_when_it_ends(tmp_path, send, number):
    os.mkfifo(tmp_path / "never.h")
    (tmp_path / "k.hip").write_text(WARNING + '#include "never.h"\n')
    command = ("env", "--default-signal", f"LD_PRELOAD={paths.SHIM}", *ONE_CHIP, "-S", "--no-gpu-bundle-output")
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, start_new_session=True) as started:
        with open(tmp_path / "never.h", "w"):
            assert len(os.listdir(tmp_path)) == 3  # with the unfinished output
            send(started.pid, number)
            assert started.wait(timeout=600) == -number
            assert sorted(os.listdir(tmp_path)) == ["k.hip", "never.h"]
        assert b'warning: "once"' in started.stderr.read()


def test_a_full_pipe_that_does_not_block_gets_every_message(tmp_path):
    (tmp_path / "k.hip").write_text(WARNING * 1000)
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, 4096)
    environment = {"PATH": os.environ["PATH"], "LD_PRELOAD": str(paths.SHIM)}
    with subprocess.Popen((*ONE_CHIP, "-S"), cwd=tmp_path, env=environment, stderr=theirs) as started:
        os.close(theirs)
        select.select([ours], [], [], 600)
        time.sleep(0.1)  # only gives a loss its chance
        with open(ours) as messages:
            assert messages.read().count('warning: "once"') == 1000
    assert started.returncode == 0
