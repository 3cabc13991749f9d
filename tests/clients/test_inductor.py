"""torch.compile's autotuner keeps what it keeps without the shim, and spills only where it would give up."""

import json

from tests.clients import ways

# (rows, step, stages)
SMALL, PIPELINED, LARGE = (64, 32, 2), (128, 128, 3), (32, 2048, 1)


def kept(way, *lists):
    """For each list, the stages, LDS and time of each configuration that is left."""
    run = ways.run(way, "gfx1100", ways.PYTHON, "-m", "tests.clients.inductor_program", json.dumps(lists))
    assert run.status == 0, str(run)
    return [json.loads(line) for line in run.output.splitlines()], run


def test_it_keeps_what_fits():
    lists = [SMALL, PIPELINED], [PIPELINED]
    (bare, _), (default, run) = kept("bare", *lists), kept("default", *lists)
    assert [[stages for stages, _, _ in each] for each in bare] == [[2], [1]]
    assert default == bare
    assert run.reports and not run.counter("spilled_launches")


def test_it_spills_where_nothing_fits_and_that_choice_is_handicapped():
    assert kept("bare", [LARGE])[0] == [[]]
    [[(_, lds, milliseconds)]], run = kept("default", [LARGE])
    assert lds > 65536 and milliseconds == 10_000 and run.counter("spilled_launches") == 1
