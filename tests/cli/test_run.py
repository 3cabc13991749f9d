"""The command line as a whole, and `rocshim run`."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from tests.cli.command import environment, rocshim, rocshim_json
from tests.shim import mirror
from tests.support import paths, rig

SHIM, SIM = str(paths.SHIM), str(paths.SIM)


def libraries(preload):
    """A checkout whose path has a space is named through links."""
    return [os.path.realpath(entry) if "/" in entry else entry for entry in preload.split(" ")]


def test_version_as_text_and_json():
    assert rocshim("--version").stdout == f"rocshim {rocshim_json('--version')['version']}\n"
    assert rocshim("version").stdout == rocshim("--version").stdout
    assert "--json" in rocshim("--help").stdout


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
        (("run", "--sim", "gfx1100,gfx110", "true"), '"gfx110" is not one of gfx90a'),
        (("run", "--sim", "--gpus", "2", "true"), '"--gpus" is not one of'),
        (("run", "--sim", ",", "true"), '"" is not one of'),
        (("run", "--sim", "gfx942," * 17, "true"), "up to 16"),
        (("doctor", "--sim", "gfx11-generic"), "is not one of"),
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
    names = ["ROCSIM_GPUS", "ROCSHIM_GPUS", "ROCSHIM_LOG", "ROCSHIM_LDS", "ROCSHIM_LDS_RESIDENT"]
    assert [seen[name] for name in names] == ["gfx942", "8", "INFO", "96K", "0"]
    assert libraries(seen["LD_PRELOAD"]) == libraries(f"{SHIM} {SIM}")
    assert (
        variables("--lds", "OFF", ROCSHIM_TF32="fp32").items() >= {"ROCSHIM_LDS": "off", "ROCSHIM_TF32": "fp32"}.items()
    )


def test_options_take_the_words_that_the_settings_take():
    options = ("--log", "debug", "--lds", "default", "--resident", "all", "--gpus", "auto", "--timeline", "t.json")
    seen = variables(*options, ROCSHIM_LDS="96K", ROCSHIM_LDS_RESIDENT="0")
    names = ["LOG", "LDS", "LDS_RESIDENT", "GPUS", "TIMELINE"]
    assert [seen[f"ROCSHIM_{name}"] for name in names] == ["debug", "auto", "auto", "auto", "t.json"]


def test_sim_knows_the_chips_of_the_simulator():
    rocr = str(rig.Gpu().runtime.hsa)
    start = f"import ctypes; ctypes.CDLL({rocr!r}).hsa_init()"
    theirs = rocshim("-c", start, program=sys.executable, LD_PRELOAD=SIM, ROCSIM_GPUS="none").stderr
    ours = rocshim("run", "--sim", "none", "true").stderr
    assert set(re.findall(r"gfx[\w-]+", ours)) == set(re.findall(r"gfx[\w-]+", theirs)) > {"gfx942"}
    assert variables("--sim", "GFX942; gfx1100")["ROCSIM_GPUS"] == "GFX942; gfx1100"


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
    assert libraries(variables(LD_PRELOAD=before)["LD_PRELOAD"]) == libraries(after)


def install_in(prefix):
    for folder, file in (("bin", paths.CLI), ("lib", paths.SHIM)):
        (prefix / folder).mkdir(parents=True)
        shutil.copy(file, prefix / folder)
    return prefix / "bin/rocshim"


@pytest.mark.parametrize("name", ["my tools", "a:b", "$LIB"])
def test_an_installation_that_the_loader_cannot_name_reaches_every_child(name, tmp_path):
    keywords = {"program": install_in(tmp_path / name), "XDG_CACHE_HOME": str(tmp_path)}
    for _ in range(2):
        done = rocshim("run", "env", "LD_LIBRARY_PATH=/nowhere", "cat", "/proc/self/maps", **keywords)
        assert f"{name}/lib/librocshim.so" in done.stdout and not done.stderr
    assert "cannot find librocsim.so" in rocshim("run", "--sim", "gfx1100", "true", **keywords).stderr


def test_a_folder_of_links_that_others_can_write_is_not_used(tmp_path):
    (links := tmp_path / "open" / f"rocshim-links-{os.geteuid()}").mkdir(parents=True)
    links.chmod(0o777)
    places = {"XDG_CACHE_HOME": str(links.parent), "HOME": "/nowhere", "TMPDIR": str(tmp_path)}
    preload = variables(program=install_in(tmp_path / "my tools"), **places)["LD_PRELOAD"]
    assert preload.startswith(f"{tmp_path}/rocshim-links-") and not list(links.iterdir())


with_and_without_json = pytest.mark.parametrize("run", [["run"], ["run", "--json"]], ids=["plain", "json"])


@with_and_without_json
def test_the_exit_status_is_the_commands(run, tmp_path):
    assert rocshim(*run, "sh", "-c", "exit 42").returncode == 42
    assert rocshim(*run, "sh", "-c", "kill -USR1 $$").returncode == -signal.SIGUSR1
    assert rocshim(*run, "--", tmp_path / "absent").returncode == 127
    assert rocshim(*run, "--", tmp_path).returncode == 126
    assert "in front of rocshim" in rocshim(*run, "A=1", "true").stderr


@with_and_without_json
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 7), (signal.SIGKILL, -signal.SIGKILL)])
def test_signals_reach_the_command(run, number, status, tmp_path):
    script = "import os, signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, [15])\nos.write(2, b'ready')\n"
    script += "os._exit(7 if signal.sigtimedwait([15], 120) else 1)"
    command, pipes = (
        [paths.CLI, *run, sys.executable, "-c", script],
        {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE},
    )
    with subprocess.Popen(command, env=environment(TMPDIR=str(tmp_path)), **pipes) as process:
        assert process.stderr.read(5) == b"ready"
        process.send_signal(number)
        process.communicate(timeout=60)  # the pipes close only when the command has ended too
        assert process.returncode == status


def test_json_tells_how_the_command_ended(tmp_path):
    script = 'echo "out"; printf "{" >"$(dirname "$ROCSHIM_RUN_REPORT")/1.json"; kill -TERM $$'
    done = rocshim("--json", "run", "sh", "-c", script, TMPDIR=str(tmp_path))
    assert json.loads(done.stdout) == {"command": ["sh", "-c", script], "exit_status": 143, "signal": 15, "reports": []}
    assert done.stderr.startswith("out\n") and "1.json is incomplete" in done.stderr and not list(tmp_path.iterdir())
    assert "cannot make a folder in /nowhere" in rocshim("run", "--json", "true", TMPDIR="/nowhere").stderr


def test_json_has_the_report_of_each_process(tmp_path):
    (temporary := tmp_path / "100%p").mkdir()
    job = (
        f"import sys; from tests.shim import mirror; mirror.run(open('{mirror.code()}', 'rb').read(), int(sys.argv[1]))"
    )
    # HIP 6 crashes when TMPDIR holds a percent sign.
    script = 'unset TMPDIR; cd / && "$0" -c "$1" 98304 && "$0" -c "$1" 131072'
    options = ("--json", "--report", tmp_path / "own.json")
    done = rocshim(
        "run", *options, "sh", "-c", script, sys.executable, job, **rig.Gpu().environment() | {"TMPDIR": str(temporary)}
    )
    outcome = json.loads(done.stdout)
    assert (outcome["exit_status"], outcome["signal"]) == (0, None), done.stderr
    assert sorted(report["kernels"][0]["lds_bytes"] for report in outcome["reports"]) == [98304, 131072]
    assert json.loads((tmp_path / "own.json").read_text()) in outcome["reports"]
    assert not list(temporary.glob("rocshim-*"))
