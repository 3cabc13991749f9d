/* Conversions between doubles and the narrower formats, in integer arithmetic: the host's rounding mode has no say. */
#include "sim/vector/formats.h"

const struct float_format format_f32 = {8, 23, 127, SPECIALS_IEEE};
const struct float_format format_f16 = {5, 10, 15, SPECIALS_IEEE};
const struct float_format format_bf16 = {8, 7, 127, SPECIALS_IEEE};
const struct float_format format_fp8 = {4, 3, 7, SPECIALS_TOP_NAN};
const struct float_format format_bf8 = {5, 2, 15, SPECIALS_IEEE};
const struct float_format format_fp8_fnuz = {4, 3, 8, SPECIALS_FNUZ};
const struct float_format format_bf8_fnuz = {5, 2, 16, SPECIALS_FNUZ};
const struct float_format format_fp6 = {2, 3, 1, SPECIALS_NONE};
const struct float_format format_bf6 = {3, 2, 3, SPECIALS_NONE};
const struct float_format format_fp4 = {2, 1, 1, SPECIALS_NONE};

static uint32_t sign_bit(const struct float_format *format) { return UINT32_C(1) << (float_width(format) - 1); }

static uint32_t largest_finite(const struct float_format *format) {
    switch (format->specials) {
    case SPECIALS_IEEE: return sign_bit(format) - (1U << format->mantissa_bits) - 1;
    case SPECIALS_TOP_NAN: return sign_bit(format) - 2;
    default: return sign_bit(format) - 1;
    }
}

double float_decode(const struct float_format *format, uint32_t bits) {
    uint64_t sign = bits & sign_bit(format) ? DOUBLE_SIGN : 0;
    uint64_t magnitude = bits & (sign_bit(format) - 1);
    uint64_t aligned = magnitude << (52 - format->mantissa_bits);
    if (magnitude > largest_finite(format))
        return double_from_bits(sign | DOUBLE_EXPONENT | aligned);
    if (magnitude >> format->mantissa_bits)
        return double_from_bits(sign | (aligned + ((uint64_t)(1023 - format->bias) << 52)));
    if (format->specials == SPECIALS_FNUZ && sign && !magnitude)
        return double_from_bits(DOUBLE_SIGN | DOUBLE_EXPONENT | DOUBLE_QUIET);
    double unit = double_from_bits((uint64_t)(1024 - format->bias - format->mantissa_bits) << 52);
    return double_from_bits(sign | double_bits((double)(uint32_t)magnitude * unit));
}

/* An infinity if `fraction` is 0, else a NaN; or what the format has in their place. */
static uint32_t encode_special(const struct float_format *format, uint32_t sign, uint64_t fraction) {
    if (format->specials == SPECIALS_FNUZ)
        return sign_bit(format);
    if (format->specials != SPECIALS_IEEE)
        return sign | (sign_bit(format) - 1);
    uint32_t payload = (uint32_t)(fraction >> (52 - format->mantissa_bits));
    if (fraction && !payload)
        payload = 1U << (format->mantissa_bits - 1);
    return sign | (largest_finite(format) + 1) | payload;
}

static bool truncates(struct narrowing how, bool negative) {
    return how.rounding == ROUND_TO_ZERO || how.rounding == (negative ? ROUND_UP : ROUND_DOWN);
}

/* What to add to `significand` so that dropping its low `dropped` bits rounds it. */
static uint64_t rounding_increment(struct narrowing how, bool negative, uint64_t significand, unsigned dropped) {
    if (how.rounding == ROUND_NEAREST)
        return (UINT64_C(1) << (dropped - 1)) - 1 + (significand >> dropped & 1);
    if (how.rounding == ROUND_STOCHASTIC)
        return (uint64_t)how.random << 32 >> (64 - dropped);
    return truncates(how, negative) ? 0 : (UINT64_C(1) << dropped) - 1;
}

uint32_t float_encode(const struct float_format *format, double value, struct narrowing how) {
    uint64_t bits = double_bits(value), fraction = bits & ~(DOUBLE_SIGN | DOUBLE_EXPONENT);
    uint32_t sign = bits & DOUBLE_SIGN ? sign_bit(format) : 0;
    int biased = (int)(bits >> 52 & 0x7ff);
    if (biased == 0x7ff)
        return encode_special(format, sign, fraction);

    /* The significand's leading one carries into the exponent field, which therefore starts one short. */
    uint64_t significand = biased ? fraction | UINT64_C(1) << 52 : fraction;
    int field = biased - 1024 + format->bias, dropped = 52 - format->mantissa_bits;
    if (field < 0) {
        dropped = dropped - field > 63 ? 63 : dropped - field;
        field = 0;
    }
    significand += rounding_increment(how, sign, significand, dropped);
    uint64_t magnitude = ((uint64_t)field << format->mantissa_bits) + (significand >> dropped);
    if (magnitude > largest_finite(format))
        return how.saturate || truncates(how, sign) ? sign | largest_finite(format) : encode_special(format, sign, 0);
    return !magnitude && format->specials == SPECIALS_FNUZ ? 0 : sign | (uint32_t)magnitude;
}
