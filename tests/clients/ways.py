"""Runs a program in the Debian root in three ways: without the shim, with its defaults, and with a forced spill."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support import paths, rig

PYTHON = paths.DEPS / "clients/bin/python"  # with CuPy, PyTorch and Triton
TIMEOUT = 3600  # only a guard against a hang
RESIDENT = 256  # small enough that every reduction spills, and yet there are accesses on both sides of the cut
WAYS = {"bare": None, "default": {}, "spilled": {"ROCSHIM_LDS_RESIDENT": RESIDENT}}
# Given as variables, this puts each of the simulator's records into the output, at the moment that its kernel ends.
INTERLEAVED = {"ROCSIM_STATS": "/dev/stdout"}
RECORD = re.compile(r'\{"kernel":.*\}\n')


def dispatches_in(text):
    """The simulator's records, less those of the runtimes' own kernels."""
    return [record for record in map(json.loads, RECORD.findall(text)) if not record["internal"]]


@dataclass
class Run:
    status: int
    output: str
    log: str  # standard error
    dispatches: list
    reports: list  # the shim's, one for each process

    def counter(self, name):
        return sum(report["counters"][name] for report in self.reports)

    def kernels_with(self, field):
        return {kernel["name"] for report in self.reports for kernel in report["kernels"] if kernel.get(field)}

    def __str__(self):
        return f"exit status {self.status}\n{RECORD.sub('', self.output)[-3000:]}\n{self.log[-3000:]}"


def run(way, target, *command, through=(paths.ROOT / "scripts/in-sid",), **variables):
    environment = rig.Gpu(target, rocm=7, shim=WAYS[way] is not None, SID_BIND=paths.BUILD).environment()
    with tempfile.TemporaryDirectory() as folder:
        inside = {
            "LD_PRELOAD": environment.pop("LD_PRELOAD"),
            "ROCSIM_STATS": f"{folder}/stats",
            "ROCSHIM_REPORT": f"{folder}/%p.json",
            "OMP_NUM_THREADS": 1,
            **(WAYS[way] or {}),
            **variables,
        }
        done = subprocess.run(
            [*through, *(f"{name}={value}" for name, value in inside.items()), *map(str, command)],
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT,
        )
        stats = Path(folder, "stats")
        dispatches = dispatches_in(stats.read_text() if stats.exists() else done.stdout)
        reports = [json.loads(file.read_text()) for file in Path(folder).glob("*.json")]
        return Run(done.returncode, done.stdout, done.stderr, dispatches, reports)


def compare(target, *command, results, bare=None, may_idle=False, **variables):
    """`results` takes a Run, checks it against the CPU, and returns what must not differ. Returns the three Runs.

    `bare` holds further variables for the run without the shim.
    """
    runs = {}
    for way in WAYS:
        each = runs[way] = run(way, target, *command, **variables, **(way == "bare" and bare or {}))
        assert each.status == 0, f"{way}: {each}"
        assert may_idle or any(record["instructions"] for record in each.dispatches), f"{way}: no kernel ran\n{each}"
        assert results(each) == results(runs["bare"]), way
        assert not each.kernels_with("refusal"), f"{way}: {each.log[-3000:]}"
    bare, default, spilled = runs.values()
    assert default.reports or not default.dispatches, "the shim was not there"
    assert not default.kernels_with("spilled_bytes"), f"a needless spill: {default.log[-3000:]}"
    larger = {record["kernel"] for record in bare.dispatches if record["group_segment_size"] > RESIDENT}
    larger &= {record["kernel"] for record in spilled.dispatches}  # random data may choose other kernels
    assert not larger - spilled.kernels_with("spilled_bytes"), f"the spill was not forced: {spilled.log[-3000:]}"
    return runs
