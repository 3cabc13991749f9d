"""`jax.nn.dot_product_attention(implementation="cudnn")`. No size is a multiple of a tile's."""

import functools
import inspect
import os
import re
import subprocess
import sys

import jax
import jax.export
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from rocshim_companion import shim

from tests.jax import reference

TOLERANCE = {"float16": 5e-3, "bfloat16": 3e-2, "float32": 2e-5, "float64": 2e-5}
HAS_RESIDUAL = "return_residual" in inspect.signature(jax.nn.dot_product_attention).parameters
cudnn = functools.partial(jax.nn.dot_product_attention, implementation="cudnn")
runs_no_kernel = pytest.mark.skipif(os.environ.get("ROCSIM_EXECUTE") == "0", reason="it runs no kernel")
pytestmark = pytest.mark.filterwarnings("error:The Pallas Triton backend")


class Problem:
    """`inputs` are the output's gradient, q, k, v and the bias."""

    def __init__(self, rng, dtype="float16", batch=2, tokens=(9, 11), heads=(2, 1), depth=8, bias=None):
        def normal(*shape):
            return rng.standard_normal(shape).astype(jax.numpy.dtype(dtype))

        self.tolerance, self.scale = TOLERANCE[dtype], depth**-0.5
        queries, keys = normal(2, batch, tokens[0], heads[0], depth), normal(2, batch, tokens[1], heads[1], depth)
        self.inputs = [*queries, *keys, bias and normal(*bias)]

    def expected(self, allowed=True):
        """The output and the four gradients, and the residual."""
        d_output, q, k, v, bias = self.inputs
        output, log_sums, (*gradients, d_scores) = reference.attention(q, k, v, d_output, self.scale, allowed, bias)
        if bias is not None:
            gradients.append(d_scores.sum(tuple(np.flatnonzero(np.equal(bias.shape, 1))), keepdims=True))
        return [output, *gradients], log_sums

    def check(self, results, expected=None):
        for actual, wanted in zip(jax.tree.leaves(results), expected or self.expected()[0], strict=True):
            assert actual.shape == wanted.shape
            reference.assert_close(actual, wanted, self.tolerance)


def with_gradients(attend):
    def run(d_output, *inputs):
        output, pull_back = jax.vjp(attend, *inputs)
        return output, pull_back(d_output)

    return run


CASES = {
    "deep": ({"tokens": (70, 67), "batch": 1, "depth": 136, "bias": (1, 2, 70, 67)}, "mask"),
    "grouped": ({"dtype": "bfloat16", "tokens": (70, 131), "heads": (4, 2), "bias": (2, 1, 1, 131)}, "causal"),
    "window": ({"tokens": (200, 150), "batch": 1, "heads": (1, 1)}, "window"),
    "padded": ({"tokens": (70, 80), "batch": 4, "bias": (4, 1, 70, 80)}, "padding mask"),
    "fp32": ({"dtype": "float32", "tokens": (40, 35), "batch": 1, "depth": 72}, "causal scale"),
    "one query": ({"tokens": (1, 70), "bias": (1, 2, 1, 70)}, ""),
}


