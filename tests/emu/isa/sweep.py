"""Machine code that reaches every opcode of every encoding, written without looking at our own tables.

Each generator yields, for one opcode, a list of attempts as tuples of dwords. The attempts differ in which register
fields are set, because LLVM decodes some instructions only when the fields that they lack are zero.
"""

import struct
from itertools import product

LITERAL = 0x12345678
EXTENSIONS = (249, 250, 233, 234)  # SDWA, DPP16, DPP8 with and without fetch-inactive


def major(target):
    return 9 if target.startswith("gfx9") else int(target[3:5])


def _opcodes(count, attempts):
    return (attempts(opcode) for opcode in range(count))


def scalar(family):
    yield from _opcodes(96, lambda op: [(0x80081810 | op << 23,)])
    yield from _opcodes(29, lambda op: [(0xB0080001 | op << 23,)])
    yield from _opcodes(256, lambda op: [(0xBE880010 | op << 8,), (0xBE8800C1 | op << 8,)])
    yield from _opcodes(128, lambda op: [(0xBF000210 | op << 16,)])
    yield from _opcodes(128, lambda op: [(0xBF800000 | op << 16 | number,) for number in (1, 0)])
    first, shift = {9: (0xC0000000, 18), 12: (0xF4000000, 13)}.get(family, (0xF4000000, 18))
    bodies = [(0x20404 if family == 9 else 0x404, 20 << 25 | 16), (0x404, 0), (0, 0)]
    yield from _opcodes(64 if family == 12 else 256, lambda op: [(first | op << shift | a, b) for a, b in bodies])


def vector(family):
    yield from _opcodes(256, lambda op: [(0x7E100110 | op << 9,), (0x7E000000 | op << 9,)])
    yield from _opcodes(62, lambda op: [(0x00103110 | op << 25,)])
    yield from _opcodes(256, lambda op: [(0x7C003110 | op << 17,)])
    choices = [(288, 320, 352), (288, 320, 32), (288, 24, 32), (16, 124, 0), (288, 0, 0), (16, 0, 0), (0, 0, 0)]
    sources = [a | b << 9 | c << 18 for a, b, c in choices]
    long, packed = (0xD0000000, 0xD3800000) if family == 9 else (0xD4000000, 0xCC000000)
    yield from _opcodes(1024, lambda op: [(long | op << 16 | dst, src) for dst in (8, 126, 0) for src in sources])
    high = [(1 << 14, 3 << 27), (0, 0)]
    yield from _opcodes(128, lambda op: [(packed | op << 16 | a, src | b) for a, b in high for src in sources])
    if family == 9:  # an MFMA behind its scales
        yield from _opcodes(128, lambda op: [(0xD3AC0000, 0x00020B04, packed | op << 16 | 1 << 11, sources[0])])
    if family >= 11:
        bodies = [(0x3110 & ~a, 0x08143311 & ~b) for a, b in product((0, 0x1FE00), repeat=2)]
        yield from _opcodes(512, lambda op: [(0xC8000000 | op << 17 | a, b) for a, b in bodies])


def memory(family):
    shift = 17 if family == 9 else 18
    registers = [sum(fields) for fields in product((8 << 24, 0), (16, 0), (24 << 8, 0), (32 << 16, 0))]
    flags = (4, 0, 1 << shift - 1)
    yield from _opcodes(256, lambda op: [(0xD8000000 | op << shift | a, b) for a in flags for b in registers])
    off = {9: 0x7F, 10: 0x7D}.get(family, 0x7C)
    fields = list(product((1, 0), (off, 0), (8, 0), (24, 0), (16, 0)))
    for segment, op in product(range(3), range(128)):
        if family == 12:
            first = 0xEC000000 | segment << 24 | op << 14
            yield [(first | base, d | glc << 20 | data << 23, addr) for glc, base, d, data, addr in fields]
        else:
            segment_at, glc_at = (16, 14) if family == 11 else (14, 16)
            first = 0xDC000000 | op << 18 | segment << segment_at
            yield [(first | glc << glc_at, a | data << 8 | base << 16 | d << 24) for glc, base, d, data, a in fields]
    if family == 12:
        yield from _opcodes(256, lambda op: [(0xC4000004 | op << 14, 0x801018, 0)])
        return
    bodies = list(product((0, 1 << 14, 1 << 16), (0x04021800, 0)))
    yield from _opcodes(256, lambda op: [(0xE0000000 | op << 18 | a, b) for a, b in bodies])
    yield from _opcodes(32, lambda op: [(0xE8080000 | op % 16 << 15, 0x04021800 | op // 16 << 21)])


def graphics(family):
    shapes = list(product((1, 3, 15), (0, 1), (0, 6)))
    for op in range(256):
        if family == 12:
            for first in (0xD0000000, 0xE4000000):
                yield [(first | op << 14 | mask << 22 | short << 4 | dim, 8 << 9, 0) for mask, short, dim in shapes]
        elif family == 11:
            first = 0xF0000000 | op << 18
            yield [(first | mask << 8 | short * 0x8080 | dim << 2, 2 << 16) for mask, short, dim in shapes]
        else:
            first = 0xF0000000 | op % 128 << 18 | op >> 7
            yield [(first | mask << 8 | short * 0x9000 | dim << 3, 2 << 16) for mask, short, dim in shapes]
    yield [(0xC4000000 if family == 9 else 0xF8000000, 0)]
    yield from _opcodes(32, lambda op: [(0xCD000000 | op << 16, 0x04823110)])
    yield from _opcodes(4, lambda op: [(0xCE000000 | op << 20,)])
    yield from _opcodes(4, lambda op: [(0xC8000000 | op << 16,)])


def pack(words):
    return struct.pack(f"<{len(words)}I", *words).ljust(20, struct.pack("B", 0x34))


def every_opcode(target, parts=(scalar, vector, memory)):
    """For each opcode, its attempts as bytes, each long enough for any instruction."""
    return [[pack(words) for words in attempts] for part in parts for attempts in part(major(target))]


def vary(code, size, random):
    """`code` with other operands or modifiers, which may be no valid instruction."""
    number = int.from_bytes(code, "little")
    is_short_vector, kind = code[3] < 0x80, random.randrange(4)
    if kind == 0 and (is_short_vector or 0xCC <= code[3] <= 0xD7):
        at = 0 if is_short_vector else 32
        number = number & ~(0x1FF << at) | random.choice(EXTENSIONS) << at
        extension = random.getrandbits(32) & random.choice((0xFFFFFFFF, 0x05051506, 0xFF0D5F7E, 0x9595B57E))
        return (number % (1 << size * 8) | extension << size * 8).to_bytes(20, "little")
    if kind == 1:  # any source code, in a place where some encoding has one
        at = random.choice((0, 8, 16) if size == 4 else (32, 41, 48, 50, 56, 57))
        source = random.choice((255, random.randrange(102, 128), random.randrange(235, 255), random.randrange(256)))
        return (number & ~((0x1FF if at in (0, 32, 41, 50) else 0xFF) << at) | source << at).to_bytes(20, "little")
    for _ in range(random.randint(1, 3)):
        number ^= 1 << random.choice(
            (random.randrange(8, 18), random.randrange(size * 8), size * 8 - random.randint(1, 16))
        )
    return number.to_bytes(20, "little")
