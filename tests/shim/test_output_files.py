"""No process's report or timeline is lost or broken, however it ends and whoever shares its path."""

import fcntl
import json
import os
import subprocess

import pytest

from tests.shim import mirror
from tests.support import compiler
from tests.support.rig import CHIP, TIMEOUT, Gpu


def leaving(launches, way, code=None):
    return compiler.host_program(mirror.HERE / "leaving.c"), code or mirror.code(), launches, way


def writing_to(folder, **settings):
    files = {"ROCSHIM_REPORT": folder / "report.json", "ROCSHIM_TIMELINE": folder / "timeline.json"}
    return Gpu(ROCSIM_EXECUTE=0, **{"ROCSHIM_LOG": "off", **files, **settings})


def spills(path):
    return json.loads(path.read_text())["counters"]["spilled_launches"]


def phases(text):
    return "".join(event["ph"] for event in json.loads(text)["traceEvents"] if event.get("cat") == "emulated")


@pytest.mark.parametrize("way", ["_exit", "quick_exit", "handler", "killed"])
def test_each_way_to_end_leaves_whole_files(way, tmp_path):
    writing_to(tmp_path).run(*leaving(5, way), check=way != "killed")
    assert sorted(os.listdir(tmp_path)) == ["report.json", "timeline.json"]
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["complete"], report["kernels"][0]["launches"]) == (way != "killed", 5)
    seen = phases((tmp_path / "timeline.json").read_text())
    assert len(seen) == 5 and (way == "killed" or seen == "XXXXX")


def test_processes_that_share_a_path_each_keep_their_files(tmp_path):
    gpu = writing_to(tmp_path)
    gpu.run(*leaving(1, "return"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(gpu.command(leaving(2, "wait")), env=gpu.environment(), **pipes) as holder:
        assert holder.stdout.readline()
        gpu.run(*leaving(3, "return"))
        holder.communicate(timeout=TIMEOUT)
    expected = {".1": 1, "": 2, ".2": 3}
    assert {mark: spills(tmp_path / f"report{mark}.json") for mark in expected} == expected
    assert {mark: len(phases((tmp_path / f"timeline{mark}.json").read_text())) for mark in expected} == expected
    assert len(os.listdir(tmp_path)) == 6


def test_a_path_is_held_on_a_containers_file_system_too(tmp_path):
    for name in ("lower", "upper", "work", "merged"):
        (tmp_path / name).mkdir()
    mount = 'mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged && cd merged && exec "$@"'
    inside = ["unshare", "-rm", "sh", "-c", mount, "sh"]
    if subprocess.run([*inside, "true"], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("no overlay can be mounted here")
    gpu = Gpu(ROCSIM_EXECUTE=0, ROCSHIM_REPORT="report.json")
    command, pipes = [*inside, *gpu.command(leaving(1, "wait"))], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=gpu.environment(), cwd=tmp_path, **pipes) as holder:
        assert holder.stdout.readline()
        with open(f"/proc/{holder.pid}/cwd/report.json") as report, pytest.raises(BlockingIOError):
            fcntl.flock(report, fcntl.LOCK_EX | fcntl.LOCK_NB)
        holder.communicate(timeout=TIMEOUT)


def test_a_writer_that_is_stuck_does_not_keep_a_handler_from_ending_the_process(tmp_path):
    writing_to(tmp_path, ROCSHIM_TIMELINE="stdout", TMPDIR=tmp_path).run(*leaving(1, "blocked"))
    assert json.loads((tmp_path / "report.json").read_text())["complete"]


def test_an_empty_file_is_written_in_place_and_a_stream_at_the_end(tmp_path):
    with (tmp_path / "report.json").open("w+") as held:
        output = writing_to(tmp_path, ROCSHIM_TIMELINE="stdout", TMPDIR=tmp_path).run(*leaving(2, "return")).value
        assert json.load(held)["counters"]["spilled_launches"] == 2
    assert phases(output.rstrip("0123456789\n")) == "XX"
    assert [path.name for path in tmp_path.iterdir() if path.is_file()] == ["report.json"]


def test_off_names_no_file(tmp_path):
    names = ["REPORT", "TIMELINE", "LOG_FILE", "DUMP"]
    settings = dict(zip([f"ROCSHIM_{name}" for name in names], ["off", "No", "'0'", "false"], strict=True))
    outcome = Gpu(ROCSIM_EXECUTE=0, ROCSIM_STATS="none", **settings).run(*leaving(1, "return"), cwd=tmp_path)
    assert "spilling" in outcome.log and not os.listdir(tmp_path)


LONG_NAME, MANY = "k" * 20000, 2000


def long_run(folder, launches, **settings):
    gpu = writing_to(folder, KERNEL=LONG_NAME, ROCSIM_STATS="", **settings)
    return gpu.run(*leaving(launches, "return", mirror.code(CHIP, "", f"-Dmirror={LONG_NAME}")))


def test_the_timeline_is_not_held_in_memory(tmp_path):
    with_it = int(long_run(tmp_path, MANY).value)
    without = int(long_run(tmp_path, MANY, ROCSHIM_TIMELINE="").value)
    assert phases((tmp_path / "timeline.json").read_text()) == "X" * MANY
    (tmp_path / "timeline.json").unlink()
    assert with_it - without < MANY * len(LONG_NAME) / 4


def test_a_timeline_that_outgrows_the_disk_ends_whole(tmp_path):
    outcome = long_run(tmp_path, 200, ROCSHIM_LOG="warn", ROOM=2 << 20)
    assert outcome.log.count("File too large; it ends here") == 1
    assert 50 < len(phases((tmp_path / "timeline.json").read_text())) < 200
