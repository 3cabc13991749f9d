"""The vector ALU, fixed by what compilers make of ordinary code and checked against the CPU."""

import ctypes
import functools
from pathlib import Path

import numpy as np
import pytest

from tests.support import compiler, hip
from tests.support.rig import FAMILIES, Gpu, like, wave_size

HERE = Path(__file__).parent
EXACT = ("-std=c++20", "-ffp-contract=off", "-fwrapv")
WAVE64 = ("-mwavefrontsize64",)
COUNT = 2048
GFX10, GFX11, GFX12 = map(like, ("gfx1030", "gfx1100", "gfx1201"))


def gpu(target, **settings):
    return Gpu(target, rocm=7 if target == "gfx950" else 6, shim=False, **settings)


def feature(name):
    return ("-Xclang", "-target-feature", "-Xclang", name)


def float_inputs(random, kind, count):
    """Edges, any bits, numbers near 1, and short ones that round from ties."""
    info, unsigned = np.finfo(kind), np.dtype(f"u{np.dtype(kind).itemsize}")
    edges = [0, 0.5, 1, 1.5, 2.5, 3, info.max, info.max / 3, info.tiny, info.tiny * 3, info.smallest_subnormal]
    anything = random.integers(0, np.iinfo(unsigned).max, count, unsigned).view(kind)
    choices = [
        random.choice(np.array([*edges, np.inf, np.nan], kind), count) * random.choice(np.array([-1, 1], kind), count),
        anything,
        anything,
        (anything.view(unsigned) >> unsigned.type(info.nexp - 1)).view(kind),
        random.normal(0, 3, count).astype(kind),
        (random.integers(-4096, 4096, count) / 8).astype(kind),
    ]
    return np.choose(random.integers(0, len(choices), count), [choice.view(unsigned) for choice in choices])


