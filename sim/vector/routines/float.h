/* Routines on f32. They serve the f16 operations too, whose sources are widened first: f32 has enough precision that
 * rounding a sum or product twice changes nothing. */
#pragma once

#define SIGN_BIT 0x80000000U
#define INFINITE 0x7f800000U
#define QUIET_BIT 0x00400000U
#define DEFAULT_NAN_BITS (SIGN_BIT | INFINITE | QUIET_BIT)

INLINE signed_words magnitude(floats value) { return (signed_words)((words)value & ~SIGN_BIT); }
INLINE words is_nan(floats value) { return (words)(value != value); } // NOLINT(misc-redundant-expression)
INLINE words is_signalling(floats value) { return is_nan(value) & (words)(((words)value & QUIET_BIT) == 0); }
INLINE floats fused(floats a, floats b, floats c) { return HOST(fmadd_ps)(a, b, c); }

INLINE floats flushed(floats value) {
    return (floats)((words)value & ((words)(magnitude(value) > 0x007fffff) | SIGN_BIT));
}

/* As settle_nan(). */
INLINE words settled(floats result, floats a, floats b, floats c) {
    if (__builtin_expect(!gather_bits(is_nan(result)), 1))
        return (words)result;
    words nan =
        pick(is_nan(a), (words)a, pick(is_nan(b), (words)b, pick(is_nan(c), (words)c, splat(DEFAULT_NAN_BITS))));
    return pick(is_nan(result), nan | QUIET_BIT, (words)result);
}

#define FLOAT_ROUTINE(name, shape, ...) TYPED_ROUTINE(name, floats, shape, settled(__VA_ARGS__, a, b, c))

/* For sources that were f16, whose product is exact: the sum, rounded to odd so that it can be rounded again. */
INLINE floats fused_to_odd(floats a, floats b, floats c) {
    floats product = a * b, sum = product + c, c_part = sum - product;
    floats error = (product - (sum - c_part)) + (c - c_part);
    words inexact = (words)((error < 0) | (error > 0));
    return (floats)pick(inexact, ((words)sum - (((words)error ^ (words)sum) >> 31)) | 1, (words)sum);
}

/* As extreme_number(). Flipping a negative float's other bits makes integers of the same order. */
INLINE floats extreme(const struct chunk *chunk, floats a, floats b, bool greater) {
    words a_key = (words)a ^ (words)((signed_words)a >> 31) >> 1,
          b_key = (words)b ^ (words)((signed_words)b >> 31) >> 1;
    words a_is_less = (words)((signed_words)a_key < (signed_words)b_key);
    words result = greater ? pick(a_is_less, (words)b, (words)a) : pick(a_is_less, (words)a, (words)b);
    if (__builtin_expect(!gather_bits(is_nan(a) | is_nan(b)), 1))
        return (floats)result;
    result = pick(is_nan(b), (words)a | (is_nan(a) & QUIET_BIT), pick(is_nan(a), (words)b, result));
    if (chunk->mode & MODE_IEEE)
        result = pick(is_signalling(a), (words)a | QUIET_BIT, pick(is_signalling(b), (words)b | QUIET_BIT, result));
    return (floats)result;
}

/* As median(). */
INLINE words middle(const struct chunk *chunk, floats a, floats b, floats c) {
    floats of_ab = extreme(chunk, a, b, true), top = extreme(chunk, of_ab, c, true);
    words result = pick((words)(top == a), (words)extreme(chunk, b, c, true),
                        pick((words)(top == b), (words)extreme(chunk, a, c, true), (words)of_ab));
    return pick(is_nan(a) | is_nan(b) | is_nan(c), (words)extreme(chunk, extreme(chunk, a, b, false), c, false),
                result);
}

/* Any result is within reach of three factors, and their product is exact as a double. */
INLINE floats times_power_of_two(floats value, words exponent) {
    doubles lower = lower_doubles(value), upper = upper_doubles(value);
    for (unsigned factor = 0; factor < 3; factor++) {
        words part = greatest(least(exponent, splat(127)), splat(-126));
        lower *= lower_doubles((floats)((part + 127) << 23));
        upper *= upper_doubles((floats)((part + 127) << 23));
        exponent -= part;
    }
    return joined(lower, upper);
}

INLINE floats reciprocal_root(floats value) {
    return joined(1 / HOST(sqrt_pd)(lower_doubles(value)), 1 / HOST(sqrt_pd)(upper_doubles(value)));
}

/* As power_of_two(). */
INLINE floats exponential(floats value) {
    floats bounded = HOST(min_ps)(HOST(max_ps)(value, HOST(set1_ps)(-200)), HOST(set1_ps)(200));
    floats whole = ROUND(bounded, _MM_FROUND_TO_NEAREST_INT), fraction = bounded - whole;
    doubles lower = lower_doubles(fraction), upper = upper_doubles(fraction);
    words unscaled = (words)joined(EXP2_SERIES(lower), EXP2_SERIES(upper)), shift = (words)HOST(cvttps_epi32)(whole);
    signed_words exponent = (signed_words)((unscaled >> 23) + shift);
    words result = pick((words)(exponent > 254), splat(INFINITE), (unscaled + (shift << 23)) & (words)(exponent > 0));
    return (floats)pick(is_nan(value), (words)value, result);
}

