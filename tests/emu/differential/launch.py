"""What runs in the process that has HIP."""

import functools

import numpy as np

from tests.support import hip

SOURCE_WORDS = 1 << 18
BLOCKING_SYNC = 4


@functools.cache
def source_words():
    """The input of every kernel."""
    return np.random.default_rng(0).integers(0, 2**32, SOURCE_WORDS, np.uint32)


def launch_all(image, launches):
    """Each kernel's output, or the name of the error that its launch gave."""
    hip.call("hipSetDeviceFlags", BLOCKING_SYNC)  # or else a wait spins
    module, results = hip.Module(image), []
    starts = np.cumsum([0, *(words for *_, words in launches)])
    source, output = hip.Buffer(source_words()), hip.Buffer(np.zeros(starts[-1], np.uint32))
    for (name, groups, threads, lds, _), start in zip(launches, starts, strict=False):
        try:
            arguments = [np.uint64(output.pointer.value + 4 * int(start)), source, 0]
            hip.launch(module.function(name), groups, threads, arguments, lds)
            results.append(None)
        except hip.HipError as error:
            results.append(str(error))
    hip.synchronize()
    words = np.split(output.read(), starts[1:-1])
    source.free(), output.free(), module.unload()
    return [error or part for error, part in zip(results, words, strict=True)]
