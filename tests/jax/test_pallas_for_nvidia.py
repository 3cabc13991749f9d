"""Pallas's Triton kernels that were written for NVIDIA: inline PTX and 32 warps."""

import jax
import numpy as np
import pytest
from jax.experimental import pallas
from jax.experimental.pallas import triton

from tests.python import ptx_cases


def call(kernel, inputs, shapes, **parameters):
    options = {"compiler_params": triton.CompilerParams(**parameters)}
    return [np.asarray(each) for each in pallas.pallas_call(kernel, shapes, **options)(*inputs)]


def assembly(text, constraints, inputs, dtypes, pack=1):
    shapes = [jax.ShapeDtypeStruct(inputs[0].shape, dtype) for dtype in dtypes]

    def kernel(*references):
        values = [each[...] for each in references[: len(inputs)]]
        options = {"args": values, "constraints": constraints, "pack": pack, "result_shape_dtypes": shapes}
        for result, value in zip(
            references[len(inputs) :], triton.elementwise_inline_asm(text, **options), strict=True
        ):
            result[...] = value

    return call(kernel, inputs, shapes)


def test_the_table(rng):
    shape = jax.ShapeDtypeStruct((ptx_cases.SIZE,), np.uint32)

    def run(texts, words):
        def kernel(a, b, c, *results):
            options = {"constraints": "=r,r,r,r", "pack": 1, "result_shape_dtypes": [shape]}
            for text, result in zip(texts, results, strict=True):
                [result[...]] = triton.elementwise_inline_asm(text, args=[a[...], b[...], c[...]], **options)

        return call(kernel, words, [shape] * len(texts))

    ptx_cases.check_table(run, rng)


def test_neighbours_are_packed(rng):
    ptx_cases.check_packed(lambda *inputs: assembly(*ptx_cases.PACKED, inputs, ["float16", "int32"], 4), rng)


@pytest.mark.parametrize(("name", "dtype", "shape"), [("f16x2", "float16", (256,)), ("bf16x2", "bfloat16", ())])
def test_two_halves_in_a_register(name, dtype, shape, rng):
    x = rng.uniform(0.2, 2, shape).astype(dtype)
    [y] = assembly(f"tanh.approx.{name} $0, $1;", "=r,r", [x], [dtype], 2)
    np.testing.assert_allclose(y.astype(float), np.tanh(x.astype(float)), atol=2e-3)


def test_amd_assembly_is_left_alone_and_unknown_ptx_raises_with_its_line(rng):
    x = rng.standard_normal(64, np.float32)
    with pytest.raises(Exception, match=r"PTX instruction activemask\.b32 .*test_pallas_for_nvidia\.py:\d+"):
        assembly("activemask.b32 $0;", "=r,r", [x], [x.dtype])
    np.testing.assert_array_equal(assembly("v_mul_f32 $0, 2.0, $1", "=v,v", [x], [x.dtype])[0], 2 * x)


def test_an_empty_statement_hands_on_each_lanes_value(rng):
    x = rng.integers(1000, size=64, dtype=np.int32)
    np.testing.assert_array_equal(assembly("", "=r,0", [x], [x.dtype])[0], x)


def test_32_warps(rng):
    x = rng.integers(1000, size=4096, dtype=np.int32)

    def kernel(values, result):
        result[...] = values[...] - values[...].max()

    np.testing.assert_array_equal(
        call(kernel, [x], [jax.ShapeDtypeStruct(x.shape, x.dtype)], num_warps=32)[0], x - x.max()
    )