@pytest.mark.parametrize("case", CASES)
def test_output_residual_and_gradients(case, rng):
    sizes, features = CASES[case]
    problem = Problem(rng, **sizes)
    d_output, q, k, v, bias = problem.inputs
    query, key = np.arange(q.shape[1])[:, None], np.arange(k.shape[1])
    options, allowed = {}, np.ones((len(q), 1, len(query), len(key)), bool)
    if "scale" in features:
        options["scale"] = problem.scale = -0.2
    if "causal" in features:
        options["is_causal"] = True
        allowed &= key <= query
    if "window" in features:  # the last queries are past all keys
        options["local_window_size"] = (37, 0)
        allowed &= (key <= query) & (key >= query - 37)
    if "mask" in features:
        options["mask"] = (rng.random((1, 1, len(query), len(key))) < 0.7) | (key == 0)
        allowed &= options["mask"]
    if "padding" in features:
        lengths = np.array([[20, 1000, 0, 66], [1000, 7, 30, 0]], np.int32)
        options["query_seq_lengths"], options["key_value_seq_lengths"] = lengths
        unpadded = (query < lengths[0].reshape(-1, 1, 1, 1)) & (key < lengths[1].reshape(-1, 1, 1, 1))
        allowed &= unpadded
    expected, expected_residual = problem.expected(allowed)
    if "padding" in features:
        bias[~unpadded] = np.nan
        for array, ends in zip((d_output, q, k, v), lengths.repeat(2, 0), strict=True):
            array[np.arange(array.shape[1]) >= ends[:, None]] = np.nan

    def attend(*inputs):
        return cudnn(*inputs, **options, return_residual=True) if HAS_RESIDUAL else (cudnn(*inputs, **options), None)

    @jax.jit
    def on_gpu(d_output, *inputs):
        output, pull_back, residual = jax.vjp(attend, *inputs, has_aux=True)
        return (output, pull_back(d_output)), residual

    spills = shim.counter("spilled_launches")
    results, residual = on_gpu(*problem.inputs)

    problem.check(results, expected)
    assert shim.counter("spilled_launches") == spills
    sees_a_key = allowed.any(-1)[:, 0]
    assert not np.asarray(results[0])[~sees_a_key].any()
    if HAS_RESIDUAL:
        problem.check(np.asarray(residual)[sees_a_key], [expected_residual[sees_a_key]])
        assert (np.asarray(residual)[~sees_a_key] == -np.inf).all()


def test_a_row_that_the_mask_or_a_huge_bias_hides_is_the_mean_of_the_values(rng):
    problem = Problem(rng)
    d_output, q, k, v, _ = problem.inputs
    mask, bias = np.arange(9).reshape(1, 1, 9, 1) != 3, np.zeros((1, 1, 9, 11), np.float32)
    bias[:, :, 5] = -1e30

    output, (_, _, d_v) = jax.jit(with_gradients(lambda *qkv: cudnn(*qkv, bias, mask)))(d_output, q, k, v)

    problem.inputs[1] = q * ~np.isin(np.arange(9), (3, 5))[:, None, None]
    problem.check((output, d_v), problem.expected()[0][::3])


def test_fp64_with_a_traced_scale_and_no_jit(rng, x64):
    problem = Problem(rng, "float64")
    d_output, q, k, v, _ = problem.inputs
    run = with_gradients(lambda q, k, v, scale: cudnn(q, k, v, scale=scale))

    results = run(d_output, q, k, v, problem.scale)

    expected, _ = problem.expected()
    problem.check(results, [*expected, (expected[1] * q).sum() / problem.scale])
    assert results[0].dtype == np.float64


@pytest.mark.parametrize("order", ["gradient of vmap", "vmap of gradient"])
def test_vmap_and_checkpoint_with_shared_keys_and_bias(order, rng):
    problem = Problem(rng, batch=3, bias=(1, 2, 9, 11))
    d_output, q, k, v, bias = problem.inputs
    k[:] = k[0]
    (output, d_q, d_k, d_v, d_bias), _ = problem.expected()
    attend = jax.checkpoint(cudnn)
    inputs = d_output, q, k[0], v.swapaxes(0, 1), bias

    if order == "gradient of vmap":
        results = jax.jit(with_gradients(jax.vmap(attend, (0, None, 1, None))))(*inputs)
        problem.check(results, [output, d_q, d_k.sum(0), d_v.swapaxes(0, 1), d_bias])
    else:
        *results, each_d_bias = jax.tree.leaves(
            jax.jit(jax.vmap(with_gradients(attend), (0, 0, None, 1, None)))(*inputs)
        )
        problem.check([*results, np.asarray(each_d_bias, float).sum(0)], [output, d_q, d_k, d_v, d_bias])


