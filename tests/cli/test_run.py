"""The command line as a whole, and `rocshim run`."""

import re
import shutil
import signal
import subprocess

import pytest

from tests.cli.command import environment, rocshim, rocshim_json
from tests.support import paths

SHIM, SIM = str(paths.SHIM.resolve()), str(paths.SIM.resolve())


def test_version_as_text_and_json():
    assert rocshim("--version").stdout == f"rocshim {rocshim_json('--version')['version']}\n"


@pytest.mark.parametrize("command", ["run", "check", "rewrite", "doctor"])
def test_the_manual_has_every_option_of_the_help(command):
    manual = (paths.ROOT / "cli/rocshim.1").read_text().replace("\\-", "-")
    done = rocshim(command, "--help")
    options = re.findall(r"^  .{4}(--[\w-]+)", done.stdout, re.MULTILINE)
    assert done.returncode == 0 and len(options) > 4 and command in rocshim("--help").stdout
    assert [option for option in options if option not in manual] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "a command is missing"),
        (("chek",), "did you mean check?"),
        (("run",), "needs a command"),
        (("run", "--gpu-count", "2", "true"), "unknown option --gpu-count"),
        (("run", "-xy", "true"), "unknown option -x"),
        (("run", "--gpus"), "--gpus needs a value"),
        (("run", "--gpus", "65", "true"), "up to 64"),
        (("run", "--lds", "2M", "true"), "up to 1M"),
        (("run", "--log", "loud\x1b[2J", "true"), "loud\\x1b[2J"),
        (("run", "--json", "true"), "--report"),
        (("check",), "needs a code object"),
        (("check", "--target", "gfx803", "x"), "gfx803"),
        (("rewrite", "a", "b"), "one file"),
        (("doctor", "now"), "no operand"),
    ],
)
def test_a_wrong_command_line_is_named(arguments, message):
    done = rocshim(*arguments)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_a_full_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        assert subprocess.run([paths.CLI, "--help"], stdout=full, stderr=subprocess.DEVNULL).returncode == 2


def variables(*options, **keywords):
    done = rocshim("run", *options, "env", "-0", **keywords)
    assert done.returncode == 0 and not done.stderr
    return dict(entry.split("=", 1) for entry in done.stdout.split("\0") if entry)


def test_options_become_settings():
    seen = variables("--sim", "gfx942", "--gpus=8", "--log", "INFO", "--lds", "96 KiB", "--resident", "0", "--")
    names = ["ROCSIM_GPUS", "ROCSHIM_GPUS", "ROCSHIM_LOG", "ROCSHIM_LDS", "ROCSHIM_LDS_RESIDENT", "LD_PRELOAD"]
    assert [seen[name] for name in names] == ["gfx942", "8", "INFO", "96K", "0", f"{SHIM} {SIM}"]
    assert (
        variables("--lds", "OFF", ROCSHIM_TF32="fp32").items() >= {"ROCSHIM_LDS": "off", "ROCSHIM_TF32": "fp32"}.items()
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", SHIM),
        ("libm.so.6:libdl.so.2", f"libm.so.6 libdl.so.2 {SHIM}"),
        (f"{SIM} {SHIM} libm.so.6", f"libm.so.6 {SHIM} {SIM}"),
    ],
    ids=["none", "others", "ours"],
)
def test_an_existing_preload_is_kept(before, after):
    assert variables(LD_PRELOAD=before)["LD_PRELOAD"] == after


def test_an_installation_with_a_space_in_its_path(tmp_path):
    for folder, file in (("bin", paths.CLI), ("lib", paths.SHIM)):
        (tmp_path / "my tools" / folder).mkdir(parents=True)
        shutil.copy(file, tmp_path / "my tools" / folder)
    program = tmp_path / "my tools/bin/rocshim"
    assert "my tools/lib/librocshim.so" in rocshim("run", "cat", "/proc/self/maps", program=program).stdout
    assert "cannot find librocsim.so" in rocshim("run", "--sim", "gfx1100", "true", program=program).stderr


def test_the_exit_status_is_the_commands(tmp_path):
    assert rocshim("run", "sh", "-c", "exit 42").returncode == 42
    assert rocshim("run", "--", tmp_path / "absent").returncode == 127
    assert rocshim("run", "--", tmp_path).returncode == 126


def test_signals_reach_the_command():
    script = "trap 'exit 7' TERM; echo ready; read line"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([paths.CLI, "run", "bash", "-c", script], env=environment(), **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 7
