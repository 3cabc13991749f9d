"""The hazard rules against LLVM's: on random code, both add the same no-ops and waits in the same places."""

import random
import re

import pytest

from tests.isa import llvm, machine_ir

CONFIGURATIONS = [
    *((target, 64) for target in ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")),
    *((target, 32) for target in ("gfx1030", "gfx1100", "gfx1151", "gfx1201")),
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


def compare(target, wave_size, count, seed):
    """Yields, for each random sequence, its text, the rule that it breaks, our padding and LLVM's."""
    source = machine_ir.module(machine_ir.sequences(target, wave_size, count, random.Random(seed)))
    mended = machine_ir.llc(target, wave_size, source, "-run-pass=post-RA-hazard-rec,amdgpu-wait-sgpr-hazards")
    bare, theirs = (machine_ir.machine_code(target, wave_size, text) for text in (source, mended))
    ours, again = (llvm.ask_tool(codes, target, wave_size, "hazards-xnack") for codes in (bare, theirs))
    plain, padded = (llvm.ask_tool(codes, target, wave_size, "list") for codes in (bare, theirs))
    for texts, (broken, *our_texts), their_texts, (still_broken, *_) in zip(plain, ours, padded, again, strict=True):
        assert not still_broken, "\n".join(["LLVM's code fails the check:", still_broken, *their_texts])
        yield texts, broken, padding(our_texts, texts), padding(their_texts, texts)


def first_difference(target, wave_size, ours, theirs):
    """The first two paddings that differ, or None. What follows them cannot be compared."""
    # In gfx11's wave64 LLVM waits after every write of a lane mask, and we only before its next read.
    ignored = LANE_MASK_WAITS if (target, wave_size) == ("gfx1100", 64) else set()
    pairs = (((a[0], a[1] - ignored), (b[0], b[1] - ignored)) for a, b in zip(ours, theirs, strict=True))
    return next((pair for pair in pairs if pair[0] != pair[1]), None)


@pytest.mark.parametrize("count", [300, pytest.param(5000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("target", "wave_size"), CONFIGURATIONS)
def test_never_less_padding_than_llvm_and_rarely_more(target, wave_size, count):
    rules, more = set(), 0
    for texts, broken, ours, theirs in compare(target, wave_size, count, seed=count):
        rules.add(broken)
        if difference := first_difference(target, wave_size, ours, theirs):
            (our_states, our_waits), (their_states, their_waits) = difference
            listing = "\n".join(map(str, zip(ours, theirs, texts, strict=True)))
            assert our_states >= their_states and our_waits >= their_waits, listing
            more += 1
    assert more <= count // 30
    assert len(rules) > 1
