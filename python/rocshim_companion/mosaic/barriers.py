"""Hopper's barriers, as words in LDS.

An mbarrier is 64 bits. Both counts are biased, so that adding to one never carries into the next:

    63: phase | 62..43: arrivals in a phase | 42..21: bytes still to come | 20..0: arrivals still to come

A named barrier has the threads that have arrived in its low half, and its generation in the high half.
"""

from collections.abc import Callable

from ..amdgpu.function import WORKGROUP
from ..amdgpu.values import Value
from .lanes import WARPGROUP
from .shared import NAMED_BARRIERS
from .translation import Translation

_BYTES_AT, _COUNT_AT = 21, 43
_ARRIVALS_BIAS, _BYTES_BIAS = 1 << 20, 1 << 21


def whole_block(translation: Translation) -> None:
    function = translation.function
    function.fence("release", WORKGROUP)
    function.call("void", "llvm.amdgcn.s.barrier")
    function.fence("acquire", WORKGROUP)


def clear_named(translation: Translation) -> None:
    function, thread = translation.function, translation.lanes.thread
    with function.when(function.compare("ult", thread, NAMED_BARRIERS)):
        function.store(function.constant("i32", 0), thread * 4, 4)
    whole_block(translation)


def _spin(translation: Translation, is_over: Callable[[], Value]) -> None:
    pause = translation.pauser()
    with translation.function.loop() as go_on_if:
        go_on_if(~is_over())
        pause()


def named(translation: Translation, number: Value, threads: Value, waits: bool = True) -> None:
    function, lanes = translation.function, translation.lanes
    if not translation.shared.start:
        return whole_block(translation)
    if threads.known is None or threads.known % lanes.threads_in_wave:
        lanes.need_own_waves()
    word, is_first = lanes.uniform(number) % NAMED_BARRIERS * 4, function.compare("eq", lanes.hardware_lane, 0)
    arrivals = function.constant("i32", lanes.threads_in_wave)
    function.fence("release", WORKGROUP)
    seen = function.variable(function.constant("i32", 0))
    with function.when(is_first):
        seen.set(old := function.update("add", word, arrivals, WORKGROUP))
        with function.when(function.compare("eq", (old & 0xFFFF) + arrivals, threads)):
            function.update("sub", word, threads - 0x10000, WORKGROUP)
    if waits:
        before = lanes.uniform(seen.get()) >> 16
        _spin(translation, lambda: function.compare("ne", function.load_atomic("i32", word, WORKGROUP) >> 16, before))
        function.fence("acquire", WORKGROUP)


def own_warpgroup(translation: Translation) -> None:
    """By the number that Mosaic gives each."""
    if translation.shape.threads % WARPGROUP == 0:
        named(translation, translation.lanes.thread // WARPGROUP + 1, translation.function.constant("i32", WARPGROUP))


def initialise(translation: Translation, address: Value, count: Value) -> None:
    function = translation.function
    translation.shared.barriers.append(address.known)
    translation.shared.few_end_a_phase |= count.known is None or count.known % WARPGROUP != 0
    count = function.resize(count, "i64")
    word = (count << _COUNT_AT) + count + (_BYTES_BIAS << _BYTES_AT | _ARRIVALS_BIAS)
    function.store(word, translation.shared.barrier(address), 8)


def count(translation: Translation, address: Value, arrivals: Value, bytes_to_come: Value) -> None:
    """Counts for each active lane. Whoever then finds the phase complete tries to begin the next."""
    function, word = translation.function, translation.shared.barrier(address)
    change = (function.resize(bytes_to_come, "i64", signed=True) << _BYTES_AT) - function.resize(arrivals, "i64")
    function.fence("release", WORKGROUP)
    seen = function.variable(function.update("add", word, change, WORKGROUP) + change)
    with function.loop() as go_on_if:
        now = seen.get()
        go_on_if(function.compare("ule", (now & (1 << _COUNT_AT) - 1) - (_BYTES_BIAS << _BYTES_AT), _ARRIVALS_BIAS))
        following = now + ((now >> _COUNT_AT) & _ARRIVALS_BIAS - 1) + (1 << 63)
        found = function.exchange_if(word, now, following, WORKGROUP)
        seen.set(function.select(function.compare("eq", found, now), following, found))


def count_for_threads(
    translation: Translation, guard: Value, are_alike: bool, address: Value, arrivals: Value, bytes_to_come: Value
) -> None:
    """Counts for each thread whose guard holds. Where their operands are alike, one lane does so for its wave."""
    function, lanes = translation.function, translation.lanes
    if guard.known is None or not are_alike or not translation.is_together:
        with lanes.once(guard):
            return count(translation, address, arrivals, bytes_to_come)
    with function.when(guard & function.compare("eq", lanes.hardware_lane, 0)):
        count(translation, address, arrivals * lanes.threads_in_wave, bytes_to_come * lanes.threads_in_wave)


def has_passed(translation: Translation, address: Value, parity: Value) -> Value:
    """The caller acquires."""
    function = translation.function
    word = function.load_atomic("i64", translation.shared.barrier(address), WORKGROUP)
    return function.compare("ne", function.resize(word >> 63, "i32"), parity & 1)


def wait(translation: Translation, address: Value, parity: Value, are_alike: bool) -> None:
    """A copy takes no time here, so one warp could end the next phase too before its neighbour has seen this one."""
    _spin(translation, lambda: has_passed(translation, address, parity))
    translation.function.fence("acquire", WORKGROUP)
    if translation.shared.few_end_a_phase and translation.is_together and are_alike:
        own_warpgroup(translation)
