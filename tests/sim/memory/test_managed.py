"""Managed memory on the software GPU."""

import ctypes

import numpy as np
import pytest

from tests.sim.memory.variants import Variant
from tests.support import hip, rig

GFX1100 = Variant("gfx1100", 32)
PAGE, CPU, NO_DEVICE = 4096, -1, -2
SET_READ_MOSTLY, SET_PREFERRED_LOCATION = 1, 3
READ_MOSTLY, PREFERRED_LOCATION, LAST_PREFETCH_LOCATION = 1, 2, 4


def advise_and_ask():
    base = hip.get("hipMallocManaged", ctypes.c_size_t(4 * PAGE), 1).value

    def pages(first, count):
        return ctypes.c_void_p(base + first * PAGE), ctypes.c_size_t(count * PAGE)

    def ask(attribute, *span):
        return hip.get("hipMemRangeGetAttribute", ctypes.c_size_t(4), attribute, *pages(*span), kind=ctypes.c_int).value

    hip.call("hipMemAdvise", *pages(1, 2), SET_READ_MOSTLY, 0)
    hip.call("hipMemAdvise", *pages(2, 2), SET_PREFERRED_LOCATION, CPU)
    hip.call("hipMemPrefetchAsync", *pages(0, 4), 0, None)
    hip.call("hipMemset", pages(0, 4)[0], 7, pages(0, 4)[1])
    hip.synchronize()
    assert ctypes.string_at(base, 4 * PAGE) == bytes([7]) * 4 * PAGE
    assert [ask(READ_MOSTLY, *span) for span in ((0, 1), (1, 2), (1, 3))] == [0, 1, 0]
    assert [ask(PREFERRED_LOCATION, *span) for span in ((2, 2), (1, 2))] == [CPU, NO_DEVICE]
    assert ask(LAST_PREFETCH_LOCATION, 0, 4) == 0
    hip.call("hipFree", ctypes.c_void_p(base))


@pytest.mark.parametrize("rocm", rig.ROCM_VERSIONS)
def test_advice_holds_for_its_pages_alone(rocm):
    rig.Gpu(rocm=rocm, shim=False).call(advise_and_ask)


def store_after_free(image):
    module, pointer = hip.Module(image), hip.get("hipMallocManaged", ctypes.c_size_t(PAGE), 1)
    hip.call("hipFree", pointer)
    hip.launch(module.function("stray"), 1, 32, [pointer, np.int64(0), 0])
    hip.synchronize()


def test_freed_managed_memory_is_unmapped():
    with pytest.raises((hip.HipError, rig.WorkerDied), match="store to unmapped address"):
        GFX1100.gpu().call_fresh(store_after_free, GFX1100.compile("accesses.hip"))
