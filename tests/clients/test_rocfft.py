"""rocFFT's own test program, which compares with FFTW. Most of the time goes into compiling kernels."""

import math
import re

from tests.clients import sample, suites

PROGRAM = f"{suites.AMDS}/librocfft0-tests/rocfft-test"
CASES = 6
TARGET = sample.generator("rocfft").choice(suites.TARGETS)
# Shown 160K, and with a transform for each of gfx1100's 48 multiprocessors, rocFFT takes one kernel that needs 72K.
TEMPTING = (
    "complex_forward_len_9216_double_ip_batch_48_istride_1_CI_ostride_1_CI_idist_9216_odist_9216"
    "_ioffset_0_0_ooffset_0_0"
)


def is_small(case):
    shape = re.search(r"/accuracy_test\.vs_fftw/.*_len_([\d_]+)_[a-z].*_batch_(\d+)_", case)
    return shape and "CB" not in case and 64 <= math.prod(map(int, [*shape[1].split("_"), shape[2]])) <= 20_000


def test_rocfft(tmp_path):
    command = PROGRAM, "--seed", sample.SEED, "--test_prob", 0.02
    cases = filter(is_small, suites.gtest_cases(TARGET, *command))
    chosen = sample.pick("rocfft", cases, CASES, lambda case: case.partition("/")[0])
    suite, cache = suites.Suite(TARGET), {"ROCFFT_RTC_CACHE_PATH": tmp_path / "kernels.db"}
    suite.compare(len(chosen), *command, suites.gtest_filter(chosen), **cache)
    suite.conclude()


def test_a_transform_that_could_use_a_larger_lds(tmp_path):
    suite = suites.Suite("gfx1100")
    command = PROGRAM, "--test_prob", 0, suites.gtest_filter(["manual.vs_fftw"]), "--token", TEMPTING
    suite.compare(1, *command, ROCFFT_RTC_CACHE_PATH=tmp_path / "kernels.db")
    suite.conclude()
