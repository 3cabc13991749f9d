/* Routines on 32-bit integers. They serve the 16-bit operations too, whose sources are extended first. */
#pragma once

INLINE words shifted_signed(words value, words amount) { return (words)((signed_words)value >> (signed_words)amount); }
INLINE words signed_field(words value, unsigned shift, unsigned bits) {
    return (words)((signed_words)(value << (32 - bits - shift)) >> (32 - bits));
}

INLINE words least(words a, words b) { return ON_INTEGERS(min_epi32, a, b); }
INLINE words greatest(words a, words b) { return ON_INTEGERS(max_epi32, a, b); }

/* The carry comes in as all ones, and only the top bit of the one that goes out matters. */
INLINE words sum_with_carry(struct chunk *chunk, words a, words b) {
    words sum = a + b - chunk->flag;
    chunk->flag = (a & b) | ((a | b) & ~sum);
    return sum;
}

INLINE words difference_with_borrow(struct chunk *chunk, words a, words b) {
    words difference = a - b + chunk->flag;
    chunk->flag = (~a & b) | ((~a | b) & difference);
    return difference;
}

INLINE words by_bits(words selector, words ones, words zeros) { return (selector & ones) | (~selector & zeros); }

INLINE words two_input_table(uint32_t table, words b, words c) {
    return by_bits(b, by_bits(c, splat(-(table >> 3 & 1)), splat(-(table >> 2 & 1))),
                   by_bits(c, splat(-(table >> 1 & 1)), splat(-(table & 1))));
}

INLINE words signed_bit_field(words value, words offset, words bits) {
    words top = (splat(1) << bits) >> 1;
    return ((shifted_signed(value, offset) & ((splat(1) << bits) - 1)) ^ top) - top;
}

/* Selectors 8 to 11 spread the top bit of bytes 1, 3, 5 and 7; 12 gives zeros, and the rest ones. */
INLINE words permuted_bytes(words high, words low, words selectors) {
    typedef uint8_t bytes __attribute__((vector_size(sizeof(words))));
    typedef int8_t signed_bytes __attribute__((vector_size(sizeof(words))));
    words spreads = (words)((bytes)selectors > 7);
    words index = by_bits(spreads, selectors << 1 | 0x01010101, selectors);
    words within = (index & 0x03030303) | (lane_numbers(0) & 3) * 0x04040404;
    words value = by_bits((words)((bytes)(index & 0x04040404) == 0), ON_INTEGERS(shuffle_epi8, low, within),
                          ON_INTEGERS(shuffle_epi8, high, within));
    value = by_bits(spreads, (words)((signed_bytes)value < 0), value);
    return (value & ~(words)((bytes)selectors == 12)) | (words)((bytes)selectors > 12);
}

INLINE words swapped(words value, uint32_t lower, unsigned distance) {
    return (value & lower) << distance | (value >> distance & lower);
}

INLINE words reversed(words value) {
    return swapped(
        swapped(swapped(swapped(swapped(value, 0x55555555, 1), 0x33333333, 2), 0x0f0f0f0f, 4), 0x00ff00ff, 8), 0xffff,
        16);
}