@pytest.mark.parametrize("mode", ["Auto", "Explicit", "shard_map"])
def test_each_device_attends_to_its_own_batch_and_heads(mode, rng):
    problem = Problem(rng, heads=(4, 2), bias=(1, 4, 9, 11))
    axis_types = (AxisType.Explicit if mode == "Explicit" else AxisType.Auto,) * 2
    mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("batch", "heads"), axis_types=axis_types)
    specs = (*[P("batch", None, "heads")] * 4, P(None, "heads"))
    inputs = jax.device_put(problem.inputs, [NamedSharding(mesh, spec) for spec in specs])
    attend = jax.shard_map(cudnn, mesh=mesh, in_specs=specs[1:], out_specs=specs[0]) if mode == "shard_map" else cudnn

    program = jax.jit(with_gradients(attend)).lower(*inputs).compile()

    problem.check(program(*inputs))
    assert "all-gather" not in program.as_text()


def test_tokens_and_heads_that_cannot_be_split_are_gathered(rng):
    problem = Problem(rng, tokens=(10, 12), heads=(6, 3))
    sharding = functools.partial(NamedSharding, Mesh(np.reshape(jax.devices(), (2, 2)), ("tokens", "heads")))
    q = jax.device_put(problem.inputs[1], sharding(P(None, "tokens", "heads")))
    k, v = jax.device_put(problem.inputs[2:4], sharding(P(None, "tokens")))
    problem.check(jax.jit(cudnn)(q, k, v), problem.expected()[0][:1])


def test_a_scale_for_each_head_has_a_gradient_that_padding_does_not_reach(rng):
    problem = Problem(rng, "float32", tokens=(3, 11), heads=(3, 3))
    d_output, q, k, v, _ = problem.inputs
    scale, lengths = np.float32([0.2, -0.5, 1]).reshape(3, 1, 1), np.int32([2, 2])
    problem.inputs[1], problem.scale = q * scale[:, 0], 1
    (output, d_scaled, *_), _ = problem.expected(np.arange(3)[:, None] < 2)
    d_scale = (d_scaled * q).sum((0, 1, 3)).reshape(scale.shape)
    q[:, 2] = np.nan

    run = with_gradients(lambda scale: cudnn(q, k, v, scale=scale, query_seq_lengths=lengths))

    problem.check(jax.jit(run)(d_output, scale), [output, d_scale])


def test_more_workgroups_than_one_axis_of_a_grid_holds(rng, monkeypatch):
    monkeypatch.setattr("rocshim_companion.jax.attention.kernels.MOST_ALONG_AXIS", 4)
    problem = Problem(rng, batch=7, heads=(1, 1))
    problem.check(jax.jit(cudnn)(*problem.inputs[1:]), problem.expected()[0][:1])


@runs_no_kernel
def test_no_axis_of_a_grid_reaches_32_bits():
    tokens = jax.ShapeDtypeStruct((2**21, 4, 8, 8), np.float16)
    grid = re.findall(r"grid_[xyz] = (\d+)", jax.jit(cudnn).lower(tokens, tokens, tokens).as_text())
    assert list(map(int, grid)) == [2**23, 2, 1]


@runs_no_kernel
def test_explicit_shardings_survive_a_shared_query_and_further_derivatives():
    mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("batch", "heads"), axis_types=(AxisType.Explicit,) * 2)
    q = jax.ShapeDtypeStruct((9, 4, 8), np.float16, sharding=NamedSharding(mesh, P(None, "heads")))
    k = jax.ShapeDtypeStruct((2, 11, 2, 8), np.float16, sharding=NamedSharding(mesh, P("batch", None, "heads")))

    def run(q, k):
        output, pull_back = jax.vjp(jax.vmap(cudnn, (None, 0, 0)), q, k, k)
        return output, pull_back(output)[1]

    with jax.set_mesh(mesh):
        traced = jax.jit(lambda *inputs: jax.jvp(run, inputs, inputs)).trace(q, k)
        traced.lower()
    assert {each.sharding.spec for each in traced.jaxpr.out_avals} == {P("batch", None, "heads", None)}


@runs_no_kernel
def test_the_transpose_of_the_gradient_is_the_tangent(rng):
    problem = Problem(rng, "float32")
    d_output, *inputs = jax.device_put(problem.inputs[:4], jax.devices("cpu")[0])

    @jax.jit
    def tangents(*inputs):
        (transposed,) = jax.linear_transpose(jax.vjp(cudnn, *inputs)[1], d_output)(inputs)
        return transposed, jax.jvp(jax.nn.dot_product_attention, inputs, inputs)[1]

    ours, xlas = tangents(*inputs)
    problem.check(ours, [np.asarray(xlas)])


