"""rocRAND's own tests of its generators. Those of MTGP32 and Sobol keep their state in LDS, so they always run."""

import re

import pytest

from tests.clients import sample, suites

WITH_LDS = ["kernel_mtgp32", "sobol32_qrng"]
OTHERS = """kernel_lfsr113 kernel_mrg kernel_philox4x32_10 kernel_scrambled_sobol32 kernel_sobol64 kernel_xorwow
kernel_threefry2x32_20 kernel_threefry4x64_20""".split()
CASES = 6
# The other cases run on the host, or draw billions of numbers.
DISTRIBUTIONS = re.compile(r"\.(rocrand_)?(uniform|normal|log_normal|discrete)(_uint|_float|_double)?(_test|/\d+)?$")


@pytest.mark.parametrize("target", suites.TARGETS)
def test_rocrand(target):
    suite = suites.Suite(target, host_cases=suites.UNMARKED)
    for name in WITH_LDS + sample.pick(f"rocrand {target}", OTHERS, 1):
        program = f"{suites.AMDS}/librocrand1-tests/test_rocrand_{name}"
        cases = [case for case in suites.gtest_cases(target, program) if DISTRIBUTIONS.search(case)]
        chosen = sample.pick(f"{name} {target}", cases, CASES, lambda case: case.partition(".")[2].partition("/")[0])
        suite.compare(len(chosen), program, suites.gtest_filter(chosen))
    suite.conclude()