@functools.cache
def arithmetic_on_the_cpu(count):
    random = np.random.default_rng(1)
    integers = random.integers(-(2**63), 2**63, 3 * count) >> random.choice([0, 0, 0, 32, 48, 60], 3 * count)
    floats = [float_inputs(random, f"f{size}", 3 * count * 8 // size).view(np.uint64) for size in (2, 4, 8)]
    inputs = np.concatenate([integers.view(np.uint64), *floats])
    flags = ("-x", "c++", "-O1", "-shared", "-fPIC", "-ffloat16-excess-precision=none")
    library = ctypes.CDLL(
        compiler.clang(HERE / "arithmetic.hip", (*flags[:5], "-Xclang", flags[5], *EXACT), ".so", ("-lm",))
    )
    names = ctypes.c_char_p.in_dll(library, "names").value.decode().splitlines()
    results = np.zeros((len(names), count), np.uint64)
    library.arithmetic(ctypes.c_void_p(inputs.ctypes.data), ctypes.c_void_p(results.ctypes.data), count)
    return inputs, names, results


def check_arithmetic(target, flags, count=COUNT, **settings):
    inputs, names, expected = arithmetic_on_the_cpu(count)
    image = compiler.kernel(HERE / "arithmetic.hip", target, *EXACT, *flags)
    arguments = [inputs, np.zeros_like(expected), count]
    results = gpu(target, **settings).call(hip.run, image, "arithmetic", count // 64, 64, arguments).value[1]
    wrong = [
        f"{name}: {len(at)} wrong, first {got[at[0]]:#x} for {want[at[0]]:#x} at {at[0]}"
        for name, got, want in zip(names, results, expected, strict=True)
        if len(at := np.flatnonzero(got != want))
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("target", FAMILIES)
def test_arithmetic_matches_the_cpu(target):
    check_arithmetic(target, ())


def test_the_portable_path_matches_the_cpu():
    check_arithmetic("gfx1100", (), ROCSIM_SIMD=" Portable ")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "flags"),
    [
        *((target, ()) for target in dict.fromkeys((*FAMILIES, "gfx1151"))),
        *((target, WAVE64) for target in (GFX10, GFX11, GFX12)),
        ("gfx1100", feature("-real-true16")),
        ("gfx1201", feature("+real-true16")),
    ],
)
def test_arithmetic_matches_the_cpu_on_many_inputs(target, flags):
    check_arithmetic(target, flags, 16 * COUNT)


DIVIDE = """
KERNEL divide(float *a, const float *b) {
    a[blockIdx.x * 64 + threadIdx.x] /= b[blockIdx.x * 64 + threadIdx.x];
}"""


@pytest.mark.parametrize("target", [GFX11, "gfx942"])
def test_division_in_a_kernel_that_flushes_denormals(target):
    def flushed(values):
        return np.where(abs(values) < np.finfo(np.float32).tiny, np.copysign(0, values), values)

    a, b = float_inputs(np.random.default_rng(5), "f4", 64 * 1024).view(np.float32).reshape(2, -1)
    image = compiler.kernel(DIVIDE, target, "-fgpu-flush-denormals-to-zero")
    quotients = gpu(target).call(hip.run, image, "divide", len(a) // 64, 64, [a, b]).value[0]
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(quotients, flushed(flushed(a) / flushed(b)))


@pytest.mark.parametrize("target", [GFX11, "gfx942"])
def test_instructions_match_the_constant_folder(target):
    image = compiler.kernel(HERE / "folded.hip", target, "-std=c++20")
    records = gpu(target).call(hip.run, image, "folded", 1, 1, [np.zeros((512, 4), np.uint64)]).value[0]
    records = records[records[:, 0] > 0]
    folded = records[records[:, 1] == 1]
    assert set(folded[:, 0]) == set(records[:, 0]) != set()
    assert [(line, hex(want), hex(got)) for line, _, want, got in folded.tolist() if want != got] == []


FUNCTIONS = "exp exp2 log log2 sin cos tan arctan tanh cbrt log1p expm1 arcsinh".split()
LIBRARY_TARGETS = [GFX11, "gfx942"]
LIBRARY_CASES = [pytest.param(name, marks=[] if name in LIBRARY_TARGETS else pytest.mark.slow) for name in FAMILIES]


@pytest.mark.parametrize("kind", ["float32", "float64"])
@pytest.mark.parametrize("target", LIBRARY_CASES)
def test_the_device_librarys_math_is_within_four_ulps(target, kind):
    image = compiler.kernel(HERE / "library_math.hip", target, headers=True)
    inputs = float_inputs(np.random.default_rng(2), kind, COUNT).view(kind)
    arguments = [inputs, np.zeros((len(FUNCTIONS), COUNT), kind), COUNT]
    results = gpu(target).call(hip.run, image, kind, COUNT // 64, 64, arguments).value[1]
    for name, got in zip(FUNCTIONS, results, strict=True):
        with np.errstate(all="ignore"):
            want = getattr(np, name)(inputs.astype(np.longdouble)).astype(kind)
            close = (got == want) | (np.isnan(got) & np.isnan(want)) | (abs(got - want) <= 4 * np.spacing(abs(want)))
        assert close.all(), f"{name}({inputs[~close][0]!r}) is {got[~close][0]!r}, not {want[~close][0]!r}"


@pytest.mark.parametrize("target", LIBRARY_CASES)
def test_the_device_librarys_scans_and_reductions(target):
    image = compiler.kernel(HERE / "library_math.hip", target, headers=True)
    lanes = wave_size(target)
    values = np.random.default_rng(3).integers(0, 2**24, lanes, np.uint32)
    results = (
        gpu(target).call(hip.run, image, "across_lanes", 1, lanes, [values, np.zeros((5, 64), np.uint32)]).value[1]
    )
    shuffled = values[np.arange(lanes) ^ 5] + (values & 1).sum()
    expected = np.broadcast_arrays(values.cumsum(), values.cumsum() - values, values.sum(), values.max(), shuffled)
    np.testing.assert_array_equal(results[:, :lanes], expected)


SCAN = """
KERNEL scan(const int *values, int *total, int *before) {
    if (values[threadIdx.x] % 3)
        before[threadIdx.x] = __atomic_fetch_add(total, values[threadIdx.x], __ATOMIC_RELAXED);
}"""


@pytest.mark.parametrize(("target", "lanes"), [("gfx942", 64), (GFX10, 64), (GFX11, 32), (GFX12, 64)])
def test_the_compilers_own_dpp_scan_with_inactive_lanes(target, lanes):
    image = compiler.kernel(SCAN, target, "-mllvm", "-amdgpu-atomic-optimizer-strategy=DPP", *WAVE64 * (lanes == 64))
    assert "row_shr:8" in compiler.disassemble(image)
    values = np.random.default_rng(4).integers(0, 1000, lanes, np.int32)
    _, total, before = gpu(target).call(hip.run, image, "scan", 1, lanes, [values, values[:1] * 0, values * 0]).value
    added = np.where(values % 3, values, 0)
    assert total[0] == added.sum()
    np.testing.assert_array_equal(before, np.where(values % 3, added.cumsum() - added, 0))


BYTE_FLOATS = """
KERNEL convert(const float *values, unsigned *encoded, float *decoded) {
    unsigned index = blockIdx.x * 64 + threadIdx.x;
    encoded[index] = __builtin_amdgcn_cvt_pk_FORMAT_f32(values[index], -values[index], 0x1234, true);
    decoded[3 * index] = __builtin_amdgcn_cvt_f32_FORMAT(index << 8, 1);
    decoded[3 * index + 1] = __builtin_amdgcn_cvt_f32_FORMAT(index << 16, 2);
    decoded[3 * index + 2] = __builtin_amdgcn_cvt_pk_f32_FORMAT(index << 24, true)[1];
}"""


@pytest.mark.parametrize(
    ("target", "name", "mantissa_bits", "bias", "largest"),
    [
        ("gfx942", "fp8", 3, 8, 240),
        ("gfx942", "bf8", 2, 16, 57344),
        ("gfx950", "fp8", 3, 7, 448),
        (GFX12, "fp8", 3, 7, 448),
        (GFX12, "bf8", 2, 15, 57344),
    ],
)
def test_byte_floats_decode_exactly_and_round_ties_to_even(target, name, mantissa_bits, bias, largest):
    exponents, mantissas = np.divmod(np.arange(128), 2**mantissa_bits)
    table = (mantissas / 2**mantissa_bits + (exponents > 0)) * 2.0 ** (np.maximum(exponents, 1) - bias)
    table = table[table <= largest]
    codes = np.resize(np.arange(1, len(table) - 1), 128)
    ties = ((table[codes] + table[codes + 1]) / 2).astype(np.float32)
    values = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    image = compiler.kernel(BYTE_FLOATS.replace("FORMAT", name), target)
    arguments = [values, np.zeros(384, np.uint32), np.zeros((384, 3), np.float32)]
    _, encoded, decoded = gpu(target).call(hip.run, image, "convert", 6, 64, arguments).value
    nearest = np.concatenate([codes, codes + codes % 2, codes + 1])
    np.testing.assert_array_equal(encoded, (nearest | 0x80) << 24 | nearest << 16 | 0x1234)
    np.testing.assert_array_equal(decoded[: len(table)].T, [table] * 3)
    np.testing.assert_array_equal(decoded[129 : 128 + len(table)].T, [-table[1:]] * 3)
    assert not np.isfinite(decoded[len(table) : 128]).any()
