"""A few hundred random kernels from each generator, on every kind of machine. `make test-differential` runs more."""

import pytest

from tests.emu.differential import run
from tests.emu.differential.assembly.model import Model, Trap
from tests.emu.differential.batches import AssemblyBatch, CompiledBatch, Tally
from tests.emu.differential.launch import source_words

COMPILED_BATCHES = range(10)  # the later machines repeat these families
ASSEMBLY_BATCHES = (*range(12), 14, 17, 18)  # each family, wave size and mode once, and each kind of cut


def batches(kind, numbers, size):
    return [pytest.param(kind, each, size, id=f"{kind.PREFIX}-{each}-{kind.MACHINES[each]}") for each in numbers]


@pytest.mark.parametrize(
    ("kind", "number", "size"),
    batches(CompiledBatch, COMPILED_BATCHES, 30) + batches(AssemblyBatch, ASSEMBLY_BATCHES, 20),
)
def test_spilled_kernels_give_the_same_bits(kind, number, size):
    assert kind(number, range(size)).run(Tally()) == Tally(same=size)


@pytest.mark.parametrize(
    ("kind", "number", "size"),
    batches(CompiledBatch, (1, 2), 30) + batches(AssemblyBatch, (0, 3, 5, 8, 10, 17, 18), 20),
)
def test_so_they_do_with_another_range_than_the_top(kind, number, size):
    batch = kind(number, range(size))
    tally = batch.run(Tally(), ROCSHIM_LDS_SPILL_FROM=batch.other_starts[1 + number % 2])
    assert (tally.same, tally.wrong) == (size, [])
    assert tally.below_top >= size // 2


@pytest.fixture(scope="module")
def modelled():
    kernels = [kernel for number in (0, 6, 18) for kernel in AssemblyBatch(number, range(15)).kernels]
    return [(kernel, Model(kernel, source_words())) for kernel in kernels]


def test_the_order_of_waves_changes_no_output(modelled):
    for kernel, model in modelled:
        assert (Model(kernel, source_words(), backwards=True).output == model.output).all(), kernel.name


def test_one_wrong_load_from_above_the_cut_changes_most_outputs(modelled):
    """The load is the middle one, since the last ones only report the cells. Some are overwritten, or only a poll."""

    def notices(kernel, model):
        try:
            return (Model(kernel, source_words(), spoil=model.spilled_loads // 2).output != model.output).any()
        except Trap:
            return True

    assert sum(notices(*each) for each in modelled) > 0.8 * len(modelled)


@pytest.mark.parametrize(
    ("tally", "status"),
    [(Tally(100, ["refused"]), 0), (Tally(99, ["refused"]), 1), (Tally(1000, wrong=["wrong"]), 1), (Tally(), 1)],
)
def test_either_generator_decides_the_exit_status(monkeypatch, tally, status):
    for tallies in (tally, Tally(1)), (Tally(1), tally):
        monkeypatch.setattr(run, "run", lambda _, left=iter(tallies): next(left))  # noqa: B008
        assert run.main([]) == status


@pytest.mark.parametrize("kind", [CompiledBatch, AssemblyBatch])
def test_a_kernel_is_shown_by_its_name(capsys, kind):
    kernel = kind(104, range(4)).kernels[3]
    assert run.main(["--show", kernel.name]) == 0
    assert kernel.source in capsys.readouterr().out
