"""rocPRIM's own tests of its algorithms for one workgroup and one wave. rocThrust's reach those for a whole device."""

import pytest

from tests.clients import sample, suites

PROGRAMS = """block_adjacent_difference block_discontinuity block_exchange block_histogram block_load_store
block_radix_rank block_radix_sort block_reduce block_run_length_decode block_scan block_shuffle
block_sort_merge block_sort_merge_stable warp_exchange warp_load warp_reduce warp_scan warp_sort warp_store""".split()
USUAL_PROGRAMS, CASES, RADIX_SORTS = 5, 6, 2


def kind(name):
    """The algorithms for one wave use little LDS, so together they get one turn."""
    return name.startswith("warp") or name


@pytest.mark.parametrize("target", suites.TARGETS)
def test_rocprim(target):
    suite = suites.Suite(target, host_cases=suites.UNMARKED)
    for name in sample.pick(f"rocprim {target}", PROGRAMS, USUAL_PROGRAMS, kind):
        program, usual = f"{suites.AMDS}/librocprim-tests/test_{name}", RADIX_SORTS if "radix_sort" in name else CASES
        cases = [case for case in suites.gtest_cases(target, program) if "InputSize" not in case]  # those are long
        chosen = sample.pick(f"{name} {target}", cases, usual, lambda case: case.partition(".")[2])
        suite.compare(len(chosen), program, suites.gtest_filter(chosen), ROCPRIM_TEST_RUNS=1)
    suite.conclude()
