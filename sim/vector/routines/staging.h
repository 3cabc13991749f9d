/* Routines for the steps around an operation: modifiers, halves of registers, and moves between lanes. */
#pragma once

INLINE words widened_half(words pairs, uint32_t immediate) {
    words half = pairs >> (immediate & 31);
    floats value, unused;
    widen_halves(half, &value, &unused);
    if (immediate & WIDEN_KEEPS_SIGNALS)
        return (words)value & ~(is_nan(value) & ~(half << 13) & QUIET_BIT);
    return (words)value;
}

INLINE words clamped(floats value, uint32_t mode) {
    words result = pick((words)(value > 1), splat(0x3f800000), (words)value & (words)(value > 0));
    return mode & MODE_DX10_CLAMP ? result : pick(is_nan(value), (words)value, result);
}

/* B is the register as it was, C the bits that stay, and A_HIGH the bits of the value that count. */
INLINE words placed(const struct chunk *chunk, words value) {
    return (chunk->b & chunk->c) | (value & chunk->a_high) << chunk->immediate;
}

ROUTINE(set_sign, ABC, (a & b) ^ c)
TYPED_ROUTINE(flush, floats, A, chunk->mode & chunk->immediate ? a : flushed(a))
TYPED_ROUTINE(clamp, floats, A, clamped(a, chunk->mode | chunk->immediate))
ROUTINE(widen, A, widened_half(a, chunk->immediate))
ROUTINE(narrow, ABC | A_HIGH, placed(chunk, to_half((floats)a)))
ROUTINE(place_field, ABC | A_HIGH, placed(chunk, a))

INLINE uint32_t scalar_input(struct wave *wave, const struct step *step, enum step_input input) {
    return step->constants >> input & 1 ? step->input[input] : *wave_at(wave, step->input[input]);
}

static void permute_rows_routine(struct wave *wave, const struct prepared *prepared) {
    const struct step *step = step_of(prepared);
    const uint32_t *source = wave_at(wave, step->input[INPUT_A]);
    const words low_selectors = splat(scalar_input(wave, step, INPUT_B));
    const words high_selectors = splat(scalar_input(wave, step, INPUT_C));
    const uint64_t exec = wave_exec(wave),
                   present = step->input[INPUT_A_HIGH] | (uint64_t)step->input[INPUT_B_HIGH] << 32;
    const uint64_t readable = step->immediate & PERMUTE_FETCHES_INACTIVE ? UINT64_MAX : exec;
    words *result = (words *)wave_at(wave, step->dst);
    uint64_t found = 0;
    for (unsigned first = 0; first < wave->lanes; first += WIDTH) {
        unsigned row = 16 * (step->immediate >> 2 * (first / 16) & 3);
        words lanes = lane_numbers(first);
        words positions = pick(lanes << 28, high_selectors, low_selectors) >> (lanes << 2 & 31) & 15;
        words is_found = spread_bits(present >> first) & (words)((splat(readable >> row) >> positions & 1) == 1);
        *result++ = from_row(source + row, positions) & is_found;
        found |= gather_bits(is_found) << first;
    }
    uint64_t enabled = 15 * _pdep_u64(step->input[INPUT_C_HIGH], 0x1111111111111111);
    wave_set_sgpr64(wave, SLOT_DPP_EXEC, exec & enabled & (step->immediate & PERMUTE_READS_ZERO ? UINT64_MAX : found));
}
