"""A copy that waits for earlier work holds up nothing else, and is made or fails by name."""

import contextlib
import ctypes
import struct
import threading
from ctypes import byref, c_size_t, c_uint, c_void_p

import numpy as np
import pytest

from tests.shim import mirror
from tests.shim.mirror import K
from tests.shim.tools import gpu_with
from tests.sim import hsa
from tests.support import hip
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu
from tests.support.waiting import PATIENCE, eventually

pytestmark = pytest.mark.parametrize("rocm", ROCM_VERSIONS)
SIZE = 4 << 20  # HIP makes a small copy with a kernel of its own
COHERENT, NON_BLOCKING, DEFAULT, INVALID_ARGUMENT = 0x40000000, 1, 4, 0x1001
GATE = """
KERNEL gate(unsigned *open) {
    while (!__hip_atomic_load(open, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM))
        __builtin_amdgcn_s_sleep(127);
}
"""


@pytest.fixture(scope="module")
def image():
    return mirror.code(CHIP, GATE)


def noise(seed, size=SIZE):
    return np.random.default_rng(seed).integers(1, 256, size, np.uint8)


def pinned(array):
    address = hip.get("hipHostMalloc", c_size_t(array.nbytes), COHERENT).value
    copy = np.frombuffer((ctypes.c_char * array.nbytes).from_address(address), array.dtype)
    copy[:] = array
    return copy


def address(array):
    return c_void_p(array.ctypes.data)


class Lane:
    """A stream on a device, with what it takes to copy there and back."""

    def __init__(self, image, device):
        hip.call("hipSetDevice", device)
        self.device, self.stream = device, hip.get("hipStreamCreateWithFlags", NON_BLOCKING)
        self.gate, self.flag = hip.Module(image).function("gate"), pinned(np.uint32([0]))
        self.source, self.target = pinned(noise(device)), pinned(np.zeros(SIZE, np.uint8))
        self.between = hip.get("hipMalloc", c_size_t(SIZE))

    def copy(self):
        hip.call("hipSetDevice", self.device)
        hip.call("hipMemcpyAsync", self.between, address(self.source), c_size_t(SIZE), DEFAULT, self.stream)
        hip.call("hipMemcpyAsync", address(self.target), self.between, c_size_t(SIZE), DEFAULT, self.stream)

    def check(self):
        hip.call("hipStreamSynchronize", self.stream)
        assert np.array_equal(self.target, self.source)

    @contextlib.contextmanager
    def closed(self):
        """Keeps the stream waiting for the host. A timer ends what would be a hang."""
        hip.call("hipSetDevice", self.device)
        self.flag[0] = 0
        hip.launch(self.gate, 1, 1, [address(self.flag)], stream=self.stream)
        timer = threading.Timer(PATIENCE, self.flag.fill, [1])
        timer.start()
        try:
            yield
            assert not self.flag[0], "it went on only once the other stream did"
        finally:
            timer.cancel()
            self.flag[0] = 1


def copy_beside_a_waiting_one(image):
    waiting = Lane(image, 0)
    with waiting.closed():
        waiting.copy()
        for device in (1, 3):  # neither has been used yet
            other = Lane(image, device)
            other.copy()
            other.check()
        assert not waiting.target.any()
    waiting.check()


def test_another_gpus_copies_go_ahead(rocm, image):
    Gpu(rocm=rocm).call_fresh(copy_beside_a_waiting_one, image)


def spill_beside_a_waiting_copy(image):
    waiting, stream = Lane(image, 0), hip.get("hipStreamCreateWithFlags", NON_BLOCKING)
    function, out = hip.Module(image).function("mirror"), mirror.output()
    assert mirror.launch_status(function, out, 4 * K, seed=1, stream=stream) == "hipSuccess"
    with waiting.closed():
        waiting.copy()
        assert mirror.launch_status(function, out, 96 * K, seed=2, stream=stream) == "hipSuccess"
        hip.call("hipStreamSynchronize", stream)
    waiting.check()
    np.testing.assert_array_equal(out.read(), mirror.expected(1, 2))


def test_a_kernels_first_spill_goes_ahead(rocm, image):
    Gpu(rocm=rocm, ROCSHIM_GPUS="off").call_fresh(spill_beside_a_waiting_copy, image)


def copy_rectangles(image):
    lane, pitch, width, rows = Lane(image, 1), 128 * K, 100 * K, 16
    for seed in (1, 2):  # the second time, the shim may know that the GPU has no engine
        lane.source[:], lane.target[:] = noise(seed), 0
        there = lane.between, c_size_t(width), address(lane.source), c_size_t(pitch)
        back = address(lane.target), c_size_t(pitch), lane.between, c_size_t(width)
        with lane.closed():
            for ends in (there, back):
                hip.call("hipMemcpy2DAsync", *ends, c_size_t(width), c_size_t(rows), DEFAULT, lane.stream)
        hip.call("hipStreamSynchronize", lane.stream)
        expected = lane.source.reshape(-1, pitch).copy()
        expected[rows:] = expected[:, width:] = 0
        assert np.array_equal(lane.target, expected.ravel())


