"""Left to itself, the rewriter spills the coldest range that holds no flag, and says how much traffic that is."""

import json
import re
import subprocess

import numpy as np
import pytest

from tests.emu.spill import hot_parts
from tests.emu.spill.configurations import native
from tests.support import compiler, hip, paths, rig

K = 1024
QUICK = [("gfx1100", "last"), ("gfx942", "middle"), ("gfx1201", "first")]
PARTS = [
    pytest.param(target, place, marks=() if (target, place) in QUICK else pytest.mark.slow)
    for target in rig.FAMILIES
    for place in hot_parts.PLACES
]

# The first 32K are warm and the last 32K hot. The word lies at 40K.
WORD_IN_THE_COLD = """
extern __shared__ uint32_t lds[];
KERNEL k(uint32_t *out, unsigned rounds) {
    uint32_t *word = lds + 10240, sum = 0;
    for (unsigned index = threadIdx.x; index < 24576; index += 256)
        lds[index] = index;
    __syncthreads();
    for (unsigned index = threadIdx.x; index < 8192; index += 256)
        sum += lds[index] * lds[8191 - index];
    for (unsigned round = 0; round < 1000; round++)
        sum += lds[16384 + (threadIdx.x + sum) % 8192];
    USE;
    out[threadIdx.x] = sum;
}"""


def checked(source, target, *options):
    command = [paths.CLI, "check", "--json", "--lds", "96K", *options, compiler.kernel(source, target)]
    report = json.loads(subprocess.run(command, check=True, capture_output=True, timeout=120).stdout)
    return report["kernels"][0]["spill"]


def chosen(source, target, *options):
    spill = checked(source, target, *options)
    return spill["from"], spill["to"]


