"""rocThrust's own tests of the algorithms that use LDS, at its small sizes."""

import re

import pytest

from tests.clients import sample, suites

PROGRAMS = """adjacent_difference count inner_product merge merge_key_value minmax_element pair_reduce pair_scan
pair_scan_by_key pair_sort pair_sort_by_key reduce_by_key set_difference set_intersection set_union stable_sort
tuple_sort unique zip_iterator_reduce_by_key zip_iterator_sort zip_iterator_sort_by_key""".split()
USUAL_PROGRAMS, CASES = 3, 3
VERDICT = re.compile(r"\[(?P<verdict>PASS|FAILURE|KNOWN FAILURE|ERROR)\].* (?P<case>Test\S+)$", re.MULTILINE)


@pytest.mark.parametrize("target", suites.TARGETS)
def test_rocthrust(target):
    suite = suites.Suite(target, VERDICT, suites.UNMARKED)
    for name in sample.pick(f"rocthrust {target}", PROGRAMS, USUAL_PROGRAMS):
        program = f"{suites.AMDS}/librocthrust-tests/test_thrust_{name}"
        cases = [case for case in suites.output_of(target, program, "--list").splitlines() if on_small_data(case)]
        chosen = sample.pick(f"{name} {target}", cases, CASES)
        suite.compare(len(chosen), program, "--verbose", "--device=0", "--sizes=small", *chosen)
    suite.conclude()


def on_small_data(case):
    """The others run on the host, only check which overload is called, or have billions of elements."""
    return not re.search("Host|Dispatch|Big|Large", case)
