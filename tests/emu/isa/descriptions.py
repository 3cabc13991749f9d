"""What LLVM's instruction tables say that an instruction reads, writes and counts.

No command prints those tables and the C interface hides them, so they are read out of a disassembler's context. The
structures are those of the one version of the library that llvm.py loads, and each entry proves its own number.
"""

import ctypes as c
import functools
import re
import subprocess
from collections import namedtuple

from tests.emu.isa import llvm

Description = namedtuple("Description", "reads writes counters transfers")
TRANSFERS = 1 << 5 | 1 << 7 | 1 << 10 | 1 << 11  # MCID's Return, Call, Branch and IndirectBranch
COUNTERS = {"vm": 1 << 32, "lgkm": 1 << 34}  # SIInstrFlags


def _structure(**fields):
    return type("Structure", (c.Structure,), {"_fields_": list(fields.items())})


MCInstrDesc = _structure(
    **{"opcode": c.c_uint16, "operands": c.c_uint16, "definitions": c.c_uint8, "size": c.c_uint8},
    **{"schedule": c.c_uint16, "implicit_uses": c.c_uint8, "implicit_definitions": c.c_uint8},
    **{"operand_offset": c.c_uint16, "implicit_offset": c.c_uint16, "flags": c.c_uint64, "target_flags": c.c_uint64},
)
MCInstrInfo = _structure(last=c.c_size_t)  # the description of opcode 0; the others lie below it
MCRegisterDesc = _structure(name=c.c_uint32, rest=c.c_uint32 * 5)
MCRegisterInfo = _structure(
    methods=c.c_void_p, registers=c.POINTER(MCRegisterDesc), rest=c.c_void_p * 7, names=c.c_size_t
)
Context = _structure(
    first=c.c_void_p * 10, registers=c.POINTER(MCRegisterInfo), chip=c.c_void_p, instructions=c.POINTER(MCInstrInfo)
)


@functools.cache
def _entry(context, opcode):
    """The table's entry, and the names of the registers that it reads and writes implicitly."""
    tables = Context.from_address(context)
    last, registers = tables.instructions[0].last, tables.registers[0]
    entry = MCInstrDesc.from_address(last - opcode * c.sizeof(MCInstrDesc))
    assert entry.opcode == opcode, "LLVM's tables have a new layout"
    implicit = c.c_uint16 * (entry.implicit_uses + entry.implicit_definitions)
    numbers = implicit.from_address(last + c.sizeof(MCInstrDesc) + 2 * entry.implicit_offset)
    names = [c.string_at(registers.names + registers.registers[number].name).decode() for number in numbers]
    return entry, names[: entry.implicit_uses], names[entry.implicit_uses :]


def describe(target, wave_size, lines):
    """A Description of each line of assembly. Registers have LLVM's names, such as VGPR2_VGPR3 and EXEC."""
    features = llvm.features(target, wave_size)
    command = ["llvm-mc-22", f"-triple={llvm.TRIPLE}", f"-mcpu={target}", f"-mattr={features}", "-show-inst"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, check=True)
    descriptions = []
    for text in done.stdout.split("<MCInst #")[1:]:
        opcode = text.split()[0]
        entry, uses, definitions = _entry(llvm.context(target, wave_size), int(opcode))
        operands = re.findall(r"<MCOperand (?:Reg:(\w*))?", text)
        reads = {*operands[entry.definitions :], *uses} - {""}
        writes = {*operands[: entry.definitions], *definitions} - {""}
        counters = {counter for counter, flag in COUNTERS.items() if entry.target_flags & flag}
        descriptions.append(Description(reads, writes, counters, bool(entry.flags & TRANSFERS)))
    assert len(descriptions) == len(lines)
    return descriptions
