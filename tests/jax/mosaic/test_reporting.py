"""Prints, failed checks, and what is refused."""

import inspect
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import llvm
from rocshim_companion import mosaic

from tests.jax.mosaic.single import CHIP, kernel, runs_no_kernel, tiled


def test_each_print_comes_once(capfd, rng):
    x = rng.integers(-999, 999, 128).astype(np.float32)

    def body(x, result):
        pallas.debug_print("block {} has {}", lax.axis_index("block"), x[lax.axis_index("block")])

        @pallas.when(lax.axis_index("block") == 1)
        def _():
            pallas.debug_print("element {}", x[...])

        result[...] = x[...]

    kernel(body, x, grid=(3,), grid_names=("block",))(x).block_until_ready()
    lines = capfd.readouterr().out.splitlines()
    assert sorted(line for line in lines if "block" in line) == [f"block {at} has {x[at]:f}" for at in range(3)]
    elements = [re.search(r"\[(\d+)\].*: (\S+)$", line).groups() for line in lines if "element" in line]
    assert sorted((int(at), float(value)) for at, value in elements) == list(enumerate(x))


def test_a_failed_check_is_an_error_though_others_wait_for_that_warpgroup():
    def body(x, result, barrier):
        @pallas.when(lax.axis_index("group") == 0)
        def _():
            pallas.debug_check(x[0] > 0, "the first is 100% wrong")
            plgpu.barrier_arrive(barrier)

        plgpu.barrier_wait(barrier)
        result[...] = x[...]

    x = np.arange(1, 129, dtype=np.int32)
    with pallas.enable_debug_checks(True):
        checked = jax.jit(kernel(body, x, [plgpu.Barrier()], num_threads=2, thread_name="group"))
        np.testing.assert_array_equal(checked(x), x)
        with pytest.raises(Exception, match="a check has failed: the first is 100% wrong"):
            checked(-x).block_until_ready()
        np.testing.assert_array_equal(checked(x + 1), x + 1)


def refusal(body, **options):
    """The message, with the place replaced by the source text there."""
    x = np.zeros(128, np.float32)
    with pytest.raises(NotImplementedError, match=f", at {re.escape(__file__)}:") as raised:
        jax.jit(kernel(body, x, **options)).lower(x)
    what, line = re.search(r"does not serve (.*), at .*:(\d+)", str(raised.value)).groups()
    return what, inspect.getsourcelines(inspect.getmodule(refusal))[0][int(line) - 1].strip()


@runs_no_kernel
@pytest.mark.parametrize(
    "text, name",
    [
        ("trap;", "the PTX instruction trap"),
        ("{ .reg .f32 x; add.rz.f32 x, 1.0, 2.0; }", "the PTX instruction add.rz.f32"),
        ("{ .reg .b32 x; mov.u32 x, %nsmid; }", "the PTX operand '%nsmid'"),
        ("ld.global.b32;", "this form of the PTX instruction ld.global.b32"),
        (
            "tcgen05.fence::before_thread_sync;",
            "the PTX instruction tcgen05.fence::before_thread_sync (Blackwell's tensor memory)",
        ),
    ],
)
def test_unknown_ptx_is_refused_with_its_line(text, name):
    @plgpu.inline_mgpu()
    def assembly(_):
        llvm.inline_asm(ir.Type.parse("!llvm.void"), [], text, "", has_side_effects=True)

    def body(x, result):
        result[...] = x[...]
        assembly()

    assert refusal(body) == (name, "assembly()")


def copy(x, result, *_):
    result[...] = x[...]


@runs_no_kernel
def test_tensor_memory_is_refused():
    assert "Blackwell's tensor memory" in refusal(copy, scratch=[plgpu.TMEM((128, 128), jnp.float32)])[0]


@runs_no_kernel
def test_clusters_are_refused():
    assert refusal(copy, cluster=(2,), cluster_names=("pair",))[0] == "clusters"


@runs_no_kernel
def test_more_shared_memory_than_hoppers_is_refused():
    x = np.zeros(128, np.float32)
    with pytest.raises(ValueError, match=f"exceeds available shared memory.*{227 << 10}"):
        jax.jit(kernel(copy, x, [plgpu.SMEM((228, 256), jnp.float32)])).lower(x)


@runs_no_kernel
@pytest.mark.skipif(not CHIP.startswith("gfx10"), reason="the chip has matrix cores")
def test_a_matrix_product_is_refused_without_matrix_cores():
    def body(x, result, tile, total):
        plgpu.wgmma(total, tile, tile)
        copy(x, result)

    scratch = plgpu.SMEM((64, 64), np.float16, transforms=tiled(np.float16)), plgpu.ACC((64, 64), np.float32)
    what, line = refusal(lambda *own: pallas.run_scoped(lambda *more: body(*own, *more), *scratch))
    assert what.startswith("a matrix product of f16 on gfx10")
    assert line == "plgpu.wgmma(total, tile, tile)"


@runs_no_kernel
def test_an_export_for_nvidia_is_left_to_jax():
    x, served = np.zeros(128, np.float32), []
    note = plgpu.inline_mgpu()(lambda _: served.append(mosaic.is_served()))
    hopper = jax.sharding.AbstractDevice("NVIDIA H100", 1, *["cuda"] * (jax.__version_info__ >= (0, 11)))
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=hopper)):
        traced = jax.jit(kernel(lambda *references: (note(), copy(*references))[1], x)).trace(x)
        assert "@mosaic_gpu_v2" in traced.lower(lowering_platforms=("cuda",)).as_text()
    assert served == [False]
    assert mosaic.is_served()
