"""The decoder, encoder and printer against LLVM's, over every opcode and seeded variations of each."""

import random
import re

import pytest

from tests.emu.isa import llvm, sweep

GENERATIONS = [
    *((target, 64) for target in ("gfx90a", "gfx942", "gfx950")),
    *((target, 32) for target in ("gfx1030", "gfx1100", "gfx1151", "gfx1201")),
    *((target, 64) for target in ("gfx1100", "gfx1201")),
]
OTHERS = [
    ("gfx9-4-generic", 64),
    ("gfx1030", 64),
    *((f"gfx{number}", 32) for number in (*range(1031, 1037), 1101, 1102, 1103, 1150, 1152, 1153, 1200)),
    *((f"gfx{family}-generic", 32) for family in ("10-3", "11", "12")),
]
# Graphics ops have no operands here. The rest are bits that LLVM takes although they mean nothing on these targets.
NOT_MODELLED = re.compile(
    r"^(image_|exp|v_interp|lds_|ds_param|ds_direct)"
    r"| nv\b|scale_offset|^v_nop .*:|^v_wmma.*(op_sel_hi|0\.159)|^s_.* offset:0x0\b"
)


def mnemonic(text):
    return re.sub(r"_e32$|_e64$", "", text.split()[0])


def known_to_llvm(target, wave_size, opcodes):
    """The first attempt at each opcode that LLVM decodes, as (bytes, size, text)."""
    disassemble = llvm.disassembler(target, wave_size)
    valid = (
        ((code, *read) for code in attempts if (read := disassemble(code)) and "/*" not in read[1])
        for attempts in opcodes
    )
    return [found for attempts in valid if (found := next(attempts, None))]


def disagreements(target, wave_size, codes):
    """Takes `codes` through LLVM's disassembler and assembler, and compares what survives. Returns that count too."""
    disassemble = llvm.disassembler(target, wave_size)
    texts = sorted(text for text in llvm.disassemble_any(target, wave_size, codes) if not NOT_MODELLED.search(text))
    cases = [(text, code) for text, code in zip(texts, llvm.assemble(target, wave_size, texts), strict=True) if code]
    decoded = llvm.ours(target, wave_size, [code for _, code in cases])
    reassembled = llvm.assemble(target, wave_size, [ours.text if ours else "" for ours in decoded])
    wrong = []
    for (text, code), ours, again in zip(cases, decoded, reassembled, strict=True):
        if not ours or ours.size != len(code) or ours.encoded != code.hex():
            wrong.append(f"decode: {text} -> {ours}")
        elif ours.rebuilt[0] == "!" or disassemble(bytes.fromhex(ours.rebuilt)) != disassemble(code):
            wrong.append(f"encode: {text} is {code.hex()}, not {ours.rebuilt}")
        elif not again or disassemble(again) != disassemble(code):
            wrong.append(f"print: {text} -> {ours.text}")
    return wrong, len(cases)


@pytest.mark.parametrize(
    ("target", "wave_size"), [*GENERATIONS, *(pytest.param(*other, marks=pytest.mark.slow) for other in OTHERS)]
)
def test_the_same_opcodes_as_llvm(target, wave_size):
    opcodes = sweep.every_opcode(target, (sweep.scalar, sweep.vector, sweep.memory, sweep.graphics))
    known = known_to_llvm(target, wave_size, opcodes)
    assert len(known) > 1200
    decoded = llvm.ours(target, wave_size, [code for code, _, _ in known])
    theirs = [(size, mnemonic(text)) for _, size, text in known]
    assert [ours and (ours.size, mnemonic(ours.text)) for ours in decoded] == theirs

    decoded = llvm.ours(target, wave_size, [attempts[0] for attempts in opcodes])
    assert {mnemonic(ours.text) for ours in decoded if ours} <= {name for _, name in theirs}


@pytest.mark.parametrize("variations", [4, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("target", "wave_size"), GENERATIONS)
def test_operands_and_modifiers(target, wave_size, variations):
    seeded = random.Random(variations)
    known = known_to_llvm(target, wave_size, sweep.every_opcode(target))
    varied = [sweep.vary(code, size, seeded) for code, size, _ in known for _ in range(variations)]
    wrong, compared = disagreements(target, wave_size, [code for code, _, _ in known] + varied)
    assert compared > 2 * len(known)
    assert not wrong, "\n".join(wrong[:40])
