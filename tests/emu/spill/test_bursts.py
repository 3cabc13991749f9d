"""Adjacent loads that share one wait."""

import numpy as np

from tests.emu.spill.configurations import native
from tests.support import hip

GROUPS, THREADS, SPAN = 6, 128, 16 << 10


def problem(configuration):
    """The image, its arguments, and what the CPU says the results are."""
    low = max(configuration.cut - SPAN // 2, 0)
    image = configuration.compile("bursts.hip", f"-DLOW={low}", f"-DLANES={configuration.lanes}")
    offsets = np.random.default_rng(3).integers(0, SPAN // 16, (GROUPS * THREADS, 2), np.uint32) * 16
    offsets[:THREADS] %= 1024  # whole waves on one side
    offsets[-THREADS:] |= SPAN - 1024
    own = np.arange(len(offsets))
    a, b = (low + offsets).T

    def word(address):
        return 7 * (address // 4) + own // THREADS

    wide = [word(a + 4096 + 4 * index) for index in range(4)]
    pairs = [word(a + 4), word(a + 1000), word(b + 8), word(b + 12)]
    singles = [word(a), word(b) >> 8 & 255, word(b + 12288), word(b), word(a), a < b, 0 * a, 0 * a]
    expected = np.array(wide + pairs + singles, np.uint32).T * (own % 5 != 0)[:, None]
    return image, [np.zeros(expected.shape, np.uint32), offsets, configuration.lds // 4], expected


def test_each_lane_gets_its_own_side(configuration, **settings):
    image, arguments, expected = problem(configuration)
    assert (configuration.run(image, "bursts", GROUPS, THREADS, *arguments, **settings)[0] == expected).all()


def test_a_larger_simulated_lds_counts_the_bytes_by_address():
    configuration = native("gfx1100")
    image, arguments, _ = problem(configuration)
    outcome = configuration.gpu(ROCSIM_LDS="256K").call(
        hip.run, image, "bursts", GROUPS, THREADS, arguments, configuration.lds
    )
    a, b = (arguments[1][np.arange(GROUPS * THREADS) % 5 != 0].astype(int) - SPAN // 2).T
    loads = [(a + 4096, 16), (a, 4), (a + 4, 4), (a + 1000, 4), (b + 8, 8), (b + 12288, 4), (b + 1, 1), (b, 4)]
    expected = GROUPS * (configuration.lds - configuration.cut) + sum(size * (at >= 0).sum() for at, size in loads)
    assert outcome.dispatches("bursts")[0]["lds_bytes_beyond_chip"] == expected

    bins = np.full(configuration.lds // 256, GROUPS * 256)
    for at, size in loads:
        np.add.at(bins, (at + configuration.cut) // 256, size)
    assert outcome.dispatches("bursts")[0]["lds_bytes_by_address"] == bins.tolist()
