"""Runs test code under the real ROCm runtimes, on the software GPU or on the machine's own.

    gpu = Gpu("gfx942", rocm=7, ROCSHIM_LDS_RESIDENT="4096")
    outcome = gpu.call(hip.run, code_object, "kernel", grid, block, [x, y], lds=98304)
    outcome.value, outcome.log, outcome.stats

Starting HIP takes about a second, so equal `Gpu`s share a child process from test to test. Each call starts on
device 0 with no last error. Use `call_fresh` for a function that changes more for good, or measures the process.

Under TEST_ROCM, `rocm=` is the oldest version that will do, and `gpu.rocm` the one that it got.
Under TEST_HARDWARE, a test is skipped at the moment that it asks for what the card cannot give: see docs/testing.md.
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

from tests.support import hardware, paths, runtimes

ROCM_VERSIONS = runtimes.majors()
CARD = hardware.card()
TIMEOUT = 600
MAX_WORKERS = 6


def any_chip(usual):
    """For a test that holds on every chip: the card's, or `usual` on the software GPU."""
    return CARD.chip if CARD else usual


def like(usual):
    """For a test that holds on a whole generation of RDNA: the card's chip if it is of `usual`'s, else `usual`."""
    return CARD.chip if CARD and usual.startswith("gfx1") and CARD.chip[:5] == usual[:5] else usual


CHIP = any_chip("gfx1100").replace("gfx950", "gfx1100")  # what `Gpu()` has: some chip with 64 KB of LDS
FAMILIES = tuple(map(like, ("gfx1100", "gfx1201", "gfx942", "gfx90a", "gfx950", "gfx1030")))  # one of each kind


def wave_size(target):
    return 64 if target.startswith("gfx9") else 32


skips = []  # the reasons, for conftest.py: one that is raised in a test's own thread never reaches pytest


def skip(reason):
    skips.append(reason)
    if "PYTEST_VERSION" not in os.environ:
        sys.exit(f"{sys.argv[0]} cannot run: {reason}")
    import pytest  # which a test's child process does without

    pytest.skip(reason)


class WorkerDied(Exception):
    """The child process ended or hung during a call. Its text holds the child's output."""


@dataclass
class Outcome:
    value: object  # what the function returned; for `Gpu.run`, the standard output
    log: str  # standard error
    records: list
    status: int = 0

    @property
    def stats(self):
        """The ROCSIM_STATS records. Ask last, so that a card gets as far as it can."""
        if CARD:
            skip("it needs the software GPU: its statistics")
        return self.records

    def dispatches(self, kernel):
        return [record for record in self.stats if record["kernel"] == kernel]


def _log(text):
    """Without the line that a ROCr built with assertions, such as Debian's, prints when most programs exit."""
    return re.sub(r"Warning: Resource leak detected by SharedSignalPool, \d+ Signals leaked\.\n", "", text)


def _records(text):
    return [json.loads(line) for line in text.splitlines()]


def _chips_built_for(value):
    """The chips that the code objects and programs among some arguments have code for."""
    if isinstance(value, list | tuple):
        return set().union(*map(_chips_built_for, value))
    if isinstance(value, Path) and value.parent == paths.CACHE:
        value = value.read_bytes()
    found = re.findall(rb"amdgcn-amd-amdhsa--(gfx[0-9a-f]+)", value) if isinstance(value, bytes) else ()
    return {chip.decode() for chip in found}


class Gpu:
    """A configuration: GPUs, a ROCm version, with or without the shim, and settings by their names."""

    uses = 0  # by all of them

    def __init__(self, targets=None, rocm=None, shim=True, **settings):
        self.names_chip, targets = targets is not None, CHIP if targets is None else targets
        oldest = 7 if "gfx950" in targets else 6
        self.needs = max(rocm or oldest, oldest) if runtimes.chosen() else rocm or oldest
        self.runtime = runtimes.get(self.needs)
        self.targets, self.rocm, self.shim = targets, self.runtime.major, shim
        self.settings = {name: str(value) for name, value in settings.items()}

    def skip_unless_possible(self, *arguments):
        if self.rocm < self.needs:
            skip(f"it needs ROCm {self.needs}")
        if CARD and (obstacle := CARD.obstacle(self.targets, self.rocm, self.settings)):
            skip(obstacle)
        if CARD and not self.names_chip and CARD.chip not in (chips := _chips_built_for(arguments) or {CARD.chip}):
            skip(f"its kernels are built for {' and '.join(sorted(chips))}, and the card is {CARD.chip}")
        Gpu.uses += 1

    def _machine(self):
        """The preloads and the variables that give a process this configuration's GPUs."""
        variables = {name: value for name, value in os.environ.items() if name not in hardware.SELECTIONS}
        if CARD:
            return CARD.preloads(self.targets), variables
        variables = {name: value for name, value in variables.items() if not name.startswith("ROCSIM_")}
        # Two threads on any host: placement and the order of waves follow from their number.
        return [paths.SIM], variables | {"ROCSIM_GPUS": self.targets, "ROCSIM_THREADS": "2"}

    def environment(self):
        self.skip_unless_possible()
        hip_library = str(self.runtime.hip)
        plain_name = self.runtime.hip.with_name("libamdhip64.so")  # Triton 3.6 takes no other
        below, variables = self._machine()
        preload = [*os.environ.get("TEST_PRELOAD", "").split(), *([paths.SHIM] if self.shim else []), *below]
        return {
            **{name: value for name, value in variables.items() if not name.startswith("ROCSHIM_")},
            **runtimes.started(self.runtime).environment(),
            "LD_PRELOAD": " ".join(map(str, preload)),
            "HIP_LIBRARY": hip_library,
            "TRITON_LIBHIP_PATH": str(plain_name if plain_name.exists() else hip_library),
            "TRITON_CACHE_DIR": str(paths.CACHE / "triton"),
            "PYTHONPATH": paths.python_path(),
            "TRITON_DEFAULT_FP_FUSION": "1",
            "OPENBLAS_NUM_THREADS": "1",
            **self.settings,
        }

    def command(self, arguments):
        """What starts a program on this runtime, in `environment()`."""
        if CARD and any(str(argument).partition("=")[0] == "--sim" for argument in arguments):
            skip("it needs the software GPU: --sim")
        runtime = runtimes.started(self.runtime)
        if runtimes.chosen() and Path(arguments[0]).is_relative_to(paths.SID):
            runtime = runtimes.OnDebiansRoot(runtime.folder, runtime.major)
        return [str(argument) for argument in (*runtime.prefix(), *arguments)]

    def run(self, *arguments, check=True, timeout=TIMEOUT, **popen):
        """Runs a program, given by its path."""
        self.skip_unless_possible(*arguments)
        with tempfile.NamedTemporaryFile("r") as stats:
            environment = {"ROCSIM_STATS": stats.name, **self.environment()}
            done = subprocess.run(
                self.command(arguments), env=environment, capture_output=True, text=True, timeout=timeout, **popen
            )
            assert not check or done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
            return Outcome(done.stdout, _log(done.stderr), _records(stats.read()), done.returncode)

    def call(self, function, *arguments, **keywords):
        """Runs a module-level function in a shared child. Its exception is raised here, with the log as `.log`."""
        self.skip_unless_possible(*arguments)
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
        self.skip_unless_possible(*arguments)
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
