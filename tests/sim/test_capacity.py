"""Dispatches share a chip's compute units, through real HIP."""

import ctypes
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from tests.sim.test_driver_queues import grow_scratch, new_stream, pinned_words
from tests.support import compiler, hip
from tests.support.rig import Gpu, WorkerDied
from tests.support.waiting import eventually

SOURCE = Path(__file__).with_name("capacity.hip")
MULTIPROCESSORS = 63
K = 1024


@dataclass(frozen=True)
class Grid:
    groups: int
    block: int = 64
    lds: int = 0
    kernel: str = "light"
    flags: tuple = ()
    mask: int | None = None  # HIP's: a bit for each CU, or on RDNA each WGP
    device: int = 0

    def prepare(self, image, arrived, awaited, count, sleeps=1):
        """A launch on a stream of its own. All that might need a copy kernel is done here, while there is room."""
        hip.call("hipSetDevice", self.device)
        if self.mask is None:
            stream = new_stream()
        else:
            stream = hip.get("hipExtStreamCreateWithCUMask", 1, ctypes.byref(ctypes.c_uint32(self.mask)))
        function, places = hip.Module(image).function(self.kernel), hip.Buffer(np.zeros(self.groups, np.uint32))

        def start():
            hip.call("hipSetDevice", self.device)
            hip.launch(function, self.groups, self.block, [arrived, awaited, count, sleeps, places], self.lds, stream)

        return Launch(stream, places, start, self.mask is not None)


@dataclass
class Launch:
    stream: object
    places: hip.Buffer
    start: object
    is_masked: bool

    def finish(self):
        hip.call("hipStreamSynchronize", self.stream)
        # HIP 7.2 may leave a masked stream's queue for ROCr's event thread to destroy, which then waits for itself.
        if not self.is_masked:
            hip.call("hipStreamDestroy", self.stream)
        return set(self.places.read().tolist())


def meet(grids, images):
    """Every workgroup waits for all of all grids. Returns the places of each grid."""
    (words, at), total = pinned_words(), sum(grid.groups for grid in grids)
    launches = [grid.prepare(image, at[0], at[0], total) for grid, image in zip(grids, images, strict=True)]
    started = 0
    for grid, launch in zip(grids, launches, strict=True):
        eventually(lambda started=started: words[0] >= started)
        launch.start()
        started += grid.groups
    places = [launch.finish() for launch in launches]
    assert words[0] == total
    return places


def small(chip, **settings):
    """Eight CUs, which on RDNA are four WGPs."""
    return Gpu(chip, rocm=7, shim=False, **({"ROCSIM_COMPUTE_UNITS": 8} | settings))


def image_of(chip, grid):
    return compiler.kernel(SOURCE, chip, "-w", *grid.flags)


def run(chip, *grids, **settings):
    return small(chip, **settings).call(meet, grids, [image_of(chip, grid) for grid in grids]).value


def deadlock(chip, function, *arguments, **settings):
    gpu = small(chip, ROCSIM_WATCHDOG_MS=50, HIP_SKIP_ABORT_ON_GPU_ERROR=0, **settings)
    with pytest.raises(WorkerDied, match="deadlock in kernel") as caught:
        gpu.call_fresh(function, *arguments)
    return str(caught.value)


def hang(chip, *grids):
    return deadlock(chip, meet, grids, [image_of(chip, grid) for grid in grids])


CU_MODE = ("-mcumode",)
# The second grid has as many workgroups as fit beside the first.
FULL = {
    "LDS": ("gfx942", Grid(8, lds=40 * K), Grid(16, lds=12 * K)),
    "wave slots": ("gfx942", Grid(40, 256), Grid(96)),
    "VGPRs": ("gfx942", Grid(8, 256, 40 * K, "vgprs_256"), Grid(16, 256, kernel="vgprs_128")),
    "SGPRs": ("gfx942", Grid(32, 256, kernel="sgprs_112"), Grid(24, 256, kernel="sgprs_112")),
    "barriers": ("gfx1201", Grid(100), Grid(28)),
    "both modes": ("gfx1201", Grid(8, lds=40 * K, flags=CU_MODE), Grid(4, lds=48 * K)),
    "a CU's LDS": ("gfx1201", Grid(5, lds=40 * K, flags=CU_MODE), Grid(3, lds=40 * K, flags=CU_MODE)),
    "one mask": ("gfx1201", Grid(3, lds=64 * K, mask=0b0101), Grid(1, lds=64 * K, mask=0b0101)),
}


@pytest.mark.parametrize(("chip", "first", "second"), FULL.values(), ids=FULL)
def test_grids_that_fill_the_chip_together_meet_again_and_again(chip, first, second):
    for _ in range(2):
        run(chip, first, second)


@pytest.mark.parametrize(("chip", "first", "second"), FULL.values(), ids=FULL)
def test_one_more_workgroup_hangs(chip, first, second):
    log = hang(chip, first, replace(second, groups=second.groups + 1))
    assert f"deadlock in kernel {second.kernel}: 1 of its {second.groups + 1} workgroups wait for room" in log


def test_one_grid_that_is_too_large_is_named_too():
    assert "room is held by its own workgroups" in hang("gfx942", Grid(9, lds=64 * K))


