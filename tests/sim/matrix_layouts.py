"""Element formats and register layouts of the matrix instructions, element by element, as AMD's matrix instruction
calculator gives them. A place is (lane, index of the element in that lane)."""

import numpy as np

# name: (exponent bits, mantissa bits, bias)
SMALL_FLOATS = {
    **{"fp8": (4, 3, 7), "bf8": (5, 2, 15), "fp8_fnuz": (4, 3, 8), "bf8_fnuz": (5, 2, 16)},
    **{"fp6": (2, 3, 1), "bf6": (3, 2, 3), "fp4": (2, 1, 1)},
}
FLOATS = {**SMALL_FLOATS, "f16": (5, 10, 15), "bf16": (8, 7, 127), "f32": (8, 23, 127), "f64": (11, 52, 1023)}
INTEGERS = {"i4": 4, "u4": 4, "i8": 8, "u8": 8, "i32": 32}


def width(kind):
    return INTEGERS.get(kind) or 1 + sum(FLOATS[kind][:2])


def decode(kind, codes):
    """Finite values only."""
    if kind in INTEGERS:
        negative = codes >> (width(kind) - 1) if kind[0] == "i" else 0
        return codes - negative * 2.0 ** width(kind)
    exponent_bits, mantissa_bits, bias = FLOATS[kind]
    exponent = (codes >> mantissa_bits & (1 << exponent_bits) - 1).astype(np.int64)
    mantissa = (codes & (1 << mantissa_bits) - 1) / 2.0**mantissa_bits + (exponent > 0)
    return np.where(codes >> (width(kind) - 1), -1, 1) * mantissa * 2.0 ** (np.maximum(exponent, 1) - bias)


def random_codes(rng, kind, shape):
    """Floats lie between 1/4 and 4, or anywhere in the formats that have few exponents."""
    codes = rng.integers(0, 1 << width(kind), shape, dtype=np.uint64)
    if kind == "i32":
        return codes >> 8
    if kind in INTEGERS or width(kind) < 8:
        return codes
    exponent_bits, mantissa_bits, bias = FLOATS[kind]
    exponents = rng.integers(bias - 2, bias + 2, shape, dtype=np.uint64)
    return codes & ~np.uint64((1 << exponent_bits) - 1 << mantissa_bits) | exponents << mantissa_bits


def pack(codes, bits, places, lanes, dwords=32):
    """Each lane's registers, given the places of every element of `codes` by its index."""
    registers = [0] * lanes
    for index in np.ndindex(codes.shape):
        for lane, element in places(*index):
            registers[lane] |= int(codes[index]) << element * bits
    return np.frombuffer(b"".join(lane.to_bytes(4 * dwords, "little") for lane in registers), np.uint32)


def unpack(registers, bits, places, lanes, shape):
    held = [int.from_bytes(lane.tobytes(), "little") for lane in registers.reshape(lanes, -1)]
    spots = (places(*index)[0] for index in np.ndindex(shape))
    return np.array([held[lane] >> at * bits & (1 << bits) - 1 for lane, at in spots], np.uint64).reshape(shape)


def mfma_input(m, depth, blocks):
    run = depth * m * blocks // 64
    return lambda block, row, k: [(block * m + k // run * m * blocks + row, k % run)]


def mfma_output(m, bits):
    height = 1 if bits == 64 else 4
    groups, side_by_side = 64 // m, -(-64 * height // (m * m))

    def places(block, row, column):
        lane = (block % side_by_side + row // height % groups * side_by_side) * m + column
        return [(lane, block * (m * m // 64) + row // (height * groups) * height + row % height)]

    return places


def gfx11_input(lanes):
    return lambda _, row, k: [(lane, k) for lane in range(row, lanes, 16)]


def gfx11_output(lanes, bits, high):
    groups = lanes // 16
    return lambda _, row, column: [(row % groups * 16 + column, row // groups * (32 // bits) + high)]


def gfx12_input(lanes, depth, bits, sparse):
    """Of a dense input, or of a sparse multiplication's B."""
    if bits == 16:
        run = 8 if sparse else 4
        if lanes == 32:
            return lambda _, row, k: [(k // run % 2 * 16 + row, k // (2 * run) * run + k % run)]
        return lambda _, row, k: [(k // run * 16 + row, k % run)]
    half = depth // 2
    run = half if lanes == 32 or half * bits == 32 else half // 2
    return lambda _, row, k: [(k // half * 16 + k % half // run * 32 + row, k % run)]


def gfx12_output(lanes):
    rows = 256 // lanes
    return lambda _, row, column: [(row // 8 * 16 + row % 8 // rows * 32 + column, row % rows)]
