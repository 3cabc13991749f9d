"""Programs that are valid on Hopper only because its warps, and a warp's lanes, go their own ways."""

import numpy as np
import pytest
from jax.experimental.mosaic import gpu as mgpu
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, cf, gpu, llvm, memref, scf

from tests.jax.mosaic.single import below_pallas, per_thread, shape_of


def word(number):
    return mgpu.c(number, ir.IntegerType.get_signless(32))


def equals(value, number):
    return arith.cmpi(arith.CmpIPredicate.eq, value, word(number))


def effect(text, *operands, result=None):
    type, constraints = result or ir.Type.parse("!llvm.void"), ["=r"] * bool(result) + ["r"] * len(operands)
    return llvm.inline_asm(type, operands, text, ",".join(constraints), has_side_effects=True)


def copy_own(source, target, distance=0):
    """Each thread copies the element of the thread whose number differs from its own by those bits."""
    thread = gpu.thread_id(gpu.Dimension.x)
    memref.store(memref.load(source, [arith.xori(thread, mgpu.c(distance, thread.type))]), target, [thread])


def shared_address(reference):
    return arith.index_cast(word(0).type, memref.extract_aligned_pointer_as_index(reference))


def dawdle():
    mgpu.fori(mgpu.c(300, ir.IndexType.get()), None)(lambda *_: mgpu.nanosleep(word(1)))


@pytest.fixture
def x(rng):
    return rng.integers(1, 1 << 30, 128, dtype=np.int32)


def test_warps_of_one_wave_come_to_different_barriers(x):
    def body(context, x, result, tile):
        with mgpu.when(arith.cmpi(arith.CmpIPredicate.uge, mgpu.warp_idx(), word(2))):
            dawdle()
        copy_own(x, tile)
        effect("bar.sync $0, 64;", arith.addi(arith.andi(mgpu.warp_idx(), word(1)), word(8)))
        copy_own(tile, result, 64)

    np.testing.assert_array_equal(below_pallas(body, (x,), x, shape_of(x)), x[np.arange(128) ^ 64])


def test_warps_come_to_one_barrier_from_different_branches(x):
    def body(context, x, result, tile):
        for parity in range(2):
            with mgpu.when(equals(arith.andi(mgpu.warp_idx(), word(1)), parity)):
                if parity:
                    dawdle()
                copy_own(x, tile)
                mgpu.warpgroup_barrier()
                copy_own(tile, result, 32)

    np.testing.assert_array_equal(below_pallas(body, (x,), x, shape_of(x)), x[np.arange(128) ^ 32])


def test_one_thread_waits_for_the_next_warp(x):
    def body(context, x, result, barrier):
        with mgpu.single_thread():
            barrier.wait()
        with mgpu.when(equals(mgpu.thread_idx(), 32)):
            barrier.arrive()
        copy_own(x, result)

    np.testing.assert_array_equal(below_pallas(body, (x,), x, mgpu.Barrier(1)), x)


def test_a_warp_polls_a_word_that_the_next_warp_writes(x):
    def body(context, x, result, flag):
        address = shared_address(flag)
        effect("st.shared.b32 [$0], 0;", address)
        gpu.barrier()
        with mgpu.when(equals(mgpu.warp_idx(), 0)):
            loop = scf.WhileOp([], [])
            with ir.InsertionPoint(loop.before.blocks.append()):
                scf.condition(equals(effect("ld.volatile.shared.b32 $0, [$1];", address, result=word(0).type), 0), [])
            with ir.InsertionPoint(loop.after.blocks.append()):
                scf.yield_([])
        with mgpu.when(equals(mgpu.warp_idx(), 1)):
            effect("st.volatile.shared.b32 [$0], 1;", address)
        copy_own(x, result)

    np.testing.assert_array_equal(below_pallas(body, (x,), x, shape_of(x)), x)


def test_the_lanes_number_differs_among_lanes(x):
    def body(own):
        return [mgpu.utils.shfl_bfly(llvm.inline_asm(own.type, [], "mov.u32 $0, %laneid;", "=r"), 5)]

    np.testing.assert_array_equal(per_thread(body, x[None], x[None])[0], np.arange(128) % 32 ^ 5)


@pytest.mark.parametrize("thread", [0, 165])
def test_a_check_fails_in_one_lane_before_a_barrier(thread, rng):
    def body(context, x, result, _):
        own = memref.load(x, [gpu.thread_id(gpu.Dimension.x)])
        cf.assert_(arith.cmpi(arith.CmpIPredicate.ne, own, word(0)), "one is zero")
        mgpu.warpgroup_barrier()
        copy_own(x, result)

    x = rng.integers(1, 1 << 30, 256, dtype=np.int32)
    np.testing.assert_array_equal(below_pallas(body, (x,), x, threads=256), x)
    x[thread] = 0
    with pytest.raises(Exception, match="a check has failed: one is zero"):
        below_pallas(body, (x,), x, threads=256)