def wait_for_a_later_kernel(image, groups):
    """The second is launched when only a few of the first's workgroups have been admitted."""
    words, at = pinned_words()
    first = Grid(groups, lds=16 * K, kernel="vgprs_128").prepare(image, at[0], at[1], 1, sleeps=0)
    second = Grid(1, lds=16 * K).prepare(image, at[1], at[0], 1)
    first.start()
    eventually(lambda: words[0])
    second.start()
    second.finish(), first.finish()
    return list(words[:2])


@pytest.mark.parametrize("settings", [{}, {"ROCSIM_STRICT": 0, "ROCSIM_THREADS": 1}], ids=["strict", "one thread"])
def test_the_older_dispatch_has_the_first_claim(settings):
    image = image_of("gfx1201", Grid(1))
    assert small("gfx1201", **settings).call(wait_for_a_later_kernel, image, 31).value == [31, 1]
    assert "room is held by kernel vgprs_128" in deadlock("gfx1201", wait_for_a_later_kernel, image, 32, **settings)


def start_behind_a_full_chip(image):
    """Returns how many workgroups had started before the first grid was let go, and after."""
    words, at = pinned_words()
    first = Grid(8, lds=64 * K).prepare(image, at[0], at[2], 1)
    second = Grid(8, lds=64 * K).prepare(image, at[1], at[1], 8)
    beside = Grid(20).prepare(image, at[3], at[3], 20)
    first.start()
    eventually(lambda: words[0] == 8)
    second.start()
    beside.start()
    eventually(lambda: words[3] == 20)
    before = list(words[:2])
    words[2] = 1
    first.finish(), second.finish(), beside.finish()
    return before, list(words[:2])


@pytest.mark.parametrize("rocm", [6, 7])
def test_a_waiting_grid_starts_when_room_comes_back(rocm):
    gpu = Gpu("gfx942", rocm=rocm, shim=False, ROCSIM_COMPUTE_UNITS=8, GPU_MAX_HW_QUEUES=8)
    assert gpu.call(start_behind_a_full_chip, image_of("gfx942", Grid(1))).value == ([8, 0], [8, 8])


def copy_beside_a_full_chip(image):
    (words, at), stream, size = pinned_words(), new_stream(), ctypes.c_size_t(K * K)
    values, pinned = hip.Buffer(np.full(size.value, 7, np.uint8)), hip.get("hipHostMalloc", size, 0)
    filling = Grid(64, 256).prepare(image, at[0], at[1], 1)
    filling.start()
    eventually(lambda: words[0] == 64)
    hip.call("hipMemcpyAsync", pinned, values.pointer, size, hip.DEVICE_TO_HOST, stream)
    hip.call("hipStreamSynchronize", stream)
    words[1] = 1
    filling.finish()
    return set(ctypes.string_at(pinned, size.value))


def test_a_copy_that_sdma_would_make_needs_no_room():
    assert small("gfx942").call_fresh(copy_beside_a_full_chip, image_of("gfx942", Grid(1))).value == {7}


def test_each_gpu_has_its_own_room():
    grids = [Grid(8, lds=64 * K, device=device) for device in (1, 0)]
    assert all(small("gfx942,gfx942").call(meet, grids, [image_of("gfx942", grids[0])] * 2).value)


@pytest.mark.parametrize("threads", [1, 3])
def test_masks_partition_the_chip(threads):
    """The first grid could take the room of the others, were it free to."""
    grids = Grid(2, lds=K, mask=0b0011), Grid(2, lds=64 * K, mask=0b0100), Grid(2, lds=64 * K, mask=0b1000)
    first, second, third = run("gfx1201", *grids, ROCSIM_THREADS=threads)
    assert len(second) == len(third) == 1
    assert len(first | second | third) == len(first) + 2


def test_a_masks_bits_go_round_the_dies():
    grids = Grid(8, lds=64 * K, mask=0x00FF), Grid(2, lds=64 * K, mask=0x2400)
    first, second = run("gfx942", *grids, ROCSIM_COMPUTE_UNITS=16)
    assert {place >> 16 for place in first} == set(range(8))
    assert {place >> 16 for place in second} == {2, 5}
    assert not first & second


def test_a_mask_with_no_unit_of_the_chip_is_a_fault():
    gpu = small("gfx942", HSA_CU_MASK="0:0-3", HIP_SKIP_ABORT_ON_GPU_ERROR=0)
    with pytest.raises(WorkerDied, match="CU mask has none of the GPU's compute units"):
        gpu.call_fresh(meet, [Grid(1, mask=0xF0)], [image_of("gfx942", Grid(1))])


def units_and_scratch(image):
    return hip.get("hipDeviceGetAttribute", MULTIPROCESSORS, 0, kind=ctypes.c_int).value, grow_scratch(image)


@pytest.mark.parametrize(("chip", "asked", "shown"), [("gfx942", 9, 16), ("gfx1201", 1, 1), ("gfx1036", 8, 1)])
def test_a_small_chip_has_whole_dies_and_wgps_and_scratch(chip, asked, shown):
    image = compiler.kernel(SOURCE.with_name("driver.hip"), chip)
    units, sums = small(chip, ROCSIM_COMPUTE_UNITS=asked).call(units_and_scratch, image).value
    assert units == shown
    assert np.array_equal(sums[1], (np.arange(64)[:, None] + np.arange(0, 2048, 16)).sum(1))