def test_forward_mode_and_second_derivatives(rng):
    problem = Problem(rng)
    d_output, q, k, v, _ = problem.inputs
    direction, step = rng.standard_normal(q.shape).astype(q.dtype), 1e-5

    def run(q):
        return with_gradients(cudnn)(d_output, q, k, v)

    # Triton takes a minute to compile its many products, and HIP 7.2 crashes on a graph with that many calls of BLAS.
    options = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False, "xla_gpu_enable_command_buffer": ""}
    _, tangents = jax.jit(lambda q: jax.jvp(run, (q,), (direction,)), compiler_options=options)(q)

    def moved(distance):
        problem.inputs[1] = q + distance * direction.astype(float)
        return problem.expected()[0]

    problem.check(tangents, [(a - b) / (2 * step) for a, b in zip(moved(step), moved(-step), strict=True)])


def lowered(length, attend):
    tokens = jax.ShapeDtypeStruct((1, length, 2, 16), np.float16)
    bias = jax.ShapeDtypeStruct((1, 2, 1, length), np.float16)
    return jax.jit(with_gradients(functools.partial(attend, is_causal=True))).lower(*[tokens] * 4, bias)


@runs_no_kernel
def test_memory_is_linear_in_the_length():
    short, long = (lowered(length, cudnn).compile().memory_analysis().temp_size_in_bytes for length in (4096, 32768))
    assert 0 < long <= 9 * short
    assert long < 32768 * 1024


@runs_no_kernel
def test_the_program_has_kernels_where_xlas_has_products_and_scores():
    ours, xlas = (lowered(1000, attend).as_text() for attend in (cudnn, jax.nn.dot_product_attention))
    for sign in ("stablehlo.dot_general", "1000x1000"):
        assert sign in xlas and sign not in ours
    assert set(re.findall(r'name = "rocshim_attention_(\w+)"', ours)) == {"output", "d_query", "d_key", "d_bias"}


@runs_no_kernel
def test_on_the_cpu_exported_and_empty(rng):
    problem = Problem(rng, bias=(1, 2, 9, 11))
    run = jax.jit(with_gradients(cudnn))
    problem.check(run(*jax.device_put(problem.inputs, jax.devices("cpu")[0])))
    assert "stablehlo.dot_general" in jax.export.export(run)(*problem.inputs).mlir_module()
    _, q, k, v, _ = problem.inputs
    assert jax.jit(cudnn)(q[:, :0], k, v).shape == (2, 0, 2, 8)


@runs_no_kernel
def test_bad_arguments_are_named(rng):
    with pytest.raises(ValueError, match="left window must be 0 or more, but is -1"):
        cudnn(*Problem(rng).inputs[1:], local_window_size=(-1, 0))
    with pytest.raises(ValueError, match=r"scale of shape \(1, 1, 1, 8\) does not broadcast"):
        cudnn(*Problem(rng).inputs[1:], scale=np.ones(8))
    with pytest.raises(ValueError, match=r"bias of shape \(1, 2, 9, 10\) does not broadcast to \(2, 2, 9, 11\)"):
        cudnn(*Problem(rng, bias=(1, 2, 9, 10)).inputs[1:])


@runs_no_kernel
@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_the_first_call_changes_no_option_under_jaxs_test_harness(runner, tmp_path):
    (tmp_path / "test_first.py").write_text("""if True:
        import jax
        from jax._src import test_util

        class FirstTest(test_util.JaxTestCase):
            def test_call(self):
                x = jax.ShapeDtypeStruct((1, 8, 1, 8), "float16")
                jax.jit(lambda x: jax.nn.dot_product_attention(x, x, x, implementation="cudnn")).lower(x)
    """)
    subprocess.run([sys.executable, "-m", runner, "test_first.py"], check=True, cwd=tmp_path)
