"""A few hundred random kernels, on every kind of machine. `make test-differential` runs 20,000."""

import pytest

from tests.emu.differential.run import MACHINES, Batch, Tally

KERNELS_PER_BATCH = 30
FAMILY_BATCHES = 10  # the later machines repeat these families


@pytest.mark.parametrize("number", range(FAMILY_BATCHES), ids=lambda number: f"{number}-{MACHINES[number]}")
def test_spilled_kernels_give_the_same_bits(number):
    tally = Tally()
    Batch(number, KERNELS_PER_BATCH).run(tally)
    assert tally == Tally(same=KERNELS_PER_BATCH)
