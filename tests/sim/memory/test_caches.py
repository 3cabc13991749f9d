"""Strict mode's caches: code that follows the memory model works, and code that leaves a step out does not."""

import ctypes
import re
import time

import numpy as np
import pytest

from tests.sim.memory import variants
from tests.support import hip, rig

FILE = "caches.hip"
FULL, NO_RELEASE, NO_ACQUIRE = range(3)

pytestmark = pytest.mark.simulator("only strict mode is sure to show a missing step")


@pytest.fixture(params=variants.NATIVE, ids=str, scope="module")
def variant(request):
    return request.param


def ints(count):
    return np.zeros(count, np.int32)


def wrong_between_groups(variant, flaw, **settings):
    arguments = ints(32), ints(64), ints(1), 9, 400, flaw
    return variant.run(FILE, "between_groups", 9, 32, *arguments, **settings)[2][0]


def wrong_between_waves(variant, kernel, flaw, flags=()):
    return variant.run(FILE, kernel, 1, 256, ints(256), ints(1), 40, flaw, flags=flags)[1][0]


def test_workgroups_need_a_release_and_an_acquire(variant):
    """On several threads it is the host's scheduler that decides whether a reader comes in time to see a flaw."""
    assert wrong_between_groups(variant, FULL) == 0
    assert wrong_between_groups(variant, FULL, ROCSIM_THREADS=1) == 0
    assert wrong_between_groups(variant, NO_RELEASE, ROCSIM_THREADS=1) > 0
    assert wrong_between_groups(variant, NO_ACQUIRE, ROCSIM_THREADS=1) > 0


def test_nothing_is_stale_without_strict_mode():
    assert wrong_between_groups(variants.Variant("gfx1100", 32), NO_ACQUIRE, ROCSIM_STRICT=0) == 0


def test_waves_need_fences_only_where_they_span_two_caches(variant):
    assert wrong_between_waves(variant, "through_global", FULL) == 0
    for flaw in (NO_RELEASE, NO_ACQUIRE):
        assert (wrong_between_waves(variant, "through_global", flaw) > 0) == (not variant.is_cdna)
        assert wrong_between_waves(variant, "through_global", flaw, ("-mcumode",)) == 0


def test_an_atomic_must_be_waited_for_before_a_barrier_in_wgp_mode(variant):
    assert wrong_between_waves(variant, "through_atomics", FULL) == 0
    assert (wrong_between_waves(variant, "through_atomics", NO_RELEASE) > 0) == (not variant.is_cdna)


def test_an_lds_store_must_be_waited_for_before_a_barrier(variant):
    assert wrong_between_waves(variant, "through_lds", FULL) == 0
    arguments = variant.compile(FILE), "through_lds", 1, 256, [ints(256), ints(1), 40, NO_RELEASE]
    with pytest.raises((hip.HipError, rig.WorkerDied)) as caught:
        variant.gpu().call_fresh(hip.run, *arguments)
    log = getattr(caught.value, "log", str(caught.value))
    assert re.search(r"missing wait: wave \d went to a barrier without waiting for `ds_(write|store)_b32", log)


def test_an_lds_store_may_cross_a_barrier_that_does_not_hand_it_over(variant):
    seen = variant.run(FILE, "store_across_barrier", 1, 256, ints(256))[0]
    assert (seen == np.arange(256) ^ 64).all()


def test_the_scalar_cache_misses_vector_stores_until_it_is_invalidated(variant):
    def seen(invalidates):
        return variant.run(FILE, "scalar_after_vector", 1, 1, ints(1) + 5, ints(1), invalidates)[1][0]

    assert seen(1) == 6
    assert 5 in (seen(0) for _ in range(8))  # a sweep or a preemption may come in between


def test_a_poll_with_no_fence_ends(variant):
    assert variant.run(FILE, "careless_poll", 4, 32, ints(1))[0][0] == 1


def talk_to_kernel(image):
    pointer = hip.get("hipHostMalloc", ctypes.c_size_t(16), 0)
    mail, module, answers = (ctypes.c_int * 4).from_address(pointer.value), hip.Module(image), []
    mail[:] = [0] * 4
    hip.launch(module.function("answer_host"), 1, 1, [pointer, 3])
    hip.status("hipStreamQuery", None)
    for request in (1, 2, 3):
        mail[1] = 10 + request
        mail[0] = request
        while mail[3] != request:
            time.sleep(0.001)
        answers.append(mail[2])
    hip.synchronize()
    return answers


def test_a_kernel_can_talk_to_the_host_through_pinned_memory(variant):
    assert variant.gpu().call(talk_to_kernel, variant.compile(FILE)).value == [33, 36, 39]
