"""Packets and queues that HIP does not make, from a client of ROCr alone."""

import ctypes
import struct
import time
from pathlib import Path

import numpy as np
import pytest

from tests.sim import hsa
from tests.support import compiler
from tests.support.rig import Gpu
from tests.support.waiting import eventually

ONE, GROUPS, BLOCK = (1, 1, 1), (3, 2, 5), (8, 4, 2)
NUMBERS = [*range(30 * 64), *[0] * 64]
INCOMPATIBLE_ARGUMENTS, INVALID_ALLOCATION = 0x100D, 0x1003


def code(target="gfx1100"):
    return compiler.kernel(Path(__file__).with_name("packets.hip"), target)


def number(queue, kernel, packet=hsa.extended_dispatch):
    out, done = hsa.shared(np.zeros(len(NUMBERS), np.int32)), hsa.Signal()
    queue.submit(packet(kernel, GROUPS, BLOCK, [out.ctypes.data], done, lds=256))
    done.wait()
    return out.tolist()


def number_both_ways(image):
    queue, kernel = hsa.Queue(), hsa.kernel(image, "number")
    return [number(queue, kernel, packet) for packet in (hsa.dispatch, hsa.extended_dispatch)]


@pytest.mark.parametrize("target", ["gfx1100", "gfx1201", "gfx942"])
def test_an_extended_dispatch_runs_as_a_plain_one_does(target):
    outcome = Gpu(target, shim=False).call_fresh(number_both_ways, code(target))
    assert outcome.value == [NUMBERS] * 2
    plain, extended = outcome.dispatches("number")
    assert extended == plain and extended["group_segment_size"] == 256


def copy_after_a_signal(image):
    words, ready, done = hsa.shared(np.zeros(3, np.int32)), hsa.Signal(), [hsa.Signal(), hsa.Signal()]
    source, first, second = (words[i:].ctypes.data for i in range(3))
    kernel, queue = hsa.kernel(image, "copy_word"), hsa.Queue()
    queue.submit(
        hsa.extended_dispatch(kernel, ONE, ONE, [first, source], done[0], after=ready),
        hsa.dispatch(kernel, ONE, ONE, [second, source], done[1]),
    )
    time.sleep(0.05)
    early = [signal.read() for signal in done]
    words[0] = 42
    ready.clear()
    for signal in done:
        signal.wait()
    return early, words.tolist()


def test_a_dependency_holds_up_its_packet_and_those_behind_it():
    assert Gpu(shim=False).call_fresh(copy_after_a_signal, code()).value == ([1, 1], [42] * 3)


def overtake_and_follow(image):
    """The second kernel runs while the first waits for the host. The third copies the word that ended the wait."""
    words, done = hsa.shared(np.zeros(3, np.int32)), hsa.Signal()
    first, second, copy = (words[i:].ctypes.data for i in range(3))
    wait, release, copy_word = (hsa.kernel(image, name) for name in ("await_word", "set_word", "copy_word"))
    queue = hsa.Queue()
    queue.submit(
        hsa.extended_dispatch(wait, ONE, ONE, [first]),
        hsa.extended_dispatch(release, ONE, ONE, [second]),
        hsa.extended_dispatch(copy_word, ONE, ONE, [copy, first], done, barrier=True),
    )
    eventually(lambda: words[1])
    time.sleep(0.05)
    words[0] = 5
    done.wait()
    return words.tolist()


def test_extended_dispatches_overlap_unless_they_have_the_barrier_bit():
    assert Gpu(shim=False).call_fresh(overtake_and_follow, code()).value == [5, 7, 5]


def submit_bad(image, clusters, options):
    queue, done = hsa.Queue(), hsa.Signal()
    queue.submit(hsa.extended_dispatch(hsa.kernel(image, "number"), clusters, BLOCK, [0], done, **options))
    return eventually(lambda: queue.errors), done.read()