@pytest.mark.simulator("it needs counts by address")
@pytest.mark.parametrize(("target", "place"), PARTS)
def test_the_hot_part_stays_real_and_the_log_says_what_spills(target, place):
    part, gpu = hot_parts.HotPart(target, place), native(target)
    for kernel in hot_parts.KERNELS:
        plain = gpu.gpu(ROCSIM_LDS="256K").call(hip.run, *part.launch(kernel)).dispatches(kernel)[0]
        outcome = gpu.gpu(ROCSHIM_LDS_SPILL_FROM="auto").call(hip.run, *part.launch(kernel))
        assert (outcome.value[0] == part.expected(kernel)).all(), kernel

        moved = outcome.dispatches(kernel)[0]["global_bytes"] - plain["global_bytes"]
        bins = plain["lds_bytes_by_address"]
        assert moved <= 1.1 * np.convolve(bins, np.ones(len(bins) // 3), "valid").min(), kernel
        estimate = int(re.search(r"an estimated (\d+)% of its LDS traffic", outcome.log)[1])
        has_given_trips = kernel in ("given_bounds", "tiles")
        assert abs(estimate - 100 * moved / sum(bins)) <= (15 if has_given_trips else 6), kernel


@pytest.mark.parametrize("target", ["gfx1100", "gfx942"])
@pytest.mark.parametrize(
    ("use", "stays"),
    [
        ("sum += *word", False),
        ("sum += __atomic_fetch_add(word, 1, __ATOMIC_RELAXED)", True),
        ("while (__atomic_load_n(word, __ATOMIC_ACQUIRE) != rounds) continue", True),
    ],
)
def test_a_flag_stays_real_however_rarely_it_is_used(target, use, stays):
    start, end = chosen(WORD_IN_THE_COLD.replace("USE", use), target)
    assert end <= 64 * K
    assert (start <= 40 * K < end) != stays


@pytest.mark.parametrize("target", ["gfx1100", "gfx942"])
@pytest.mark.parametrize(
    "spin",
    [
        "while (__atomic_load_n(lds, __ATOMIC_ACQUIRE) < round) __builtin_amdgcn_s_sleep(1)",
        "for (uint32_t seen = 0; !__atomic_compare_exchange_n(lds, &seen, seen * 3 + 1, 1, 0, 0);) continue",
    ],
    ids=["wait", "retry"],
)
def test_spinning_does_not_make_a_spill_look_harmless(target, spin):
    source = f"""extern __shared__ uint32_t lds[];
    KERNEL k(uint32_t *out, unsigned rounds) {{
        uint32_t sum = 0;
        for (unsigned round = 0; round < rounds; round++, __syncthreads()) {{
            {spin};
            for (unsigned index = threadIdx.x; index < 24576; index += 1024)
                sum += lds[index];
        }}
        out[threadIdx.x] = sum;
    }}"""
    assert checked(source, target)["estimated_share"] == pytest.approx(1 / 3, abs=0.05)


# The hot part ends at 64K, so the range lies below it in a small launch, and above it in a large one.
OF_ANY_SIZE = """
extern __shared__ uint32_t lds[];
KERNEL k(uint32_t *out, unsigned words) {
    uint32_t sum = 0;
    for (unsigned index = threadIdx.x; index < words; index += 256)
        lds[index] = index * index;
    __syncthreads();
    for (unsigned round = 0; round < 200; round++, __syncthreads())
        sum += lds[15360 + (threadIdx.x + round * 5) % 1024];
    for (unsigned index = threadIdx.x; index < words; index += 256)
        sum += lds[words - 1 - index];
    out[threadIdx.x] = sum;
}"""


def launch_back_to_back(image, sizes):
    function, results = hip.Module(image).function("k"), [hip.Buffer(np.zeros(256, np.uint32)) for _ in sizes]
    for result, size in zip(results, sizes, strict=True):
        hip.launch(function, 1, 256, [result, size // 4], size)
    hip.synchronize()
    return [result.read() for result in results]


@pytest.mark.parametrize("target", ["gfx1100", "gfx942"])
def test_each_size_of_one_kernel_has_its_own_range(target):
    sizes = [96 * K, 64 * K + 4, 64 * K, 160 * K, 70004, 96 * K, 96 * K - 4]
    gpu = native(target).gpu(ROCSHIM_LDS_SPILL_FROM="auto", ROCSHIM_LOG="info")
    outcome = gpu.call(launch_back_to_back, compiler.kernel(OF_ANY_SIZE, target), sizes)
    for got, size in zip(outcome.value, sizes, strict=True):
        lds = np.arange(size // 4, dtype=np.uint32) ** 2
        hot = lds[15360 + (np.arange(256) + 5 * np.arange(200)[:, None]) % 1024]
        rows = np.pad(lds[::-1], (0, -len(lds) % 256)).reshape(-1, 256)
        assert (got == hot.sum(0, np.uint32) + rows.sum(0, np.uint32)).all(), size
    starts = [int(start) for start in re.findall(r"bytes of LDS, cut at (\d+)", outcome.log)]
    assert len(starts) == 4
    assert min(starts) < 60 * K < max(starts)


def test_a_lowered_cut_keeps_the_first_bytes():
    assert chosen(WORD_IN_THE_COLD.replace("USE", ""), "gfx1100", "--resident", "63K") == (63 * K, 96 * K)


LAST_IS_HOT = {
    "in the arm of a branch that has fewer accesses": """
        if (mode & 1)
            for (unsigned round = 0; round < rounds; round++, __syncthreads())
                sum += lds[own] + lds[own + 256 + sum % 2];
        else
            for (unsigned round = 0; round < rounds; round++, __syncthreads())
                sum += lds[22528 + own + round % 8 * 256];""",
    "after a loop that leaves EXEC in doubt": """
        for (int index = own; index < 24576; index += 256)
            if (index < 20000 || index >= 22048)
                sum += lds[index];
        for (unsigned round = 0; round < 2048; round++)
            sum += ((volatile __attribute__((address_space(3))) uint32_t *)lds)[22528 + own + round % 8 * 256];""",
    "in a loop that counts down": """
        for (unsigned round = rounds; round > 0; round--, __syncthreads())
            for (int index = 24575 - own; index >= 22528; index -= blockDim.x)
                sum += lds[index];""",
    "behind an index from memory": """
        for (unsigned round = 0; round < 400; round++)
            sum += lds[22528 + out[round * 16 + own]];""",
}


@pytest.mark.parametrize("target", ["gfx1201", "gfx90a"])
@pytest.mark.parametrize("work", LAST_IS_HOT.values(), ids=LAST_IS_HOT)
def test_the_walk_finds_a_hot_part(target, work):
    source = f"""extern __shared__ uint32_t lds[];
    KERNEL k(uint32_t *out, unsigned rounds, unsigned mode) {{
        uint32_t own = threadIdx.x, sum = 0;
        for (unsigned index = own; index < 24576; index += blockDim.x)
            lds[index] = out[index];
        __syncthreads();
        {work}
        out[own] = sum;
    }}"""
    assert chosen(source, target)[1] <= 88 * K
