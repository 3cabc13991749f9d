"""Triton kernels that were written for NVIDIA: inline PTX and 32 warps."""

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
    [("v_mul_f32 $0, 2.0, $1 ; mul.f32", "=v,v", 2, 0), ("; add.f32", "=v,0", 1, 0), ("", "=f,0", 1, 1)],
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
        ("mov.u32 $0, %smid;", "the PTX operand '%smid'"),
    ],
)
def test_unknown_ptx_raises_with_its_line(text, named):
    message = gpu().call(nvidia_programs.refusal, text, "=r,r").value
    assert named in message and "tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [x]" in message


def test_ptx_in_an_ir_file_raises(tmp_path):
    (path := tmp_path / "kernel.ttir").write_text("""module { tt.func public @kernel(%to: !tt.ptr<i32>) {
        %x = tt.elementwise_inline_asm "mov.b32 $0, 1;"
            {constraints = "=r", packed_element = 1 : i32, pure = true} -> i32
        tt.store %to, %x : !tt.ptr<i32>
        tt.return } }""")
    with pytest.raises(NotImplementedError, match=r"mov\.b32 .* on line 2"):
        gpu().call(nvidia_programs.compile_file, path)


def test_a_kernel_that_was_cached_untranslated_is_not_found():
    on, off = (gpu(**each).call(nvidia_programs.key_of_a_kernel_with_assembly).value for each in ({}, OFF))
    assert on[0] != off[0] and on[1] == off[1]


@pytest.mark.parametrize("chip", CHIPS)
def test_32_warps_are_1024_threads(chip):
    outcome = gpu(chip).call(nvidia_programs.sum_with_warps, COUNTS, 32)
    np.testing.assert_array_equal(outcome.value[0], np.cumsum(COUNTS))
    assert outcome.value[2] == (chip == "gfx942")


def test_the_autotuner_still_drops_32_warps_if_it_has_a_choice():
    sums, warps, _ = gpu().call(nvidia_programs.sum_with_warps, COUNTS, 4, 32).value
    np.testing.assert_array_equal(sums, np.cumsum(COUNTS))
    assert warps == 4


def test_32_warps_fail_when_switched_off():
    with pytest.raises(Exception, match="threads"):
        gpu(**OFF).call(nvidia_programs.sum_with_warps, COUNTS, 32)