@pytest.mark.parametrize(
    ("clusters", "options", "message", "status"),
    [
        (ONE, {"cluster": (1, 2, 1)}, "a cluster of 1 x 2 x 1 workgroups: gfx1100 has only", INCOMPATIBLE_ARGUMENTS),
        (ONE, {"cluster": (1, 1, 0)}, "a cluster of 1 x 1 x 0 workgroups", INCOMPATIBLE_ARGUMENTS),
        ((1 << 29, 1, 1), {}, "536870912 clusters of 8 work-items do not fit", INCOMPATIBLE_ARGUMENTS),
        (ONE, {"lds": 96 << 10}, "asks for 98304 bytes of LDS", INVALID_ALLOCATION),
    ],
)
def test_a_bad_extended_dispatch_is_a_named_fault(clusters, options, message, status):
    outcome = Gpu(shim=False).call_fresh(submit_bad, code(), clusters, options)
    assert outcome.value == ([status], 1)
    assert message in outcome.log and "in kernel number" in outcome.log


def submit_pm4(opcode):
    """A no-op, and then the command."""
    words = hsa.shared(np.uint32([3 << 30 | 0x10 << 8, 0, 3 << 30 | 5 << 16 | opcode << 8, *[0] * 6]))
    queue, done = hsa.Queue(), hsa.Signal()
    jump = (3 << 30 | 2 << 16 | 0x3F << 8, words.ctypes.data, 1 << 23 | words.size)
    queue.submit(struct.pack("<2HIQ2I32xQ", hsa.VENDOR, 1, *jump, 10, done.handle.value))
    eventually(lambda: queue.errors or not done.read())
    return bool(queue.errors), done.read()


def test_a_pm4_command_that_is_not_run_does_not_count_as_done():
    flush, write = (Gpu(shim=False).call_fresh(submit_pm4, opcode) for opcode in (0x58, 0x37))
    assert flush.value == (False, 0) and write.value == (True, 1)
    assert "the unsimulated PM4 command 0x37" in write.log


def number_round_the_ring(queue, image):
    kernel = hsa.kernel(image, "number")
    return all(number(queue, kernel, hsa.dispatch) == NUMBERS for _ in range(queue.header.size + 2))


def owner(address):
    information = (ctypes.c_uint64 * 7)(56)
    hsa.call("hsa_amd_pointer_info", ctypes.c_void_p(address), information, None, None, None)
    return "GPU" if information[5] == hsa.gpu().value else "CPU"


def use_queue(image, create=None):
    """Where the ring and the descriptor are, and whether the queue works. None if ROCr is too old to make it."""
    if create and not hasattr(hsa.library(), create[0]):
        return None
    queue = hsa.Queue(create and (lambda callback: create[1](callback, *create[2:])))
    return owner(queue.header.ring), owner(queue.pointer.value), number_round_the_ring(queue, image)


def test_a_ring_in_device_memory(gpu):
    gpu.settings["HSA_ALLOCATE_QUEUE_DEV_MEM"] = "1"
    ring, _, works = gpu.call_fresh(use_queue, code()).value
    assert (ring, works) == ("GPU", True)


def create_described(callback, flags):
    address = ctypes.cast(callback, ctypes.c_void_p).value
    description = ctypes.create_string_buffer(struct.pack("<2HB3x2IQ", 1, flags, 0, 64 * 64, 1, address), 96)
    hsa.call("hsa_amd_queue_create", hsa.gpu(), description, 1)
    return ctypes.c_void_p.from_buffer_copy(description, 32)


def acquire_counted(callback):
    return hsa.get(
        "hsa_amd_counted_queue_acquire", hsa.gpu(), 0, 1, callback, None, ctypes.c_uint64(0), kind=ctypes.c_void_p
    )


@pytest.mark.parametrize(
    ("create", "ring", "descriptor"),
    [
        (("hsa_amd_queue_create", create_described, 0), "CPU", None),
        (("hsa_amd_queue_create", create_described, 1), "GPU", None),
        (("hsa_amd_queue_create", create_described, 2), "CPU", "GPU"),
        (("hsa_amd_queue_create", create_described, 3), "GPU", "GPU"),
        (("hsa_amd_counted_queue_acquire", acquire_counted), "CPU", None),
    ],
    ids=["on the host", "ring on the GPU", "descriptor on the GPU", "both on the GPU", "counted"],
)
def test_queues_of_newer_runtimes(create, ring, descriptor):
    found = Gpu(rocm=7, shim=False, HSA_COUNTED_QUEUE_SIZE=64).call_fresh(use_queue, code(), create).value
    if not found:
        pytest.skip(f"this ROCr has no {create[0]}")
    assert found == (ring, descriptor or found[1], True)
