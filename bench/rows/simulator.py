"""The software GPU's speed. Each time is the best of many launches, after one that decodes the kernel.

A shared machine's speed drifts for seconds on end, so the runs that are compared take turns for several rounds.

One-thread figures are the CPU time of the simulator's threads. The two-core figure is wall time, so it needs two idle
cores. Corpus kernels get a third grid dimension, which they ignore, so that a launch repeats the same work.
"""

import ctypes
import os
import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.row import Row
from tests.corpus import problems
from tests.corpus.cases import CASES, Compiled
from tests.support import compiler, hip
from tests.support.rig import Gpu

HERE = Path(__file__).parent
TARGETS = ("gfx1100", "gfx942")
CORPUS = {"attention": "fwd_fp16_64x64_d128_w8s3", "matmul": "mm_fp16_128x128x64_w4s4_ieee", "sort": "sort_fp32_4096"}
LOOP_GOALS = {"ALU": 50e6, "LDS": 25e6}
ROUNDS, LAUNCHES, REPEATS, BLOCKING_SYNC = 7, 8, 16, 4


@dataclass(frozen=True)
class Timing:
    cpu: float
    wall: float
    instructions: int
    results: list[Any]

    @property
    def rate(self) -> float:
        return self.instructions / self.cpu


def time_launches(
    image: Path, name: str, grid: tuple[int, ...], block: int, arguments: list[Any], lds: int
) -> tuple[float, float, list[Any]]:
    hip.status("hipSetDeviceFlags", BLOCKING_SYNC)
    function = hip.Module(image).function(name)
    on_device = [hip.Buffer(argument) if isinstance(argument, np.ndarray) else argument for argument in arguments]
    clocks = []
    for _ in range(1 + LAUNCHES):
        hip.launch(function, grid, block, on_device, lds)
        hip.synchronize()
        clocks.append((time.process_time() - time.thread_time(), time.perf_counter()))
    cpu, wall = np.diff(clocks, axis=0).min(axis=0)
    return cpu, wall, [argument.read() if isinstance(argument, hip.Buffer) else argument for argument in on_device]


def simulate(target: str, launch: tuple[Any, ...], strict: bool = False, threads: int = 1) -> Timing:
    settings = {"ROCSIM_STRICT": int(strict), "ROCSIM_THREADS": threads, "ROCSIM_LDS": "256K", "ROCSHIM_LDS": "256K"}
    outcome = Gpu(target, **settings).call(time_launches, *launch)
    cpu, wall, results = outcome.value
    return Timing(cpu, wall, outcome.dispatches(launch[1])[-1]["instructions"], results)


def best_runs(target: str, launch: tuple[Any, ...]) -> tuple[Timing, Timing, Timing]:
    """Plain, in strict mode, and on two threads."""
    rounds = [
        (simulate(target, launch), simulate(target, launch, strict=True), simulate(target, launch, threads=2))
        for _ in range(ROUNDS)
    ]
    plain, strict, two = (min(runs, key=lambda run: run.wall) for runs in zip(*rounds, strict=True))
    return plain, strict, two


def loop_launch(target: str, kind: str) -> tuple[Any, ...]:
    image = compiler.kernel(HERE / "simulator_loops.hip", target)
    return image, f"{kind.lower()}_loop", (32,), 256, [np.zeros(32 * 256, np.float32), 500], 0


def corpus_launch(compiled: Compiled) -> tuple[Any, ...]:
    image, name, grid, *rest = compiled.launch()
    return image, name, (grid[0], 1, REPEATS), *rest


def scalar_time(compiled: Compiled) -> float:
    flags = ("-x", "c", "-O2", "-fno-vectorize", "-fno-slp-vectorize", "-shared", "-fPIC")
    library = ctypes.CDLL(compiler.clang(HERE / "simulator_baselines.c", flags, ".so", ("-lm",)))
    _, arguments, expected = compiled.problem
    arrays = [problems.value(array).astype(np.float32) for array in arguments[: min(expected) + 1]]
    sizes = (*arrays[-1].shape, arrays[0].shape[1]) if compiled.case.kernel == "matmul" else arrays[-1].shape
    times = []
    for _ in range(LAUNCHES):
        start = time.thread_time()
        getattr(library, compiled.case.kernel)(*(ctypes.c_void_p(array.ctypes.data) for array in arrays), *sizes)
        times.append(time.thread_time() - start)
    np.testing.assert_allclose(arrays[-1], expected[min(expected)], atol=1e-3)
    return REPEATS * min(times)


def millions(rate: float) -> str:
    return f"{rate / 1e6:.0f} million wave-instructions/s"


def spread(ratios: list[float]) -> str:
    return f"x{statistics.geometric_mean(ratios):.2f} geometric mean, x{min(ratios):.2f} to x{max(ratios):.2f}"


def measure() -> Iterable[Row]:
    speedups, strict_costs = [], []
    for target in TARGETS:
        compiled = {name: CASES[case].compile(target) for name, case in CORPUS.items()}
        launches = {f"{kind} loop": loop_launch(target, kind) for kind in LOOP_GOALS}
        launches |= {name: corpus_launch(kernel) for name, kernel in compiled.items()}
        runs = {name: best_runs(target, launch) for name, launch in launches.items()}
        plain = {name: each[0] for name, each in runs.items()}
        for kind, goal in LOOP_GOALS.items():
            rate = plain[f"{kind} loop"].rate
            yield Row(
                f"Simulator, {kind} loop, {target}", "", f"{goal / 1e6:.0f} million", millions(rate), rate >= goal
            )
        for name, kernel in compiled.items():
            if not kernel.error(plain[name].results) <= kernel.case.tolerance:
                raise RuntimeError(f"{name} on {target} gave a wrong result")
            figure = f"time x{plain[name].cpu / scalar_time(kernel):.2f}; {millions(plain[name].rate)}"
            yield Row(f"Simulator, {name}, {target}", "scalar C at -O2", "report", figure, None)
        for one, strict, two in runs.values():
            strict_costs.append(strict.cpu / one.cpu)
            speedups.append(one.wall / two.wall)
    if len(os.sched_getaffinity(0)) > 1:
        met = statistics.geometric_mean(speedups) >= 1.8
        yield Row("Simulator, the same on two cores", "one thread", "x1.8 faster", spread(speedups), met)
    yield Row(
        "Simulator, the same in strict mode", "strict off", "time x3", spread(strict_costs), max(strict_costs) <= 3
    )
