"""A launch that was submitted before the program had fine-grained memory loses no atomic on it in silence."""

import ctypes
import threading
from pathlib import Path

import numpy as np
import pytest

from tests.emu.atomics.test_unseen import ALL_BITS, FINE_GRAINED, GFX11, REFUSED, map_at, reserve, shimmed, two_gpus
from tests.support import hip

LATE = Path(__file__).with_name("late.hip")
HANDED = "it ran, and was handed fine-grained memory"


class Gate:
    """A stream that is held up until the gate is opened."""

    def __init__(self):
        self.stream, self.opened = hip.get("hipStreamCreateWithFlags", 1), threading.Event()
        self.callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: self.opened.wait())
        hip.call("hipLaunchHostFunc", self.stream, self.callback, None)


def words_in_coarse_host_memory(count):
    pointer = hip.get("hipHostMalloc", ctypes.c_size_t(8 * count), ctypes.c_uint(0x80000000))
    words = (ctypes.c_uint64 * count).from_address(pointer.value)
    words[:] = [0] * count
    return words


def hand_over_late(image, name, kind, lds):
    """Pinned memory is allocated while the launch is held up, and then the kernel gets cells of this kind."""
    module, mailbox, cells = hip.Module(image), words_in_coarse_host_memory(1), hip.Buffer(np.zeros(3, np.uint32))
    box, variable = hip.Buffer(np.uint64([ctypes.addressof(mailbox)])), ctypes.c_void_p()
    hip.call(
        "hipModuleGetGlobal", ctypes.byref(variable), ctypes.byref(ctypes.c_size_t()), module.handle, b"global_cells"
    )
    posted, gate = words_in_coarse_host_memory(1), Gate()
    try:
        if name == "by_global":
            hip.call("hipMemcpyAsync", variable, posted, ctypes.c_size_t(8), 1, gate.stream)
        hip.launch(module.function(name), 1, 32, [box], lds, gate.stream)
        pinned = hip.get("hipHostMalloc", ctypes.c_size_t(12), 0)
        (posted if name == "by_global" else mailbox)[0] = (pinned if kind == "pinned" else cells.pointer).value
    finally:
        gate.opened.set()
    return hip.status("hipStreamSynchronize", gate.stream), cells.read().tolist()


@pytest.mark.parametrize(("name", "lds", "rocm"), [("by_chain", 0, 6), ("by_chain", 96 << 10, 7), ("by_global", 0, 7)])
def test_one_that_is_handed_such_memory_is_an_error(name, lds, rocm):
    outcome = shimmed(rocm=rocm).call_fresh(hand_over_late, GFX11.compile(LATE), name, "pinned", lds)
    assert outcome.value[0] == REFUSED
    assert f"kernel {name}: {HANDED}" in outcome.log


@pytest.mark.parametrize(("name", "rocm"), [("by_chain", 7), ("by_global", 6)])
def test_one_that_is_not_runs(name, rocm):
    outcome = shimmed(rocm=rocm).call_fresh(hand_over_late, GFX11.compile(LATE), name, "device", 0)
    assert outcome.value == ("hipSuccess", ALL_BITS)


def map_late(image):
    function, address, gate = hip.Module(image).function("by_argument"), reserve(), Gate()
    try:
        hip.launch(function, 1, 32, [address], 0, gate.stream)
        map_at(address, 1, FINE_GRAINED)
    finally:
        gate.opened.set()
    return hip.status("hipStreamSynchronize", gate.stream)


def test_so_is_an_argument_that_is_mapped_after_the_launch():
    assert two_gpus().call_fresh(map_late, GFX11.compile(LATE)).value == REFUSED
