/* Routines on 64-bit values. A chunk's even lanes are joined into one host vector, and its odd lanes into another. */
#pragma once

#define LOW_DWORD UINT64_C(0xffffffff)

struct wide_chunk {
    longs a, b, c, flag;
    uint32_t immediate;
};

INLINE longs even_lanes(words low, words high) { return ((longs)low & LOW_DWORD) | (longs)high << 32; }
INLINE longs odd_lanes(words low, words high) { return (longs)low >> 32 | ((longs)high & ~LOW_DWORD); }

/* The same two shuffles take the values apart again. */
INLINE words in_two_halves(struct chunk *chunk, longs function(struct wide_chunk *)) {
    struct wide_chunk even = {even_lanes(chunk->a, chunk->a_high), even_lanes(chunk->b, chunk->b_high),
                              even_lanes(chunk->c, chunk->c_high), .immediate = chunk->immediate};
    struct wide_chunk odd = {odd_lanes(chunk->a, chunk->a_high), odd_lanes(chunk->b, chunk->b_high),
                             odd_lanes(chunk->c, chunk->c_high), .immediate = chunk->immediate};
    words even_result = (words)function(&even), odd_result = (words)function(&odd);
    chunk->flag = (words)odd_lanes((words)even.flag, (words)odd.flag);
    chunk->high = (words)odd_lanes(even_result, odd_result);
    return (words)even_lanes(even_result, odd_result);
}

#define WIDE_ROUTINE(name, type, shape, ...)                                                                           \
    INLINE longs name##_half(struct wide_chunk *half) {                                                                \
        __attribute__((unused)) type a = (type)half->a, b = (type)half->b, c = (type)half->c;                          \
        return (longs)(__VA_ARGS__);                                                                                   \
    }                                                                                                                  \
    ROUTINE(name, shape, in_two_halves(chunk, name##_half))

#define WIDE_COMPARISON(name, type)                                                                                    \
    WIDE_ROUTINE(name, type, AB | A_HIGH | B_HIGH | MASK_RESULT | NO_RESULT,                                           \
                 half->flag = RELATED(longs, half->immediate, a, b))

INLINE longs unsigned_product(longs a, longs b) { return (longs)ON_INTEGERS(mul_epu32, a, b); }
INLINE longs signed_product(longs a, longs b) { return (longs)ON_INTEGERS(mul_epi32, a, b); }

/* The flag's top bit is bit 64 of the sum. */
INLINE longs sum_of_65_bits(struct wide_chunk *half, longs a, longs b, bool is_signed) {
    longs sum = a + b, carry = (a & b) | ((a | b) & ~sum);
    half->flag = is_signed ? carry ^ a ^ b : carry;
    return sum;
}

INLINE longs shifted_signed_64(longs value, longs amount) {
    longs top = ((longs){0} + DOUBLE_SIGN) >> amount;
    return (value >> amount ^ top) - top;
}

INLINE longs is_nan_64(doubles value) { return (longs)(value != value); } // NOLINT(misc-redundant-expression)
INLINE longs nan_or(doubles value, longs other) {
    return (longs)pick((words)is_nan_64(value), (words)value, (words)other);
}

/* As settle_nan(). */
INLINE longs settled_64(doubles result, doubles a, doubles b, doubles c) {
    if (__builtin_expect(!gather_bits((words)is_nan_64(result)), 1))
        return (longs)result;
    longs nan = nan_or(a, nan_or(b, nan_or(c, (longs){0} + (DOUBLE_SIGN | DOUBLE_EXPONENT))));
    return (longs)pick((words)is_nan_64(result), (words)(nan | DOUBLE_QUIET), (words)result);
}

typedef float half_floats __attribute__((vector_size(sizeof(words) / 2)));
typedef uint32_t half_words __attribute__((vector_size(sizeof(words) / 2)));

INLINE doubles from_single(longs value) {
    return __builtin_convertvector((half_floats) __builtin_convertvector(value, half_words), doubles);
}

INLINE longs to_single(doubles value) {
    return __builtin_convertvector((half_words) __builtin_convertvector(value, half_floats), longs);
}

ROUTINE(move_64, A | A_HIGH | WIDE_RESULT, chunk->high = chunk->a_high, a)
WIDE_ROUTINE(mul_high_u32, longs, AB, unsigned_product(a, b) >> 32)
WIDE_ROUTINE(mul_high_i32, longs, AB, signed_product(a, b) >> 32)
WIDE_ROUTINE(mad_u64, longs, ABC | C_HIGH | WIDE_RESULT | MASK_RESULT,
             sum_of_65_bits(half, unsigned_product(a, b), c, false))
WIDE_ROUTINE(mad_i64, longs, ABC | C_HIGH | WIDE_RESULT | MASK_RESULT,
             sum_of_65_bits(half, signed_product(a, b), c, true))
WIDE_ROUTINE(shift_left_64, longs, AB | B_HIGH | WIDE_RESULT, b << (a & 63))
WIDE_ROUTINE(shift_right_64, longs, AB | B_HIGH | WIDE_RESULT, b >> (a & 63))
WIDE_ROUTINE(shift_signed_64, longs, AB | B_HIGH | WIDE_RESULT, shifted_signed_64(b, a & 63))
WIDE_ROUTINE(shift_add_64, longs, ABC | A_HIGH | C_HIGH | WIDE_RESULT, (a << (b & 7)) + c)
WIDE_ROUTINE(add_f64, doubles, AB | A_HIGH | B_HIGH | WIDE_RESULT, settled_64(a + b, a, b, c))
WIDE_ROUTINE(mul_f64, doubles, AB | A_HIGH | B_HIGH | WIDE_RESULT, settled_64((a * b), a, b, c))
WIDE_ROUTINE(fma_f64, doubles, ABC | A_HIGH | B_HIGH | C_HIGH | WIDE_RESULT,
             settled_64(HOST(fmadd_pd)(a, b, c), a, b, c))
WIDE_ROUTINE(f64_to_f32, doubles, A | A_HIGH, to_single(a))
WIDE_ROUTINE(f32_to_f64, longs, A | WIDE_RESULT, from_single(a))
WIDE_COMPARISON(compare_i64, signed_longs)
WIDE_COMPARISON(compare_u64, longs)
WIDE_COMPARISON(compare_f64, doubles)
