"""Triton kernels that were written for NVIDIA: inline PTX, tf32x3 and 32 warps."""

import numpy as np
import pytest

from tests.python import nvidia_programs, ptx_cases
from tests.support import paths
from tests.support.rig import Gpu, like

CHIPS = "gfx942", like("gfx1201")
OFF = {"ROCSHIM_PTX": "off", "ROCSHIM_WARPS": "off"}
X = np.random.default_rng(0).uniform(-3, 3, 64).astype(np.float32)
COUNTS = np.random.default_rng(1).integers(100, size=4096, dtype=np.int32)


def gpu(chip="gfx942", **options):
    """What is cached would hide a change to the companion."""
    search = paths.python_path(paths.ROOT / "demo/stand_in")
    return Gpu(chip, PYTHONPATH=search, TRITON_ALWAYS_COMPILE=1, **options)


@pytest.mark.parametrize("chip", CHIPS)
def test_the_table(chip):
    ptx_cases.check_table(
        lambda *given: gpu(chip).call(nvidia_programs.run_each, *given).value, np.random.default_rng(2)
    )


def test_neighbours_are_packed():
    ptx_cases.check_packed(
        lambda *given: gpu().call(nvidia_programs.run_packed, *given).value, np.random.default_rng(3)
    )


@pytest.mark.parametrize("x", [X, X[:1], np.array(X[0])], ids=["many", "fewer than a pack", "a scalar"])
def test_two_halves_in_a_register(x):
    x = x.astype(np.float16)
    y, translated = gpu().call(nvidia_programs.run_one, "tanh.approx.f16x2 $0, $1;", "=r,r", x, 2).value
    np.testing.assert_allclose(y, np.tanh(x.astype(float)), atol=5e-4)
    assert translated == 1


def test_gluon_broadcasts_and_keeps_its_layout():
    np.testing.assert_allclose(gpu().call(nvidia_programs.run_in_gluon, X).value, X[63] * X.astype(float) + 1, 1e-7)


@pytest.mark.parametrize(
    ("text", "constraints", "factor", "translated"),
    [
        ("v_mul_f32 $0, 2.0, $1 ; mul.f32", "=v,v", 2, 0),
        ("; add.f32", "=v,0", 1, 0),
        ("", "=v,0", 1, 0),
        ("", "=f,0", 1, 1),
        ("// a fence for the optimizer", "=r,0", 1, 1),
        ("add.f32 $0, $0, $0; add.f32 $0, $1, $1;", "=f,0", 4, 1),  # one register under two names
    ],
)
def test_only_what_is_for_nvidia_is_translated(text, constraints, factor, translated):
    y, count = gpu().call(nvidia_programs.run_one, text, constraints, X).value
    np.testing.assert_array_equal(y, X * factor)
    assert count == translated


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "the PTX instruction shfl.sync.bfly.b32"),
        ("mov.f32 $0, $1; add.rz.f32 $0, $0, $1;", "the PTX instruction add.rz.f32"),
        ("trap; // $0", "the PTX instruction trap"),
        ("again${:uid}: bra again${:uid};", "the PTX instruction again"),
        ("{ .reg .pred p, q; setp.lt.f16x2 p|q, $1, $1; }", "the PTX instruction setp.lt.f16x2"),
        ("mov.u32 $0, %smid;", "the PTX operand '%smid'"),
    ],
)
def test_unknown_ptx_raises_with_its_line(text, named):
    message = gpu().call(nvidia_programs.refusal, text, "=r,r").value
    assert named in message and "tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [x]" in message


def test_a_half_in_a_register_for_a_float_raises():
    message = gpu().call(nvidia_programs.refusal, "abs.f32 $0, $1;", "=f,f", np.float16).value
    assert "the PTX constraint '=f' on a value of 16 bits" in str(message)


def test_ptx_in_an_ir_file_raises(tmp_path):
    (path := tmp_path / "kernel.ttir").write_text("""module { tt.func public @kernel(%to: !tt.ptr<i32>) {
        %x = tt.elementwise_inline_asm "mov.b32 $0, 1;"
            {constraints = "=r", packed_element = 1 : i32, pure = true} -> i32
        tt.store %to, %x : !tt.ptr<i32>
        tt.return } }""")
    with pytest.raises(NotImplementedError, match=r"mov\.b32 .* on line 2"):
        gpu().call(nvidia_programs.compile_file, path)


def test_a_kernel_that_was_cached_untranslated_is_not_found():
    on, off = (gpu(**each).call(nvidia_programs.keys).value for each in ({}, OFF))
    assert [one == other for one, other in zip(on, off, strict=True)] == [True, False, False, False]


def test_tf32x3_is_counted():
    a = np.resize(X, (16, 16))
    product, counted = gpu().call(nvidia_programs.square, a).value
    np.testing.assert_allclose(product, a.astype(float) @ a, atol=2e-5)
    assert counted == 1


@pytest.mark.parametrize("chip", CHIPS)
def test_32_warps_are_1024_threads(chip):
    outcome = gpu(chip).call(nvidia_programs.sum_with_warps, COUNTS, 32)
    np.testing.assert_array_equal(outcome.value[0], np.cumsum(COUNTS))
    assert outcome.value[2] == (chip == "gfx942")


def test_the_autotuner_still_drops_32_warps_if_it_has_a_choice():
    sums, warps, halved = gpu().call(nvidia_programs.sum_with_warps, COUNTS, 4, 32).value
    np.testing.assert_array_equal(sums, np.cumsum(COUNTS))
    assert (warps, halved) == (4, 0)


def test_the_autotuner_still_drops_a_layout_for_32_warps():
    doubles, warps, _ = gpu().call(nvidia_programs.double_in_gluon, COUNTS, 4, 32).value
    np.testing.assert_array_equal(doubles, 2 * COUNTS)
    assert warps == 4


@pytest.mark.parametrize("warps", [16, 32])
def test_ir_keeps_the_warps_that_it_is_laid_out_for(warps, tmp_path):
    (path := tmp_path / "kernel.ttgir").write_text(f"""
        #b = #ttg.blocked<{{sizePerThread = [1], threadsPerWarp = [64], warpsPerCTA = [{warps}], order = [0]}}>
        !numbers = tensor<2048xi32, #b>
        !places = tensor<2048x!tt.ptr<i32>, #b>
        module attributes {{"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = {warps} : i32, ttg.target = "hip:gfx942",
                            "ttg.threads-per-warp" = 64 : i32}} {{ tt.func public @kernel(%to: !tt.ptr<i32>) {{
            %numbers = tt.make_range {{start = 0 : i32, end = 2048 : i32}} : !numbers
            %first = tt.splat %to : !tt.ptr<i32> -> !places
            %places = tt.addptr %first, %numbers : !places, !numbers
            tt.store %places, %numbers : !places
            tt.return }} }}""")
    result = gpu().call(nvidia_programs.run_file, path, 2048).value
    assert np.array_equal(result, np.arange(2048)) if warps == 16 else "threads, Required: 2048" in str(result)


def test_32_warps_fail_when_switched_off():
    with pytest.raises(Exception, match="threads"):
        gpu(**OFF).call(nvidia_programs.sum_with_warps, COUNTS, 32)