def test_rectangles(rocm, image):
    assert not Gpu(rocm=rocm).call_fresh(copy_rectangles, image).log


def make_fail(*kinds):
    for kind in kinds:
        ctypes.c_bool.in_dll(ctypes.CDLL(None), f"{kind}_copies_fail").value = True


def copy_while_rocr_fails(image, kinds):
    """The result of the wait, whether the data arrived, and whether ROCr turned anything down."""
    lane = Lane(image, 0)
    make_fail(*kinds)
    with lane.closed():
        lane.copy()
    result = hip.status("hipStreamSynchronize", lane.stream)
    return result, np.array_equal(lane.target, lane.source), c_uint.in_dll(ctypes.CDLL(None), "copies_failed").value > 0


def test_a_copy_that_its_engine_turns_down_is_still_made(rocm, image):
    outcome = gpu_with("failing_copies", rocm=rocm).call_fresh(copy_while_rocr_fails, image, ["engine"])
    assert (outcome.value, outcome.log) == (("hipSuccess", True, True), "")


def test_a_copy_that_fails_late_is_an_error(rocm, image):
    outcome = gpu_with("failing_copies", rocm=rocm).call_fresh(copy_while_rocr_fails, image, ["engine", "plain"])
    assert outcome.value == ("hipErrorOutOfMemory", False, True)
    assert "a copy failed after it had waited for earlier work" in outcome.log


def fail_without_hip():
    source, target, gate, done = hsa.shared(noise(0, K)), hsa.shared(noise(1, K)), hsa.Signal(), hsa.Signal()
    rest = address(source), hsa.gpu(), c_size_t(K), 1, byref(gate.handle), done.handle
    at_once = hsa.library().hsa_amd_memory_async_copy(None, hsa.gpu(), *rest)
    hsa.call("hsa_amd_memory_async_copy", address(target), hsa.gpu(), *rest)
    make_fail("plain")
    gate.clear()
    eventually(lambda: done.read() < 1)
    return at_once, done.read() < 0


def test_a_client_of_hsa_hears_of_a_bad_argument_at_once_and_of_a_late_failure_by_the_signal(rocm):
    assert gpu_with("failing_copies", rocm=rocm).call_fresh(fail_without_hip).value == (INVALID_ARGUMENT, True)


def copy_in_pieces():
    """A box between offsets, and where ROCr has batches, a list and a broadcast. The software GPU can do none whole."""
    source, gate, gpu = hsa.shared(noise(0, 4 * K)), hsa.Signal(), hsa.gpu()
    targets, signals = [hsa.shared(source * 0) for _ in range(3)], [hsa.Signal() for _ in range(3)]
    expected = [source * 0 for _ in targets]
    expected[0].reshape(8, 8, 64)[2:4, 1:4, 8:28] = source.reshape(4, 8, 128)[1:3, 2:5, 4:24]
    to, start = struct.pack("3Q", targets[0].ctypes.data, 64, 512), struct.pack("3Q", source.ctypes.data, 128, K)
    box = to, struct.pack("3I", 8, 1, 2), start, struct.pack("3I", 4, 2, 1), struct.pack("3I", 20, 3, 2)
    hsa.call("hsa_amd_memory_async_copy_rect", *box, gpu, 3, 1, byref(gate.handle), signals[0].handle)
    if hasattr(hsa.library(), "hsa_amd_memory_async_batch_copy"):
        first = source.ctypes.data
        ends = [[target.ctypes.data + offset for offset in (0, K)] for target in targets[1:]]
        lists = np.uint64([[first + K, first], [gpu.value] * 2, *ends, [100, 200]])
        sources, agents, listed, broadcast, sizes = (row.ctypes.data for row in lists)
        operation = struct.Struct("<4H6Q72x").pack
        batch = operation(1, 0, 2, 0, signals[1].handle.value, sources, gpu.value, agents, listed, sizes)
        batch += operation(1, 1, 2, 0, signals[2].handle.value, first, gpu.value, agents, broadcast, 300)
        hsa.call("hsa_amd_memory_async_batch_copy", batch, 2, 1, byref(gate.handle))
        lists[:] = 0
        expected[1][:100], expected[1][K : K + 200] = source[K : K + 100], source[:200]
        expected[2][:300] = expected[2][K : K + 300] = source[:300]
    else:
        del signals[1:]
    assert not np.any(targets)
    gate.clear()
    for signal in signals:
        signal.wait()
    np.testing.assert_array_equal(targets, expected)


def test_copies_of_several_pieces(rocm):
    Gpu(rocm=rocm).call_fresh(copy_in_pieces)
