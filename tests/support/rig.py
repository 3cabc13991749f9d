"""Runs test code under the real ROCm runtimes on the software GPU.

    gpu = Gpu("gfx942", rocm=7, ROCSHIM_LDS_RESIDENT="4096")
    outcome = gpu.call(hip.run, code_object, "kernel", grid, block, [x, y], lds=98304)
    outcome.value, outcome.log, outcome.stats

Starting HIP takes about a second, so equal `Gpu`s share a child process from test to test. Each call starts on
device 0 with no last error. Use `call_fresh` for a function that changes more for good, or measures the process.

Under TEST_ROCM, `rocm=` is the oldest version that will do, and `gpu.rocm` the one that it got.
"""

import atexit
import contextlib
import json
import os
import pickle
import re
import select
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support import paths, runtimes

ROCM_VERSIONS = runtimes.majors()
FAMILIES = ("gfx1100", "gfx1201", "gfx942", "gfx90a", "gfx950", "gfx1030")  # one target of each kind
TIMEOUT = 600
MAX_WORKERS = 6


def wave_size(target):
    return 64 if target.startswith("gfx9") else 32


def skip(reason):
    import pytest  # which a test's child process does without

    pytest.skip(reason)


class WorkerDied(Exception):
    """The child process ended or hung during a call. Its text holds the child's output."""


@dataclass
class Outcome:
    value: object  # what the function returned; for `Gpu.run`, the standard output
    log: str  # standard error
    stats: list  # the ROCSIM_STATS records
    status: int = 0

    def dispatches(self, kernel):
        return [record for record in self.stats if record["kernel"] == kernel]


def _log(text):
    """Without the line that a ROCr built with assertions, such as Debian's, prints when most programs exit."""
    return re.sub(r"Warning: Resource leak detected by SharedSignalPool, \d+ Signals leaked\.\n", "", text)


def _records(text):
    return [json.loads(line) for line in text.splitlines()]


class Gpu:
    """A configuration: simulated GPUs, a ROCm version, with or without the shim, and settings by their names."""

    def __init__(self, targets="gfx1100", rocm=None, shim=True, **settings):
        oldest = 7 if "gfx950" in targets else 6
        self.needs = max(rocm or oldest, oldest) if runtimes.chosen() else rocm or oldest
        self.runtime = runtimes.get(self.needs)
        self.targets, self.rocm, self.shim = targets, self.runtime.major, shim
        self.settings = {name: str(value) for name, value in settings.items()}

    def skip_unless_possible(self):
        if self.rocm < self.needs:
            skip(f"it needs ROCm {self.needs}")

    def environment(self):
        self.skip_unless_possible()
        hip_library = str(self.runtime.hip)
        preload = [*os.environ.get("TEST_PRELOAD", "").split(), *([paths.SHIM] if self.shim else []), paths.SIM]
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith(("ROCSHIM_", "ROCSIM_"))},
            **runtimes.started(self.runtime).environment(),
            "LD_PRELOAD": " ".join(map(str, preload)),
            "ROCSIM_GPUS": self.targets,
            "ROCSIM_THREADS": "2",  # on any host: placement and the order of waves follow from it
            "HIP_LIBRARY": hip_library,
            "TRITON_LIBHIP_PATH": hip_library,
            "TRITON_CACHE_DIR": str(paths.CACHE / "triton"),
            "PYTHONPATH": str(paths.ROOT),
            "TRITON_DEFAULT_FP_FUSION": "1",
            "OPENBLAS_NUM_THREADS": "1",
            **self.settings,
        }

    def command(self, arguments):
        """What starts a program on this runtime, in `environment()`."""
        runtime = runtimes.started(self.runtime)
        if runtimes.chosen() and Path(arguments[0]).is_relative_to(paths.SID):
            runtime = runtimes.OnDebiansRoot(runtime.folder, runtime.major)
        return [str(argument) for argument in (*runtime.prefix(), *arguments)]

    def run(self, *arguments, check=True, timeout=TIMEOUT, **popen):
        """Runs a program, given by its path."""
        with tempfile.NamedTemporaryFile("r") as stats:
            environment = {"ROCSIM_STATS": stats.name, **self.environment()}
            done = subprocess.run(
                self.command(arguments), env=environment, capture_output=True, text=True, timeout=timeout, **popen
            )
            assert not check or done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
            return Outcome(done.stdout, _log(done.stderr), _records(stats.read()), done.returncode)

    def call(self, function, *arguments, **keywords):
        """Runs a module-level function in a shared child. Its exception is raised here, with the log as `.log`."""
        self.skip_unless_possible()
        key = (self.targets, self.rocm, self.shim, tuple(sorted(self.settings.items())))
        worker = _workers.pop(key, None) or _Worker(self)
        try:
            outcome = worker.call(function, arguments, keywords)
        except BaseException:
            worker.close()
            raise
        _workers[key] = worker
        if len(_workers) > MAX_WORKERS:
            _workers.pop(next(iter(_workers))).close()
        return outcome

    def call_fresh(self, function, *arguments, **keywords):
        """Like `call`, in a child of its own, which has exited when this returns."""
        with contextlib.closing(_Worker(self)) as worker:
            outcome = worker.call(function, arguments, keywords)
            outcome.status = worker.finish()
            outcome.log += _log(worker.log.read())
            return outcome


class _Worker:
    def __init__(self, gpu):
        environment = gpu.environment()
        self.folder = tempfile.TemporaryDirectory()
        log, stats = (Path(self.folder.name, name) for name in ("log", "stats"))
        stats.touch()
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        with log.open("a") as output:
            self.process = subprocess.Popen(
                gpu.command([sys.executable, "-m", "tests.support.worker", their_requests, their_replies]),
                env={"ROCSIM_STATS": str(stats), **environment},
                stdout=output,
                stderr=output,
                pass_fds=(their_requests, their_replies),
            )
        os.close(their_requests)
        os.close(their_replies)
        self.requests, self.replies = open(requests, "wb"), open(replies, "rb")
        self.log, self.stats = log.open(errors="replace"), stats.open()

    def call(self, function, arguments, keywords):
        file = Path(sys.modules[function.__module__].__file__).resolve()
        module = ".".join(file.relative_to(paths.ROOT).with_suffix("").parts)
        with contextlib.suppress(BrokenPipeError):
            self.requests.write(pickle.dumps((module, function.__name__, arguments, keywords)))
            self.requests.flush()
        if not select.select([self.replies], [], [], TIMEOUT)[0]:
            self.process.kill()
            raise WorkerDied(f"no answer in {TIMEOUT} s\n{self.log.read()}")
        if not self.replies.peek(1):
            raise WorkerDied(f"exit status {self.process.wait()}\n{self.log.read()}")
        returned, value = pickle.load(self.replies)
        log = self.log.read()
        if not returned:
            value.log = log
            value.add_note(log)
            raise value
        return Outcome(value, log, _records(self.stats.read()))

    def finish(self):
        with contextlib.suppress(BrokenPipeError):
            self.requests.close()
        try:
            return self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()

    def close(self):
        self.finish()
        for file in (self.replies, self.log, self.stats):
            file.close()
        self.folder.cleanup()


_workers = {}  # least recently used first


@atexit.register
def _close_workers():
    while _workers:
        _workers.popitem()[1].close()
