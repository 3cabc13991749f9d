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

/* The low dword goes into the mantissa of 2^52. */
INLINE doubles from_unsigned(longs value) { return (doubles)((value & LOW_DWORD) | UINT64_C(0x433) << 52) - 0x1p52; }

/* As class_of(). Folding the low dword into the lowest bit leaves the high dword in the same class. */
INLINE words class_bit_64(words low, words high) {
    signed_words size = (signed_words)((high & ~SIGN_BIT) | ((words)(low != 0) & 1));
    words rank = -(words)((size > 0) + (size > 0x000fffff) + (size >= 0x7ff00000));
    return pick((words)(size > 0x7ff00000), high >> 19 & 1, pick(high, 5 - rank, 6 + rank));
}

ROUTINE(class_f64, AB | A_HIGH | MASK_RESULT | NO_RESULT, chunk->flag = b << (31 - class_bit_64(a, chunk->a_high)))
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
WIDE_ROUTINE(rcp_f64, doubles, A | A_HIGH | WIDE_RESULT, settled_64(1 / a, a, b, c))
WIDE_ROUTINE(sqrt_f64, doubles, A | A_HIGH | WIDE_RESULT, settled_64(HOST(sqrt_pd)(a), a, b, c))
WIDE_ROUTINE(rsq_f64, doubles, A | A_HIGH | WIDE_RESULT, settled_64(1 / HOST(sqrt_pd)(a), a, b, c))
WIDE_ROUTINE(u32_to_f64, longs, A | WIDE_RESULT, from_unsigned(a))
WIDE_ROUTINE(i32_to_f64, longs, A | WIDE_RESULT, from_unsigned(a ^ SIGN_BIT) - 0x1p31)
WIDE_ROUTINE(f64_to_f32, doubles, A | A_HIGH, to_single(a))
WIDE_ROUTINE(f32_to_f64, longs, A | WIDE_RESULT, from_single(a))
WIDE_COMPARISON(compare_i64, signed_longs)
WIDE_COMPARISON(compare_u64, longs)
WIDE_COMPARISON(compare_f64, doubles)

/* One multiplication, while 2^b is a double. */
CHUNK_FUNCTION(unusual_exponent, words, chunk->flag = (words)(b + 1022 > 2045))
CHUNK_FUNCTION(scale_f64_chunk, words, chunk->b_high = (b + 1023) << 20, chunk->b = (words){0}, mul_f64_chunk(chunk))
HANDLER(scale_f64, AB | A_HIGH | WIDE_RESULT, unusual_exponent)
