"""Attention in tiles, by the method of FlashAttention-2, for Pallas's Triton back end.

A workgroup owns one tile of a result and loops over all that adds to it, so there are no atomics and results repeat
exactly. The gradients compute each tile of scores again. A head that is deeper than a tile is taken in slices.
"""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

from .operands import MASKED, Arrays, is_visible

# With one stage, the largest tiles keep each kernel within 64 KB of LDS. Triton's products need 16 on each side.
SMALLEST_SIDE, MOST_DEPTH = 16, 128
MOST_TOKENS = {2: 64, 4: 32}  # by the bytes of an element
COMPILER = {"compiler_params": triton.CompilerParams(num_warps=4, num_stages=1)}
if "backend" in inspect.signature(pl.pallas_call).parameters:
    COMPILER["backend"] = "triton"

MOST_ALONG_AXIS = 2**24 - 1  # workgroups of 256: an axis of a grid has fewer than 2^32 work-items
ZERO = np.int32(0)


def _side(size: int, most: int) -> int:
    return min(max(1 << (size - 1).bit_length(), SMALLEST_SIDE), most)


def _divide(number: Any, divisor: int) -> Any:
    return lax.div(number, np.int32(divisor))


def _digits(number: Any, sizes: Sequence[int]) -> list[Any]:
    """The index of element `number` in an array of these sizes."""
    digits = []
    for size in reversed(sizes):
        digits.append(lax.rem(number, np.int32(size)))
        number = _divide(number, size)
    return digits[::-1]


def _product(left: Any, right: Any, axes: tuple[int, int]) -> Any:
    """Summed over one axis of each, in fp32. The left one is first rounded to the type of the right."""
    contraction = (((axes[0],), (axes[1],)), ((), ()))
    return lax.dot_general(left.astype(right.dtype), right, contraction, lax.Precision.HIGHEST, jnp.float32)


def _window(ref: Any, index: Sequence[Any], starts: Sequence[Any], shape: Sequence[int], ends: Sequence[Any]) -> Any:
    """A tile of one matrix of a stack, and which of its elements come before `ends`."""
    spans = [pl.ds(jnp.asarray(start, jnp.int32), size) for start, size in zip(starts, shape, strict=True)]
    inside = [lax.broadcasted_iota(jnp.int32, shape, axis) + starts[axis] < ends[axis] for axis in (0, 1)]
    return ref.at[(*index, *spans)], inside[0] & inside[1]


def _store(ref: Any, index: Sequence[Any], starts: Sequence[Any], tile: Any) -> None:
    window, inside = _window(ref, index, starts, tile.shape, ref.shape[-2:])
    triton.store(window, tile.astype(ref.dtype), mask=inside)


