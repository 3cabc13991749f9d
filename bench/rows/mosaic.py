"""The Mosaic GPU back end, under JAX 0.9.1.

Compile time is the CPU time from Mosaic's finished module to the code object. The products are of 256 x 1024 by
1024 x 256 halves, in tiles of 128 x 128 x 64 with two stages; Triton's is the corpus's matmul with four warps. Their
wave-instructions are counted by the software GPU on one thread, with any spill and all spinning.
"""

import json
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from bench.row import Row
from tests.corpus.cases import Case
from tests.emu.spill.configurations import native
from tests.support import hip, paths

JAX, SIDE, DEPTH, STAGES = "0.9.1", 256, 1024, 2


def run_program(target: str, *arguments: object, **settings: str) -> tuple[float, dict[str, int]]:
    """What bench/mosaic_program.py prints, and the counts of its last Mosaic kernel."""
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder, "stats")
        settings |= {"ROCSIM_GPUS": target, "ROCSHIM_GPUS": "off", "ROCSIM_THREADS": "1", "ROCSIM_STATS": str(stats)}
        variables = [f"{name}={value}" for name, value in settings.items()]
        program = [paths.ROOT / "scripts/with-jax", JAX, *variables, paths.ROOT / "bench/mosaic_program.py", *arguments]
        printed = subprocess.run(list(map(str, program)), capture_output=True, text=True)
        if printed.returncode:
            raise RuntimeError(printed.stderr)
        dispatches = map(json.loads, stats.read_text().splitlines())
        return float(printed.stdout), [each for each in dispatches if each["kernel"].startswith("mosaic_")][-1]


def triton_instructions(target: str) -> int:
    compiled = Case("matmul", "fp16", 4, STAGES, {"BM": 128, "BN": 128, "BK": 64, "PREC": "ieee"}, ()).compile(target)
    random = np.random.default_rng(0)
    a, b = (random.integers(-2, 3, shape).astype(np.float16) for shape in ((SIDE, DEPTH), (DEPTH, SIDE)))
    arguments = [a, b, np.zeros((SIDE, SIDE), np.float16), np.int32(SIDE), np.int32(DEPTH), None, None]
    launch = compiled.image, "matmul", (SIDE // 128,) * 2, compiled.threads, arguments, compiled.lds
    outcome = native(target).gpu().call(hip.run, *launch)
    np.testing.assert_array_equal(outcome.value[2], a.astype(np.float32) @ b)
    return int(outcome.dispatches("matmul")[0]["instructions"])


def measure() -> Iterable[Row]:
    seconds, _ = run_program("gfx942", "compile")
    yield Row("Compiling a small Mosaic kernel", "", "0.2 s", f"{seconds:.2f} s", seconds <= 0.2)
    for target in ("gfx942", "gfx1201"):
        ours, theirs = (
            run_program(target, "matmul", SIDE, DEPTH, STAGES)[1]["instructions"],
            triton_instructions(target),
        )
        what = f"Wave-instructions of a Mosaic matmul, {target}"
        yield Row(what, "Triton's", "x2", f"x{ours / theirs:.2f} of {theirs}", ours <= 2 * theirs)
