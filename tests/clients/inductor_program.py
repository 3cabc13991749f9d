"""Prints what Inductor's autotuner keeps of each list of configurations, and runs each kernel against the CPU.

Debian's PyTorch is built for the CPU, but has all of Inductor. Only `torch.cuda` is stood in for.
"""

import json
import sys
import types

import numpy as np
import torch
import triton
import triton.language as tl

from tests.support import hip

DEPTH = 2048


@triton.jit
def product(A, B, C, depth, ROWS: tl.constexpr, STEP: tl.constexpr):
    rows, step = tl.arange(0, ROWS), tl.arange(0, STEP)
    total = tl.zeros((ROWS, ROWS), tl.float32)
    for at in range(0, depth, STEP):
        left = tl.load(A + rows[:, None] * depth + at + step[None, :])
        total = tl.dot(left, tl.load(B + (at + step[:, None]) * ROWS + rows[None, :]), total)
    tl.store(C + rows[:, None] * ROWS + rows[None, :], total)


def start():
    hip.call("hipInit", 0)
    torch.version.hip = "7"
    stand_ins = {"current_device": 0, "set_device": None, "current_stream": types.SimpleNamespace(cuda_stream=0)}
    for name, answer in {**stand_ins, "is_available": True, "get_device_capability": (11, 0)}.items():
        setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    target = triton.runtime.driver.active.get_current_target()
    torch.cuda.is_available = lambda: False  # or importing Inductor asks for more
    from torch._inductor import autotune_process, config
    from torch._inductor.runtime import hints, triton_heuristics

    torch.cuda.is_available = lambda: True
    config.use_static_cuda_launcher = False
    interface = {name: lambda *_: 0 for name in ("current_device", "exchange_device", "maybe_exchange_device")}
    triton_heuristics.CachingAutotuner.get_device_interface = lambda _: types.SimpleNamespace(**interface)
    device = hints.DeviceProperties("hip", 0, 48, target.arch, 11, 65536, 2048, 1024, target.warp_size)

    def tuner(configurations):
        signature = {"A": "*fp16", "B": "*fp16", "C": "*fp32", "depth": "i32", "ROWS": "constexpr", "STEP": "constexpr"}
        aligned = {(index,): [["tt.divisibility", 16]] for index in range(4)}
        return triton_heuristics.CachingAutotuner(
            product,
            {"signature": signature, "constants": {}, "configs": [aligned], "device": device},
            [triton.Config({"ROWS": r, "STEP": s}, num_warps=8, num_stages=n) for r, s, n in configurations],
            save_cache_hook=None,
            mutated_arg_names=[],
            optimize_mem=False,
            heuristic_type=hints.HeuristicType.TEMPLATE,
            inductor_meta={"grid_type": "FixedGrid", "fixed_grid": [1, 1, 1]},
        )

    return tuner, autotune_process.BenchmarkRequest


def run(launcher):
    rows = launcher.config.kwargs["ROWS"]
    a, b = np.random.default_rng(0).integers(-3, 4, (2, rows * DEPTH)).astype(np.float16)
    buffers = [hip.Buffer(array) for array in (a, b, np.zeros((rows, rows), np.float32))]
    launcher(*(buffer.pointer.value for buffer in buffers), DEPTH, stream=0)
    expected = a.reshape(rows, DEPTH).astype(np.float32) @ b.reshape(DEPTH, rows)
    np.testing.assert_array_equal(buffers[2].read(), expected)


def main():
    make_tuner, request = start()

    class TakesNoTime(request):
        def make_run_fn(self, launcher, out):
            return lambda: run(launcher)

        def do_bench(self, function, *_):
            return function() or 0

    for configurations in json.loads(sys.argv[1]):
        tuner = make_tuner(configurations)
        try:
            tuner.precompile()
        except (RuntimeError, triton.OutOfResources) as error:
            if "out of resource: shared memory" not in str(error):
                raise
            tuner.launchers = []
        timer = TakesNoTime("product", [], [], [])
        kept = [(each.config.num_stages, each.shared, timer.benchmark(each, out=True)) for each in tuner.launchers]
        print(json.dumps(kept))


if __name__ == "__main__":
    main()
