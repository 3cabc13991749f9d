"""LLVM's assembler and disassembler, and our own library, as functions over lists of instructions."""

import ctypes
import faulthandler
import functools
import os
import re
import resource
import subprocess
from collections import namedtuple

from tests.support import make

TRIPLE = "amdgcn-amd-amdhsa"
Decoded = namedtuple("Decoded", "size text encoded rebuilt")


def features(target, wave_size):
    halves = ",+real-true16" if target.startswith(("gfx11", "gfx12")) else ""
    return f"+wavefrontsize{wave_size}{halves}"


@functools.cache
def _library():
    library = ctypes.CDLL("libLLVM.so.22.1")
    for part in ("TargetInfo", "TargetMC", "Disassembler"):
        getattr(library, f"LLVMInitializeAMDGPU{part}")()
    library.LLVMCreateDisasmCPUFeatures.restype = ctypes.c_void_p
    number, text = ctypes.c_uint64, ctypes.c_char_p
    library.LLVMDisasmInstruction.argtypes = [ctypes.c_void_p, text, number, number, text, number]
    return library


@functools.cache
def context(target, wave_size):
    arguments = (TRIPLE, target, features(target, wave_size))
    return _library().LLVMCreateDisasmCPUFeatures(*map(str.encode, arguments), None, 0, None, None)


@functools.cache
def disassembler(target, wave_size):
    """A function from bytes to the first instruction's (size, text), or None.

    This is llvm-mc's disassembler, called directly: the command does not say where an instruction ends.
    """
    handle, text = context(target, wave_size), ctypes.create_string_buffer(512)

    def disassemble(code):
        size = _library().LLVMDisasmInstruction(handle, code, len(code), 0, text, len(text))
        return (size, text.value.decode().strip()) if size else None

    return disassemble


def disassemble_any(target, wave_size, codes):
    """The texts of those `codes` that LLVM decodes. It crashes on some reserved values, so it runs in children."""
    disassemble, lines = disassembler(target, wave_size), []
    while len(lines) < len(codes):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                faulthandler.disable()
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                for index in range(len(lines), len(codes)):
                    os.write(writing, (disassemble(codes[index]) or (0, ""))[1].replace("\n", " ").encode() + b"\n")
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading) as answers:
            lines += [*answers.read().splitlines(), ""]  # the last stands for the one that crashed
        os.waitpid(child, 0)
    return {line for line in lines if line and "/*" not in line}


def assemble(target, wave_size, lines):
    """The bytes of each line, or None where llvm-mc refuses it."""
    command = ["llvm-mc-22", f"-triple={TRIPLE}", f"-mcpu={target}", f"-mattr={features(target, wave_size)}"]
    source = "".join(f"{line}\n.byte 0\n" for line in lines)
    done = subprocess.run([*command, "-show-encoding"], input=source, capture_output=True, text=True, check=False)
    answers = [re.search(r"encoding: \[(.*)\]", part) for part in done.stdout.split(".byte\t0")[:-1]]
    assert len(answers) == len(lines), done.stderr[-2000:]
    return [answer and bytes.fromhex(answer[1].replace("0x", "").replace(",", "")) for answer in answers]


def ask_tool(codes, *arguments):
    """The columns that tool.c gives for each byte string."""
    source = "".join(code.hex() + "\n" for code in codes)
    command = [make.built("isa-tool"), *map(str, arguments)]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    rows = [line.split("\t") for line in done.stdout.splitlines()]
    assert len(rows) == len(codes)
    return rows


def ours(target, wave_size, codes):
    """A Decoded for each byte string, or None."""
    return [Decoded(int(row[0]), *row[1:]) if row != ["-"] else None for row in ask_tool(codes, target, wave_size)]
