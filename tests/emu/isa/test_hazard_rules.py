"""The hazard rules against LLVM's: on random code, both add the same no-ops and waits in the same places."""

import itertools
import random
import re

import pytest

from tests.emu.isa import llvm, machine_ir

CONFIGURATIONS = [
    *((target, 64) for target in ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")),
    *((target, 32) for target in ("gfx1030", "gfx1100", "gfx1151", "gfx1201")),
    *(pytest.param(target, lanes, marks=pytest.mark.slow) for target in ("gfx1152", "gfx1153") for lanes in (32, 64)),
]
LANE_MASK_WAITS = {"depctr_sa_sdst", "depctr_va_sdst", "depctr_va_vcc"}


def padding(texts, originals):
    """Before each of `originals`, the wait states and the other things that `texts` has added."""
    result, states, others = [], 0, set()
    for text in texts:
        if text == originals[len(result)]:
            result.append((states, others))
            states, others = 0, set()
        elif text.startswith("s_nop"):
            states += int(text.split()[1]) + 1
        else:
            others |= set(re.findall(r"depctr_\w+", text) or [text])
    return result


def compare(target, wave_size, sequences):
    """Yields, for each sequence, its text, the rule that it breaks, our padding and LLVM's."""
    source = machine_ir.module(sequences)
    mended = machine_ir.llc(target, wave_size, source, "-run-pass=post-RA-hazard-rec,amdgpu-wait-sgpr-hazards")
    bare, theirs = (machine_ir.machine_code(target, wave_size, text) for text in (source, mended))
    ours, again = (llvm.ask_tool(codes, target, wave_size, "hazards-xnack") for codes in (bare, theirs))
    plain, padded = (llvm.ask_tool(codes, target, wave_size, "list") for codes in (bare, theirs))
    for texts, (broken, *our_texts), their_texts, (still_broken, *_) in zip(plain, ours, padded, again, strict=True):
        # LLVM does not pad the move that it puts before a v_permlane, even where that reads a transcendental's result.
        added_move = any(text.startswith("v_mov") for _, others in padding(their_texts, texts) for text in others)
        if added_move and "transcendental" in still_broken:
            continue
        assert not still_broken, "\n".join(["LLVM's code fails the check:", still_broken, *their_texts])
        yield texts, broken, padding(our_texts, texts), padding(their_texts, texts)


def first_difference(target, wave_size, ours, theirs):
    """The first two paddings that differ, or None. What follows them cannot be compared."""
    # In gfx11's wave64 LLVM waits after every write of a lane mask, and we only before its next read.
    ignored = LANE_MASK_WAITS if target.startswith("gfx11") and wave_size == 64 else set()
    pairs = (((a[0], a[1] - ignored), (b[0], b[1] - ignored)) for a, b in zip(ours, theirs, strict=True))
    return next((pair for pair in pairs if pair[0] != pair[1]), None)


@pytest.mark.parametrize("count", [300, pytest.param(5000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("target", "wave_size"), CONFIGURATIONS)
def test_never_less_padding_than_llvm_and_rarely_more(target, wave_size, count):
    rules, more = set(), 0
    sequences = machine_ir.sequences(target, wave_size, count, random.Random(count))
    for texts, broken, ours, theirs in compare(target, wave_size, sequences):
        rules.add(broken)
        if difference := first_difference(target, wave_size, ours, theirs):
            (our_states, our_waits), (their_states, their_waits) = difference
            listing = "\n".join(map(str, zip(ours, theirs, texts, strict=True)))
            assert our_states >= their_states and our_waits >= their_waits, listing
            more += 1
    assert more <= count // 30
    assert len(rules) > 1


@pytest.mark.parametrize("mask", ["$vcc", "$sgpr2_sgpr3"])
@pytest.mark.parametrize("target", ["gfx1100", pytest.param("gfx1152", marks=pytest.mark.slow)])
def test_a_wave64_lane_mask_is_waited_for_as_llvm_does(target, mask):
    """Every order of four uses of one mask. Each is read next, so that both wait in the same place."""
    uses = [
        f"$vgpr0 = V_CNDMASK_B32_e64 0, $vgpr1, 0, $vgpr2, {mask}, implicit $exec",
        f"$vgpr0, {mask} = V_ADDC_U32_e64 $vgpr1, $vgpr2, {mask}, 0, implicit $exec",
        f"{mask} = V_CMP_EQ_U32_e64 $vgpr1, $vgpr2, implicit $exec",
        f"{mask} = S_MOV_B64 0",
    ]
    if mask == "$vcc":
        uses.append("$vgpr0 = V_ADDC_U32_e32 $vgpr1, $vgpr2, implicit-def $vcc, implicit $vcc, implicit $exec")
    read = f"$vgpr4_vgpr5 = V_LSHLREV_B64_e64 1, {mask}, implicit $exec"
    sequences = [[line for use in order for line in (use, read)] for order in itertools.product(uses, repeat=4)]
    for texts, broken, ours, theirs in compare(target, 64, sequences):
        assert ours == theirs, "\n".join(texts)
        assert bool(broken) == any(waits for _, waits in theirs), "\n".join(texts)


@pytest.mark.parametrize("rewritten", [False, True])
def test_the_last_write_of_a_part_of_an_operand_counts_across_a_write_of_exec(rewritten):
    def fma(result, left, right):
        return f"{result} = V_FMA_F64_e64 0, {left}, 0, {right}, 0, {right}, 0, 0, {machine_ir.MODE}"

    before, after, other = "$vgpr0_vgpr1", "$vgpr2_vgpr3", "$vgpr4_vgpr5"
    sequence = [fma(before, other, other), "$exec = S_MOV_B64 -1", fma(after, other, other)]
    sequence += [f"$vgpr{0 if rewritten else 6} = V_MOV_B32_e32 0, implicit $exec", fma(other, before, after)]
    ((_, broken, _, theirs),) = compare("gfx1100", 64, [sequence])
    assert bool(broken) == any(waits for _, waits in theirs) == (not rewritten)


@pytest.mark.parametrize(("between", "ours", "theirs"), [(18, 2, 2), (19, 1, 0), (20, 0, 0)])
def test_strict_mode_looks_back_no_further_than_llvm(between, ours, theirs):
    result, factor = "$" + "_".join(f"vgpr{index}" for index in range(32)), "$vgpr32_vgpr33"
    sequence = [
        f"{result} = V_MFMA_F32_32X32X4F16_vgprcd_e64 {factor}, {factor}, {result}, 0, 0, 0, {machine_ir.MODE}",
        *["$sgpr0 = S_MOV_B32 0"] * between,
        "$vgpr36 = V_MOV_B32_e32 $vgpr0, implicit $exec",
    ]
    ((_, broken, *paddings),) = compare("gfx950", 64, [sequence])
    assert [sum(states for states, _ in each) for each in paddings] == [ours, theirs]
    assert bool(broken) == bool(theirs)