/* As base_two_logarithm(), for a number that is not denormal. */
INLINE floats logarithm(floats value) {
    words shift = (words)((signed_words)((words)value - 0x3f400000) >> 23);
    floats mantissa = (floats)((words)value - (shift << 23)),
           whole = __builtin_convertvector((signed_words)shift, floats);
    doubles lower = (lower_doubles(mantissa) - 1) / (lower_doubles(mantissa) + 1);
    doubles upper = (upper_doubles(mantissa) - 1) / (upper_doubles(mantissa) + 1);
    words result = (words)joined(lower_doubles(whole) + LOG2_SERIES(lower), upper_doubles(whole) + LOG2_SERIES(upper));
    result = pick((words)(value == 0), splat(SIGN_BIT | INFINITE), pick((words)value, splat(DEFAULT_NAN_BITS), result));
    return (floats)pick(is_nan(value) | (words)((words)value == INFINITE), (words)value, result);
}

/* The host gives INT32_MIN for whatever does not fit. */
INLINE words to_signed(floats value) {
    return ((words)HOST(cvttps_epi32)(value) ^ (words)(value >= 0x1p31F)) & ~is_nan(value);
}

INLINE words to_unsigned(floats value) {
    words large = to_signed(value - 0x1p31F) | SIGN_BIT;
    return pick((words)(value >= 0x1p31F), large, (words)HOST(cvttps_epi32)(value)) & (words)(value > 0);
}

INLINE floats from_signed(words value) { return __builtin_convertvector((signed_words)value, floats); }

INLINE words to_bf16(floats value) {
    words bits = (words)value;
    return pick(is_nan(value), bits | QUIET_BIT, bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE words dot_of_halves(words a, words b, floats sum) {
    floats a_low, a_high, b_low, b_high;
    widen_halves(a, &a_low, &a_high);
    widen_halves(b, &b_low, &b_high);
    sum = fused(a_high, b_high, fused(a_low, b_low, flushed(sum)));
    return pick(is_nan(sum), splat(DEFAULT_NAN_BITS), (words)sum);
}

/* As class_of(). */
INLINE words class_bit(floats value) {
    signed_words size = magnitude(value);
    words rank = -(words)((size > 0) + (size > 0x007fffff) + (size >= (int)INFINITE));
    return pick(is_nan(value), (words)value >> 22 & 1, pick((words)value, 5 - rank, 6 + rank));
}

FLOAT_ROUTINE(add_f32, AB, a + b)
FLOAT_ROUTINE(sub_f32, AB, a - b)
FLOAT_ROUTINE(subrev_f32, AB, b - a)
FLOAT_ROUTINE(mul_f32, AB, (a * b))
FLOAT_ROUTINE(fma_f32, ABC, fused(a, b, c))
FLOAT_ROUTINE(fma_to_odd, ABC, fused_to_odd(a, b, c))
FLOAT_ROUTINE(mad_f32, ABC, flushed(flushed(flushed(a) * flushed(b)) + flushed(c)))
FLOAT_ROUTINE(floor_f32, A, ROUND(a, _MM_FROUND_TO_NEG_INF))
FLOAT_ROUTINE(ceil_f32, A, ROUND(a, _MM_FROUND_TO_POS_INF))
FLOAT_ROUTINE(trunc_f32, A, ROUND(a, _MM_FROUND_TO_ZERO))
FLOAT_ROUTINE(rint_f32, A, ROUND(a, _MM_FROUND_TO_NEAREST_INT))
FLOAT_ROUTINE(scale_f32, AB, times_power_of_two(a, chunk->b))
FLOAT_ROUTINE(rcp_f32, A, flushed(1 / flushed(a)))
FLOAT_ROUTINE(sqrt_f32, A, HOST(sqrt_ps)(flushed(a)))
FLOAT_ROUTINE(rsq_f32, A, reciprocal_root(flushed(a)))
FLOAT_ROUTINE(exp_f32, A, exponential(a))
FLOAT_ROUTINE(log_f32, A, logarithm(flushed(a)))
TYPED_ROUTINE(min_f32, floats, AB, extreme(chunk, a, b, false))
TYPED_ROUTINE(max_f32, floats, AB, extreme(chunk, a, b, true))
TYPED_ROUTINE(min3_f32, floats, ABC, extreme(chunk, extreme(chunk, a, b, false), c, false))
TYPED_ROUTINE(max3_f32, floats, ABC, extreme(chunk, extreme(chunk, a, b, true), c, true))
TYPED_ROUTINE(med3_f32, floats, ABC, middle(chunk, a, b, c))
ROUTINE(i32_to_f32, A, from_signed(a))
ROUTINE(u32_to_f32, A, from_signed(a >> 16) * 0x1p16F + from_signed(a & 0xffff))
ROUTINE(byte_to_f32, A, from_signed(a & 0xff))
TYPED_ROUTINE(f32_to_i32, floats, A, to_signed(a))
TYPED_ROUTINE(f32_to_u32, floats, A, to_unsigned(a))
TYPED_ROUTINE(to_f16_pair, floats, AB, to_half(a) | to_half(b) << 16)
TYPED_ROUTINE(to_bf16_pair, floats, AB, to_bf16(a) | to_bf16(b) << 16)
ROUTINE(dot_f16, ABC, dot_of_halves(a, b, (floats)c))
COMPARISON(compare_f32, floats)
ROUTINE(class_f32, AB | MASK_RESULT | NO_RESULT, chunk->flag = b << (31 - class_bit((floats)a)))
