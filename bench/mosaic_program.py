"""The Mosaic kernels of bench/rows/mosaic.py. It runs in the JAX rig, checks each result, and prints one number.

usage: mosaic_program.py compile | matmul SIDE DEPTH STAGES
"""

import statistics
import sys
import time
from typing import Any

import jax
import numpy as np
from jax.experimental import pallas
from jax.experimental.pallas import mosaic_gpu as plgpu
from rocshim_companion.mosaic import compiler

TILE, TILE_DEPTH, COMPILES = 128, 64, 11


def compile_seconds() -> float:
    """The median for a kernel that copies a row in, adds to it and copies it out. Each adds another number."""
    times, compile_kernel = [], compiler.compile_kernel

    def timed(*arguments: Any) -> Any:
        start = time.process_time()
        kernel = compile_kernel(*arguments)
        times.append(time.process_time() - start)
        return kernel

    compiler.compile_kernel = timed  # type: ignore[assignment]
    x = np.arange(256, dtype=np.int32)
    for number in np.random.default_rng().integers(1 << 30, size=COMPILES).tolist():  # comgr has a cache

        def add(x: Any, result: Any, number: int = number) -> None:
            result[...] = x[...] + number

        np.testing.assert_array_equal(pallas.pallas_call(add, jax.ShapeDtypeStruct(x.shape, x.dtype))(x), x + number)
    return statistics.median(times)


def matmul(side: int, depth: int, stages: int) -> int:
    """Gives the number of steps in all its pipelines."""
    transforms = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)

    def pipelined(a: Any, b: Any, result: Any) -> None:
        row, column = jax.lax.axis_index("row"), jax.lax.axis_index("column")
        tiles = [
            plgpu.BlockSpec((TILE, TILE_DEPTH), lambda step: (row, step), transforms=transforms),
            plgpu.BlockSpec((TILE_DEPTH, TILE), lambda step: (step, column), transforms=transforms),
        ]

        def accumulate(total: Any) -> Any:
            def step(_: Any, a: Any, b: Any) -> None:
                plgpu.wgmma(total, a, b)
                plgpu.wgmma_wait(0)

            plgpu.emit_pipeline(step, grid=(depth // TILE_DEPTH,), in_specs=tiles, max_concurrent_steps=stages)(a, b)
            return total[...]

        product = pallas.run_scoped(accumulate, plgpu.ACC((TILE, TILE), np.float32))
        result[pallas.ds(row * TILE, TILE), pallas.ds(column * TILE, TILE)] = product.astype(np.float16)

    random, blocks = np.random.default_rng(0), side // TILE
    a, b = random.integers(-2, 3, (side, depth)), random.integers(-2, 3, (depth, side))
    shape = jax.ShapeDtypeStruct((side, side), np.float16)
    kernel = plgpu.kernel(pipelined, shape, grid=(blocks, blocks), grid_names=("row", "column"))
    np.testing.assert_array_equal(kernel(a.astype(np.float16), b.astype(np.float16)), a @ b)
    return blocks * blocks * depth // TILE_DEPTH


if __name__ == "__main__":
    print(compile_seconds() if sys.argv[1] == "compile" else matmul(*map(int, sys.argv[2:])))