class Tiling:
    """A tile of scores has `rows` queries and `columns` keys. A tile of a head has `width` of its depth."""

    def __init__(self, arrays: Arrays, scale: float) -> None:
        *self.stack, self.queries, self.depth = arrays["query"].shape
        self.keys, self.scale = arrays["key"].shape[-2], np.float32(scale)
        most = MOST_TOKENS[arrays["query"].dtype.itemsize]
        self.rows, self.columns = _side(self.queries, most), _side(self.keys, most)
        self.width = _side(self.depth, MOST_DEPTH)
        self.row_tiles, self.column_tiles = -(-self.queries // self.rows), -(-self.keys // self.columns)
        self.slices = -(-self.depth // self.width)


class Head:
    """One place in the stack, inside a kernel. `row`, `column` and `offset` are a tile's first query, key and depth."""

    def __init__(self, tiling: Tiling, refs: Arrays, place: Sequence[Any]) -> None:
        self.tiling, self.refs, self.place = tiling, refs, place
        self.limits = [refs["limits"][(*self._index("limits"), ZERO, np.int32(each))] for each in range(4)]
        self.queries, self.keys, self.behind, self.ahead = self.limits

    def _index(self, name: str) -> list[Any]:
        axes = zip(self.place, self.tiling.stack, self.refs[name].shape[:-2], strict=True)
        return [_divide(index, whole // size) for index, whole, size in axes]

    def _load(self, name: str, starts: Sequence[Any], shape: Sequence[int], ends: Sequence[Any]) -> Any:
        window, inside = _window(self.refs[name], self._index(name), starts, shape, ends)
        return triton.load(window, mask=inside, other=jnp.zeros(shape, window.dtype))

    def of_queries(self, name: str, row: Any, offset: Any) -> Any:
        return self._load(name, (row, offset), (self.tiling.rows, self.tiling.width), (self.queries, self.tiling.depth))

    def of_keys(self, name: str, column: Any, offset: Any) -> Any:
        shape = (self.tiling.columns, self.tiling.width)
        return self._load(name, (column, offset), shape, (self.keys, self.tiling.depth))

    def _statistic(self, name: str, row: Any) -> Any:
        return self._load(name, (row, ZERO), (self.tiling.rows, 1), (self.queries, 1))

    def _of_scores(self, name: str, row: Any, column: Any) -> Any:
        tiling, (rows, columns) = self.tiling, self.refs[name].shape[-2:]
        starts = (row if rows > 1 else ZERO, column if columns > 1 else ZERO)
        shape = (tiling.rows if rows > 1 else 1, tiling.columns if columns > 1 else 1)
        return self._load(name, starts, shape, (rows, columns))

    def _over_depth(self, of_queries: str, row: Any, of_keys: str, column: Any) -> Any:
        def product(offset: Any) -> Any:
            return _product(self.of_queries(of_queries, row, offset), self.of_keys(of_keys, column, offset), (1, 1))

        tiling = self.tiling
        if tiling.slices == 1:
            return product(ZERO)
        zeros = jnp.zeros((tiling.rows, tiling.columns), jnp.float32)
        return _loop(tiling.slices, lambda index, so_far: so_far + product(index * tiling.width), zeros)

    def scores(self, row: Any, column: Any) -> tuple[Any, Any]:
        """They are -inf for a key that the query does not see. Also returns which of them depend on the operands."""
        scores = self._over_depth("query", row, "key", column) * self.tiling.scale
        queries, keys = (lax.broadcasted_iota(jnp.int32, scores.shape, axis) for axis in (0, 1))
        live = visible = is_visible(row + queries, column + keys, self.limits)
        if "bias" in self.refs:
            scores += self._of_scores("bias", row, column).astype(jnp.float32)
        if "mask" in self.refs:
            mask = jnp.broadcast_to(self._of_scores("mask", row, column).astype(bool), scores.shape)
            scores, live = jnp.where(mask, scores, MASKED), visible & mask
        return jnp.where(visible, scores, np.float32(-np.inf)), live

    def weights_and_d_scores(self, row: Any, column: Any) -> tuple[Any, Any]:
        """`peak` and `total` are kept apart, since a peak such as -1e9 would swallow the logarithm of the total."""
        scores, live = self.scores(row, column)
        weights = jnp.exp(scores - self._statistic("peak", row)) * _inverse(self._statistic("total", row))
        d_weights = self._over_depth("d_output", row, "value", column)
        return weights, jnp.where(live, weights * (d_weights - self._statistic("delta", row)), np.float32(0))

    def over_columns(self, row: Any, step: Callable[[Any, Any], Any], state: Any) -> Any:
        """Steps through the tiles in which these queries see a key."""
        end = jnp.where(row < self.queries, jnp.minimum(row + self.tiling.rows + self.ahead, self.keys), ZERO)
        return _over_tiles(row - self.behind, end, self.tiling.columns, step, state)

    def over_rows(self, column: Any, step: Callable[[Any, Any], Any], state: Any) -> Any:
        """Steps through the tiles in which a query sees one of these keys."""
        end = jnp.where(column < self.keys, jnp.minimum(column + self.tiling.columns + self.behind, self.queries), ZERO)
        return _over_tiles(column - self.ahead, end, self.tiling.rows, step, state)


def _inverse(total: Any) -> Any:
    return 1 / jnp.where(total == 0, np.float32(1), total)


def _loop(count: Any, step: Callable[[Any, Any], Any], state: Any) -> Any:
    return lax.fori_loop(ZERO, jnp.asarray(count, jnp.int32), step, state)


def _over_tiles(start: Any, end: Any, side: int, step: Callable[[Any, Any], Any], state: Any) -> Any:
    first, last = _divide(jnp.maximum(start, 0), side), _divide(end + (side - 1), side)
    return _loop(last - first, lambda index, state: step((first + index) * side, state), state)


def _over_sharers(
    own: Sequence[Any], sizes: Sequence[int], wholes: Sequence[int], step: Callable[[Any, Any], Any], state: Any
) -> Any:
    """Steps through the indices in `wholes` that share the index `own` in `sizes`."""
    factors = [whole // size for whole, size in zip(wholes, sizes, strict=True)]

    def visit(number: Any, state: Any) -> Any:
        axes = zip(own, factors, _digits(number, factors), strict=True)
        return step([index * factor + digit for index, factor, digit in axes], state)

    return _loop(math.prod(factors), visit, state)


def _launch(kernel: Callable[..., None], grid: Sequence[int], arrays: Arrays, results: Arrays) -> list[Any]:
    """Calls `kernel(refs, *index)` for each index in the grid. `results` has the shapes and types of what it stores."""
    count = math.prod(grid)
    layers = -(-count // MOST_ALONG_AXIS)

    def entry(*refs: Any) -> None:
        number = pl.program_id(0) * layers + pl.program_id(1)
        with_names = dict(zip([*arrays, *results], refs, strict=True))
        pl.when(number < count)(lambda: kernel(with_names, *_digits(number, grid)))

    # Pallas has signed 32-bit offsets for an array of up to 4 GiB, which do not reach all of one with 1-byte elements.
    if "mask" in arrays and 2**31 < arrays["mask"].size <= 2**32:
        arrays = arrays | {"mask": arrays["mask"].astype(jnp.int16)}
    shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in results.values()]
    name = f"rocshim_attention_{next(iter(results))}"
    call = pl.pallas_call(entry, shapes, grid=(-(-count // layers), layers), name=name, **COMPILER)
    return list(call(*arrays.values()))


def forward(arrays: Arrays, scale: float) -> list[Any]:
    tiling = Tiling(arrays, scale)

    def kernel(refs: Arrays, *index: Any) -> None:
        head, row, offset = Head(tiling, refs, index[:-2]), index[-2] * tiling.rows, index[-1] * tiling.width

        def finite(peak: Any) -> Any:
            return jnp.where(peak == -np.inf, np.float32(0), peak)

        def step(column: Any, state: Any) -> Any:
            output, old_peak, total = state
            scores, _ = head.scores(row, column)
            peak = jnp.maximum(old_peak, scores.max(1))
            weights, fading = jnp.exp(scores - finite(peak)[:, None]), jnp.exp(old_peak - finite(peak))
            output = output * fading[:, None] + _product(weights, head.of_keys("value", column, offset), (1, 0))
            return output, peak, total * fading + weights.sum(1)

        zeros = functools.partial(jnp.zeros, dtype=jnp.float32)
        start = zeros((tiling.rows, tiling.width)), zeros(tiling.rows) - np.inf, zeros(tiling.rows)
        output, peak, total = head.over_columns(row, step, start)
        _store(refs["output"], head.place, (row, offset), output * _inverse(total)[:, None])
        # Past the first slice, the offset is beyond their one column.
        _store(refs["peak"], head.place, (row, offset), finite(peak)[:, None])
        _store(refs["total"], head.place, (row, offset), total[:, None])

    statistic = jax.ShapeDtypeStruct((*tiling.stack, tiling.queries, 1), jnp.float32)
    results = {"output": arrays["query"], "peak": statistic, "total": statistic}
    return _launch(kernel, (*tiling.stack, tiling.row_tiles, tiling.slices), arrays, results)


def query_gradient(arrays: Arrays, scale: float) -> list[Any]:
    tiling = Tiling(arrays, scale)

    def kernel(refs: Arrays, *index: Any) -> None:
        head, row, offset = Head(tiling, refs, index[:-2]), index[-2] * tiling.rows, index[-1] * tiling.width

        def step(column: Any, d_query: Any) -> Any:
            _, d_scores = head.weights_and_d_scores(row, column)
            return d_query + _product(d_scores, head.of_keys("key", column, offset), (1, 0))

        d_query = head.over_columns(row, step, jnp.zeros((tiling.rows, tiling.width), jnp.float32))
        _store(refs["d_query"], head.place, (row, offset), d_query * tiling.scale)

    return _launch(kernel, (*tiling.stack, tiling.row_tiles, tiling.slices), arrays, {"d_query": arrays["query"]})


def key_and_value_gradients(arrays: Arrays, scale: float) -> list[Any]:
    tiling, stack = Tiling(arrays, scale), arrays["key"].shape[:-2]

    def kernel(refs: Arrays, *index: Any) -> None:
        own, column, offset = index[:-2], index[-2] * tiling.columns, index[-1] * tiling.width

        def add_head(place: Sequence[Any], sums: Any) -> Any:
            head = Head(tiling, refs, place)

            def step(row: Any, sums: Any) -> Any:
                weights, d_scores = head.weights_and_d_scores(row, column)
                return (
                    sums[0] + _product(d_scores, head.of_queries("query", row, offset), (0, 0)),
                    sums[1] + _product(weights, head.of_queries("d_output", row, offset), (0, 0)),
                )

            return head.over_rows(column, step, sums)

        zeros = jnp.zeros((tiling.columns, tiling.width), jnp.float32)
        d_key, d_value = _over_sharers(own, stack, tiling.stack, add_head, (zeros, zeros))
        _store(refs["d_key"], own, (column, offset), d_key * tiling.scale)
        _store(refs["d_value"], own, (column, offset), d_value)

    results = {"d_key": arrays["key"], "d_value": arrays["value"]}
    return _launch(kernel, (*stack, tiling.column_tiles, tiling.slices), arrays, results)


def bias_gradient(arrays: Arrays, scale: float) -> list[Any]:
    tiling, (*stack, rows, columns) = Tiling(arrays, scale), arrays["bias"].shape
    grid = (*stack, tiling.row_tiles if rows > 1 else 1, tiling.column_tiles if columns > 1 else 1)

    def kernel(refs: Arrays, *own: Any) -> None:
        def add_tile(index: Sequence[Any], d_bias: Any) -> Any:
            head = Head(tiling, refs, index[:-2])
            return d_bias + head.weights_and_d_scores(index[-2] * tiling.rows, index[-1] * tiling.columns)[1]

        tiles = (*tiling.stack, tiling.row_tiles, tiling.column_tiles)
        d_bias = _over_sharers(own, grid, tiles, add_tile, jnp.zeros((tiling.rows, tiling.columns), jnp.float32))
        for axis, size in enumerate((rows, columns)):
            if size == 1:
                d_bias = d_bias.sum(axis, keepdims=True)
        _store(refs["d_bias"], own[:-2], (own[-2] * tiling.rows, own[-1] * tiling.columns), d_bias)

    return _launch(kernel, grid, arrays, {"d_bias": arrays["bias"]})
