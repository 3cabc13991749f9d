"""Triton's kernels, spilled: right by NumPy, and bit for bit what a GPU with enough LDS gives."""

import functools

import pytest

from tests.corpus.cases import CASES
from tests.emu.spill.configurations import native, run_counted
from tests.support import hip, rig

QUICK = {
    ("gather_fp32_32768", "gfx1201", None),
    ("mm_fp32_64x64x64_w8s4_ieee", "gfx1100", None),
    ("mm_fp32_64x64x64_w8s4_ieee", "gfx942", 4096),
    ("fwd_fp16_64x64_d128_w8s3", "gfx942", None),
    ("async_mm_fp32_128x128x32_w4s3_ieee", "gfx942", None),
}
FLOAT_ATOMIC_SUMS = {"attn_bwd": 6}  # the argument whose bits depend on the order of the workgroups


def cases():
    for target in sorted({target for case in CASES.values() for target in case.targets}):
        for resident in (None, 4096, 0):
            for name in (name for name, case in CASES.items() if target in case.targets):
                marks = () if (name, target, resident) in QUICK else pytest.mark.slow
                gpu = native(rig.like(target), resident)
                yield pytest.param(name, gpu, id=f"{name}-{gpu}", marks=marks)


@functools.cache
def unspilled(name, target):
    compiled = CASES[name].compile(target)
    gpu = native(target).gpu(ROCSHIM_LDS="256K", ROCSIM_LDS="256K")
    outcome = gpu.call(hip.run, *compiled.launch())
    return compiled.outputs(outcome.value), outcome.dispatches(compiled.case.kernel)[0]


@pytest.mark.parametrize(("name", "gpu"), list(cases()))
def test_right_and_the_same_bits_as_unspilled(name, gpu):
    gpu.gpu().skip_unless_possible()  # Triton takes long
    compiled = CASES[name].compile(gpu.target)
    outcome = gpu.gpu(ROCSHIM_LDS="256K").call(run_counted, *compiled.launch())
    results, spilled_launches = outcome.value
    assert compiled.error(results) <= compiled.case.tolerance
    assert spilled_launches == (compiled.lds > gpu.cut)
    if rig.CARD:  # which cannot be given more LDS
        return
    expected, counts = unspilled(name, gpu.target)
    for index in expected.keys() - {FLOAT_ATOMIC_SUMS.get(compiled.case.kernel)}:
        assert results[index].tobytes() == expected[index].tobytes()
    added = outcome.dispatches(compiled.case.kernel)[0]["global_instructions"] - counts["global_instructions"]
    assert (added > 0) == (compiled.lds > gpu.cut)


def large_cases():
    quick = {("fwd_fp16_64x64_d128_w8s3", "gfx942"), ("async_mm_fp32_128x128x32_w4s3_ieee", "gfx942")}
    for name, case in CASES.items():
        for target in case.targets:
            yield pytest.param(name, target, marks=() if (name, target) in quick else pytest.mark.slow)


@pytest.mark.simulator("it needs a GPU with enough LDS")
@pytest.mark.parametrize("start", ["auto", "0", "20000"])
@pytest.mark.parametrize(("name", "target"), list(large_cases()))
def test_the_same_bits_with_another_range_than_the_top(name, target, start):
    compiled = CASES[name].compile(target)
    outcome = native(target).gpu(ROCSHIM_LDS="256K", ROCSHIM_LDS_SPILL_FROM=start).call(hip.run, *compiled.launch())
    expected, _ = unspilled(name, target)
    for index in expected.keys() - {FLOAT_ATOMIC_SUMS.get(compiled.case.kernel)}:
        assert outcome.value[index].tobytes() == expected[index].tobytes()