INLINE words ones_in(words value) {
    value -= value >> 1 & 0x55555555;
    value = (value & 0x33333333) + (value >> 2 & 0x33333333);
    return ((value + (value >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

/* The bits of the lanes below each lane, in the half of the wave that starts at `base`. */
INLINE words lanes_below(unsigned first, unsigned base) {
    return ON_INTEGERS(sllv_epi32, splat(1), greatest(lane_numbers(first - base), splat(0))) - 1;
}

/* Bytes 0 and 2, or 1 and 3, as 16-bit numbers. */
INLINE words byte_pairs(words value, unsigned shift, bool is_signed) {
    typedef int16_t shorts __attribute__((vector_size(sizeof(words))));
    return is_signed ? (words)((shorts)(value << (8 - shift)) >> 8) : value >> shift & 0x00ff00ff;
}

INLINE words byte_products(words a, words b, unsigned shift, uint32_t options) {
    return ON_INTEGERS(madd_epi16, byte_pairs(a, shift, options & DOT_SIGNED_A),
                       byte_pairs(b, shift, options & DOT_SIGNED_B));
}

INLINE words dot_of_bytes(words a, words b, words c, uint32_t options) {
    words products = byte_products(a, b, 0, options) + byte_products(a, b, 8, options), sum = products + c;
    if (options & DOT_CLAMPS_SIGNED)
        return pick((sum ^ products) & (sum ^ c), INT32_MAX + (c >> 31), sum);
    return options & DOT_CLAMPS_UNSIGNED ? sum | (words)(sum < c) : sum;
}

ROUTINE(move, A, a)
ROUTINE(choose, AB | CONDITION, pick(chunk->flag, b, a))
ROUTINE(add, AB, a + b)
ROUTINE(sub, AB, a - b)
ROUTINE(subrev, AB, b - a)
ROUTINE(add3, ABC, a + b + c)
ROUTINE(add_carry, AB | CONDITION | MASK_RESULT, sum_with_carry(chunk, a, b))
ROUTINE(sub_borrow, AB | CONDITION | MASK_RESULT, difference_with_borrow(chunk, a, b))
ROUTINE(subrev_borrow, AB | CONDITION | MASK_RESULT, difference_with_borrow(chunk, b, a))
ROUTINE(mad, ABC, (a * b) + c)
ROUTINE(mad_u24, ABC, (a & 0xffffff) * (b & 0xffffff) + c)
ROUTINE(mad_i24, ABC, signed_field(a, 0, 24) * signed_field(b, 0, 24) + c)
ROUTINE(min_i32, AB, least(a, b))
ROUTINE(max_i32, AB, greatest(a, b))
ROUTINE(min_u32, AB, ON_INTEGERS(min_epu32, a, b))
ROUTINE(max_u32, AB, ON_INTEGERS(max_epu32, a, b))
ROUTINE(min3_i32, ABC, least(least(a, b), c))
ROUTINE(max3_i32, ABC, greatest(greatest(a, b), c))
ROUTINE(med3_i32, ABC, greatest(least(a, b), least(greatest(a, b), c)))
ROUTINE(min3_u32, ABC, ON_INTEGERS(min_epu32, ON_INTEGERS(min_epu32, a, b), c))
ROUTINE(reverse, A, reversed(a))
ROUTINE(invert, A, ~a)
ROUTINE(bit_and, AB, (a & b))
ROUTINE(bit_or, AB, a | b)
ROUTINE(bit_xor, AB, a ^ b)
ROUTINE(or3, ABC, a | b | c)
ROUTINE(xor3, ABC, a ^ b ^ c)
ROUTINE(xnor, AB, ~(a ^ b))
ROUTINE(and_or, ABC, (a & b) | c)
ROUTINE(xor_add, ABC, (a ^ b) + c)
ROUTINE(truth_table, ABC,
        by_bits(a, two_input_table(chunk->immediate >> 4, b, c), two_input_table(chunk->immediate, b, c)))
ROUTINE(shift_left, AB, b << (a & 31))
ROUTINE(shift_right, AB, b >> (a & 31))
ROUTINE(shift_signed, AB, shifted_signed(b, a & 31))
ROUTINE(shift_left_16, AB, b << (a & 15))
ROUTINE(shift_right_16, AB, b >> (a & 15))
ROUTINE(shift_add, ABC, (a << (b & 31)) + c)
ROUTINE(add_shift, ABC, (a + b) << (c & 31))
ROUTINE(shift_or, ABC, a << (b & 31) | c)
ROUTINE(extract, ABC, a >> (b & 31) & ((splat(1) << (c & 31)) - 1))
ROUTINE(extract_signed, ABC, signed_bit_field(a, b & 31, c & 31))
ROUTINE(insert, ABC, by_bits(a, b, c))
ROUTINE(align_bits, ABC, b >> (c & 31) | a << 1 << (~c & 31))
ROUTINE(permute_bytes, ABC, permuted_bytes(a, b, c))
ROUTINE(pack, AB, (a & 0xffff) | b << 16)
ROUTINE(count_ones, AB, ones_in(a) + b)
ROUTINE(count_below_low, AB, ones_in(a &lanes_below(chunk->first, 0)) + b)
ROUTINE(count_below_high, AB, ones_in(a &lanes_below(chunk->first, 32)) + b)
ROUTINE(dot_bytes, ABC, dot_of_bytes(a, b, c, chunk->immediate))
COMPARISON(compare_i32, signed_words)
COMPARISON(compare_u32, words)
