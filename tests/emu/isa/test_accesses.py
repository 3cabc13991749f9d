"""Each opcode that LLVM knows is refused by the gate, or we know of all that LLVM says it reads, writes and counts."""

import random
import re

import pytest

from tests.emu.isa import descriptions, llvm, sweep
from tests.emu.isa.test_encodings import GENERATIONS, NOT_MODELLED, known_to_llvm, mnemonic

VCC, M0, EXEC, SCC, MODE = 106, 124, 126, 128, 129
FILES = {"SGPR": 0, "TTMP": 108, "VGPR": 256, "AGPR": 512}
PAIRS = {"FLAT_SCR": 102, "VCC": VCC, "EXEC": EXEC}
REFUSED = re.compile(
    r"s_(rfe|cbranch_._fork|cbranch_join|subvector|setvskip|alloc_vgpr|barrier_(init|join|leave)|setkill|endpgm_)"
    r"|s_(wait_event|icache_inv|prefetch_.*_pc_rel|atc_probe|scratch_|sendmsghalt)"
    r"|ds_(ordered_count|..._gs_reg)|v_(mfma_ld_scale|interp)"
)
# Where the sweep's operands are refused, by the gate or by the assembler.
MORE_LINES = [
    *(f"v_{op}ak_f16 v1, v2, v3, 0x1234" for op in ("mad", "fma")),
    *(f"v_{op}mk_f16 v1, v2, 0x1234, v3" for op in ("mad", "fma")),
    *("v_fmaak_f16 v1.l, v2.l, v3.l, 0x1234", "v_fmamk_f16 v1.l, v2.l, 0x1234, v3.l"),
    *(f"v_cndmask_b16 v1.l, v2.l, v3.l, {mask}" for mask in ("s4", "s[4:5]")),
    *(f"s_waitcnt_{counter}cnt null, 1" for counter in ("vs", "vm", "exp", "lgkm")),
    *(f"{op} -1" for op in ("s_barrier_signal", "s_barrier_signal_isfirst", "s_barrier_wait")),
    *("s_get_barrier_state s4, -1", "s_sendmsg_rtn_b32 s4, 131", "s_sendmsg_rtn_b64 s[4:5], 131"),
]


def numbers(name, wave_size):
    """A register of LLVM's in the numbering of isa_regs. Its tables name EXEC and VCC whole, at either wave size."""
    if parts := re.findall(r"([SVA]GPR|TTMP)(\d+)", name):
        return {FILES[file] + int(index) for file, index in parts}
    name = re.sub(r"_(gfx\w+|vi|ci)$", "", name)
    if pair := re.fullmatch(rf"({'|'.join(PAIRS)})(_LO|_HI)?", name):
        first = PAIRS[pair[1]]
        return {first + (pair[2] == "_HI")} if pair[2] or wave_size == 32 else {first, first + 1}
    if name in ("SRC_VCCZ", "SRC_EXECZ"):
        return numbers(name[4:-1], wave_size)
    if re.match("SGPR_NULL|SRC_(SHARED|PRIVATE)_", name):
        return set()
    return {{"M0": M0, "MODE": MODE, "SCC": SCC, "SRC_SCC": SCC}[name]}


def claims(reads, writes, counters, transfers):
    """Any float op reads MODE, which inserted code always puts back."""
    registers = {("reads", each) for each in reads - {MODE}} | {("writes", each) for each in writes}
    return registers | {("counts on", each) for each in counters} | ({("transfers", "control")} if transfers else set())


def our_claims(row):
    reads, writes = ({MODE if word == "MODE" else int(word) for word in column.split()} for column in row[1:3])
    return claims(reads, writes, row[3].split(), row[4])


def their_claims(description, target, wave_size):
    # Only on gfx90a is FLAT_SCR among the SGPRs.
    reads = description.reads - ({"FLAT_SCR"} if target != "gfx90a" else set())
    sets = (set().union(*(numbers(name, wave_size) for name in names)) for names in (reads, description.writes))
    return claims(*sets, description.counters, description.transfers)


def is_excused(text, claim, ours):
    """Whether one side may make this claim alone."""
    name, (verb, what) = mnemonic(text), claim
    if "movrel" in name and verb != "counts on" and what not in (M0, EXEC, EXEC + 1):
        return True  # M0 picks the register, and the passes take it for any
    if re.search("(save|wr)exec", name) and what == EXEC + 1:
        return True  # the op's size decides, not the wave's
    if claim in ours:
        # A read too many only keeps a register busy. LLVM counts messages by their opcode, with no flag.
        return verb == "reads" or (verb == "counts on" and re.match("s_(sendmsg|get_barrier_state|barrier_sig)", name))
    if claim == ("reads", M0):  # as the limit of LDS, which it was before gfx9
        return name.startswith("ds_") and not re.search("addtid|append|consume|gws", name)
    if claim == ("writes", MODE):  # the index mode, which the gate follows itself
        return name.startswith("s_set_gpr_idx")
    if verb == "reads":  # for messages of graphics
        return name == "s_sendmsg" and what in (EXEC, EXEC + 1)
    if verb == "writes":  # the result is tied to all of the data, and fills half
        return re.match("(s_|s_buffer_|buffer_)atomic_f?cmpswap", name) and ("reads", what) in ours
    # An operation that we do not count only makes inserted waits longer. LLVM's own waits take a load into LDS for a
    # vector memory op alone.
    return verb == "counts on" and re.search(r"^ds_nop|^buffer_(gl._|wb)?inv|[ _]lds(\b|_)", text)


def instructions(target, wave_size):
    """The mnemonic of every opcode; and the bytes of each, also with other operands and modifiers, by their text."""
    seeded = random.Random(1)
    known = known_to_llvm(target, wave_size, sweep.every_opcode(target))
    varied = [sweep.vary(code, size, seeded) for code, size, _ in known for _ in range(2)]
    texts = {text for _, _, text in known} | llvm.disassemble_any(target, wave_size, varied)
    texts = [*sorted(text for text in texts if not NOT_MODELLED.search(text)), *MORE_LINES]
    codes = zip(texts, llvm.assemble(target, wave_size, texts), strict=True)
    return {mnemonic(text) for _, _, text in known}, {text: code for text, code in codes if code}


@pytest.mark.parametrize(("target", "wave_size"), GENERATIONS)
def test_each_opcode_is_refused_or_known_as_llvm_knows_it(target, wave_size):
    mnemonics, codes = instructions(target, wave_size)
    rows = llvm.ask_tool(codes.values(), target, wave_size, "accesses")
    admitted = {text: row for text, row in zip(codes, rows, strict=True) if not row[0]}
    assert mnemonics - set(map(mnemonic, admitted)) == set(filter(REFUSED.match, mnemonics))
    wrong = []
    for (text, row), theirs in zip(admitted.items(), descriptions.describe(target, wave_size, admitted), strict=True):
        ours = our_claims(row)
        wrong += [
            f"{text}: only {'we say' if claim in ours else 'LLVM says'} that it {claim[0]} {claim[1]}"
            for claim in ours ^ their_claims(theirs, target, wave_size)
            if not is_excused(text, claim, ours)
        ]
    assert not wrong, "\n".join(wrong[:40])
