"""A rewritten kernel sees the launch that the program asked for."""

from pathlib import Path

import numpy as np
import pytest

from tests.shim.hard_use import test_hard_use
from tests.support import compiler, hip
from tests.support.rig import CHIP, FAMILIES, ROCM_VERSIONS, Gpu

K = 1024
SOURCE = Path(__file__).with_name("packet.hip")
READERS = ("scalar", "wide", "computed", "vector", "callee", "stored", "by_packet_alone")
GROUP_SIZE = 7
PRELOAD = ("-mllvm", "-amdgpu-kernarg-preload-count=3")


def code(target, *flags):
    return compiler.kernel(SOURCE.read_text(), target, *flags)


def seen(image, launches):
    """What each of 64 work-items saw, by launch. Nothing waits between the launches."""
    module, outs = hip.Module(image), [hip.Buffer(np.zeros(192, np.uint32)) for _ in launches]
    for (name, size), out in zip(launches, outs, strict=True):
        hip.launch(module.function(name), 1, 64, [out, size // 4, GROUP_SIZE], size)
    return [out.read()[:64].tolist() for out in outs]


@pytest.mark.parametrize(
    ("target", "flags"), [*((target, ()) for target in FAMILIES), ("gfx942", PRELOAD), ("gfx1100", ("-O0",))]
)
def test_the_size_is_the_one_that_was_asked_for_however_it_is_read(target, flags):
    """Sizes within one granule share their rewritten code."""
    launches = [(name, size) for name in READERS for size in (8 * K, 8 * K - 3)]
    outcome = Gpu(target, ROCSHIM_LDS_RESIDENT="4K").call(seen, code(target, *flags), launches)
    assert outcome.value == [[size] * 64 for _, size in launches]
    assert outcome.log.count("spilling") == len(READERS)


def packets(image):
    """The same launch, plain and spilled."""
    return seen(image, [("whole", 4 * K), ("whole", 96 * K), ("arguments", 96 * K)])


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_the_other_fields_are_those_of_a_plain_launch(rocm):
    plain, spilled, arguments = Gpu(rocm=rocm).call(packets, code(CHIP)).value
    assert spilled[1:10] == [*plain[1:GROUP_SIZE], 96 * K, *plain[8:10]]
    assert arguments == [1] * 64


def round_the_ring(image):
    function, out = hip.Module(image).function("scalar"), hip.Buffer(np.zeros((600, 64), np.uint32))
    for step in range(600):
        hip.launch(function, 1, 64, [np.uint64(out.pointer.value + 256 * step), 64, 0], 96 * K - step % 500)
    return out.read()[:, 0].tolist()


@pytest.mark.parametrize("profiled", [False, True])
def test_each_launch_keeps_its_copy_while_the_ring_goes_round(profiled):
    """A profiler moves each packet to a ring of its own."""
    tool = {"HSA_TOOLS_LIB": test_hard_use.library("profiler.c")} if profiled else {}
    outcome = Gpu(ROC_AQL_QUEUE_SIZE=64, **tool).call_fresh(round_the_ring, code(CHIP))
    assert outcome.value == [96 * K - step % 500 for step in range(600)]


def test_added_scratch_does_not_show():
    outcome = Gpu("gfx1100").call_fresh(seen, code("gfx1100"), [("crowded", 4 * K), ("crowded", 96 * K)])
    plain, spilled = outcome.dispatches("crowded")
    assert spilled["private_segment_size"] > plain["private_segment_size"]
    assert outcome.value == [[plain["private_segment_size"]] * 64] * 2


def sizes_behind_larger_markers(image):
    """The first launches take the markers up to 599, so that 257 and 301 must travel as larger numbers."""
    function, out = hip.Module(image).function("scalar"), hip.Buffer(np.zeros(64, np.uint32))
    for step in range(300):
        hip.launch(function, 1, 64, [out, 64, 0], 96 * K - step)
    return seen(image, [("scalar", 257), ("scalar", 301)])


def test_a_marker_does_not_show_in_a_kernel_that_is_not_rewritten():
    assert Gpu().call_fresh(sizes_behind_larger_markers, code(CHIP)).value == [[257] * 64, [301] * 64]
