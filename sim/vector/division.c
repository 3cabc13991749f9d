/* The helpers around a compiler's division and trigonometric range reduction.
 *
 * To divide, code scales both operands away from overflow and denormals (v_div_scale), refines a reciprocal, undoes
 * the scaling in the last step (v_div_fmas) and then settles the special cases (v_div_fixup). */
#include "sim/vector/form.h"

#include <math.h>

struct division_limits {
    int scale;          /* the power of two that operands are scaled by */
    int large_quotient; /* from this difference of exponents on, the quotient might overflow on the way */
    int tiny_numerator; /* up to this exponent field, the remainder might be denormal */
    int bias, precision;
};

static struct division_limits limits_of(const struct lane *lane) {
    if (lane->form->dst.type == ISA_F64)
        return (struct division_limits){128, 768, 53, 1023, 53};
    return (struct division_limits){64, 96, 23, 127, 24};
}

static int exponent_field(double value, int bias) {
    if (!isfinite(value))
        return 2 * bias + 1;
    return value == 0 || ilogb(value) + bias < 0 ? 0 : ilogb(value) + bias;
}

/* The sources are the operand to scale, the denominator and the numerator. The flag says that only one of the two is
 * scaled, and so the quotient too. */
static double scaled_operand(struct lane *lane, double operand, double denominator, double numerator) {
    struct division_limits limits = limits_of(lane);
    int below = exponent_field(denominator, limits.bias), above = exponent_field(numerator, limits.bias);
    bool large_quotient = above - below >= limits.large_quotient, tiny_quotient = above - below <= 1 - limits.bias;
    bool tiny_reciprocal = below >= 2 * limits.bias - 1;
    lane->flag = large_quotient || tiny_quotient || numerator == 0 || denominator == 0;
    if (numerator == 0 || denominator == 0)
        return DEFAULT_NAN;
    if (large_quotient)
        return operand == denominator ? ldexp(operand, limits.scale) : operand;
    if (tiny_reciprocal)
        return !tiny_quotient || operand == denominator ? ldexp(operand, -limits.scale) : operand;
    if (tiny_quotient)
        return operand == numerator ? ldexp(operand, limits.scale) : operand;
    return below == 0 || above <= limits.tiny_numerator ? ldexp(operand, limits.scale) : operand;
}

/* fma(a, b, c) * 2^-128 with one rounding. Scaling rounds again only into a denormal, and wrongly only from a tie. */
static double scaled_down_fma(double a, double b, double c) {
    const double half_unit = 0x1p-947;
    double sum = fma(a, b, c), scaled = ldexp(sum, -128);
    double error = fma(a, b, c - sum);
    if (fabs(sum - ldexp(scaled, 128)) == half_unit && error != 0)
        return copysign(ldexp(sum + copysign(half_unit, error), -128), sum);
    return scaled;
}

/* `c` is the scaled quotient so far: well above 1 if it was scaled down, and well below if it was scaled up. */
static double unscaled_fma(const struct lane *lane, double a, double b, double c) {
    int scale = !lane->flag ? 0 : fabs(c) >= 2 ? limits_of(lane).scale : -limits_of(lane).scale;
    if (lane->form->dst.type == ISA_F32)
        return ldexp(sum_for_narrowing(lane, a * b, c), scale);
    return scale < 0 ? scaled_down_fma(a, b, c) : ldexp(fma(a, b, c), scale);
}

static double settled_quotient(const struct lane *lane, double quotient, double denominator, double numerator) {
    double sign = !signbit(denominator) == !signbit(numerator) ? 1 : -1;
    if (isnan(numerator) || isnan(denominator))
        return quieted(isnan(numerator) ? numerator : denominator);
    if ((denominator == 0 && numerator == 0) || (isinf(denominator) && isinf(numerator)))
        return DEFAULT_NAN;
    if (denominator == 0 || isinf(numerator))
        return copysign(INFINITY, sign);
    if (isinf(denominator) || numerator == 0)
        return copysign(0, sign);
    struct division_limits limits = limits_of(lane);
    int difference = exponent_field(numerator, limits.bias) - exponent_field(denominator, limits.bias);
    if (difference < 1 - limits.bias - limits.precision)
        return copysign(0, sign);
    return copysign(isnan(quotient) ? INFINITY : quotient, sign);
}

/* The first 1201 bits of 2/pi after the point, and zeros. */
static const uint64_t two_over_pi[] = {
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
    0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
    0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b0000, 0,
};

/* 53 bits of 2/pi, counted in segments from the first that matters for an angle of this size. */
static double segment_of_two_over_pi(double angle, unsigned segment) {
    int exponent = exponent_field(angle, 1023), skipped = 53 * (int)segment + (exponent > 1077 ? exponent - 1077 : 0);
    if (skipped > 1200)
        return 0;
    unsigned __int128 window = (unsigned __int128)two_over_pi[skipped / 64] << 64 | two_over_pi[skipped / 64 + 1];
    uint64_t bits = (uint64_t)(window << skipped % 64 >> (128 - 53));
    return ldexp((double)bits, -53 - skipped + (exponent >= 1968 ? 128 : 0));
}

FLOAT(scale, scaled_operand(lane, a, b, c))
FLOAT(last_step, unscaled_fma(lane, a, b, c))
EXACT_FLOAT(fix_up, settled_quotient(lane, a, b, c))
EXACT_FLOAT(reduction_term, segment_of_two_over_pi(a, lane->b.u & 31))

const struct lane_row division_rows[] = {
    ROW(div_scale_f32, scale, divide_scale, 0),
    ROW(div_scale_f64, scale, divide_scale_64, 0),
    ROW(div_fmas_f32, last_step, divide_fma, ROW_KEEPS_DENORMALS),
    ROW(div_fmas_f64, last_step, divide_fma_64, ROW_KEEPS_DENORMALS),
    ROW(div_fixup_f32, fix_up, divide_fix_up, 0),
    ROW(div_fixup_f64, fix_up, divide_fix_up_64, 0),
    ROW(div_fixup_f16, fix_up, none, 0),
    ROW(div_fixup_legacy_f16, fix_up, none, 0),
    ROW(trig_preop_f64, reduction_term, none, ROW_OWN_ROUNDING),
    END_OF_ROWS,
};
