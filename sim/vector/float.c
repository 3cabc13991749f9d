/* Floating-point arithmetic of every width. A double has more than twice the precision of the narrower types, so
 * rounding their sum, product, quotient or root first to a double changes nothing. Only a fused sum needs care.
 *
 * The hardware's transcendental functions are approximations whose last bit is not published. These are rounded from
 * a more precise value, which is within the documented error. */
#include "sim/vector/form.h"
#include "sim/vector/series.h"

#include <float.h>
#include <math.h>

double settle_nan(const struct lane *lane, double result) {
    if (!isnan(result))
        return result;
    const double sources[] = {lane->a.f, lane->b.f, lane->c.f};
    for (unsigned i = 0; i < 3; i++)
        if (type_is_float(lane->form->src[i].type) && isnan(sources[i]))
            return quieted(sources[i]);
    return DEFAULT_NAN;
}

double sum_for_narrowing(const struct lane *lane, double a, double b) {
    double sum = a + b, b_part = sum - a, error = (a - (sum - b_part)) + (b - b_part);
    if (error == 0 || !isfinite(sum) || form_rounding(lane->form, lane->mode) != ROUND_NEAREST)
        return sum;
    return double_from_bits((double_bits(sum) - ((error < 0) != (sum < 0))) | 1);
}

static double fused(const struct lane *lane, double a, double b, double c) {
    return lane->form->dst.type == ISA_F64 ? fma(a, b, c) : sum_for_narrowing(lane, a * b, c);
}

/* The unfused forms round the product and flush it. */
static double rounded_product(const struct lane *lane, double product) {
    unsigned type = lane->form->dst.type;
    struct narrowing how = {.rounding = form_rounding(lane->form, lane->mode)};
    double rounded = float_decode(type_format(type), float_encode(type_format(type), product, how));
    return fabs(rounded) < smallest_normal(type) ? copysign(0, rounded) : rounded;
}

/* v_fma_mixlo and v_fma_mixhi round to f32 on the way to f16. */
static double to_single(const struct lane *lane, double value) {
    struct narrowing how = {.rounding = lane->mode >> MODE_ROUND_32_SHIFT & 3};
    return float_decode(&format_f32, float_encode(&format_f32, value, how));
}

/* Direct3D 9's rule: zero times anything is zero. */
static double legacy_product(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

static double lighting_product(double a, double b, double c) {
    return !(b > -FLT_MAX) || !(c > 0) ? -FLT_MAX : legacy_product(a, b);
}

/* Of two numbers, with -0 below +0. */
static double extreme(double a, double b, bool greatest) {
    bool a_is_less = a < b || (a == b && signbit(a));
    return a_is_less == greatest ? b : a;
}

/* Passes over a NaN, unless it signals in IEEE mode. */
static double extreme_number(const struct lane *lane, double a, double b, bool greatest) {
    if (lane->mode & MODE_IEEE && (signals(a) || signals(b)))
        return quieted(signals(a) ? a : b);
    if (isnan(b))
        return isnan(a) ? quieted(a) : a;
    return isnan(a) ? b : extreme(a, b, greatest);
}

/* IEEE 754-2019's minimum and maximum, which return a NaN. */
static double extreme_or_nan(double a, double b, bool greatest) {
    if (!isunordered(a, b))
        return extreme(a, b, greatest);
    return quieted(signals(a) || (isnan(a) && !signals(b)) ? a : b);
}

static double lesser(const struct lane *lane, double a, double b) { return extreme_number(lane, a, b, false); }
static double greater(const struct lane *lane, double a, double b) { return extreme_number(lane, a, b, true); }
static double minimum_of(double a, double b) { return extreme_or_nan(a, b, false); }
static double maximum_of(double a, double b) { return extreme_or_nan(a, b, true); }

static double median(const struct lane *lane, double a, double b, double c) {
    if (isnan(a) || isnan(b) || isnan(c))
        return lesser(lane, lesser(lane, a, b), c);
    double top = extreme(extreme(a, b, true), c, true);
    return top == a ? extreme(b, c, true) : extreme(a, top == b ? c : b, true);
}

/* Never 1, even for a tiny negative number. */
static double fraction_of(const struct lane *lane, double value) {
    unsigned type = lane->form->dst.type;
    double below_one = 1 - (type == ISA_F64 ? 0x1p-53 : type == ISA_F32 ? 0x1p-24 : 0x1p-11);
    double fraction = value - floor(value);
    return fraction > below_one ? below_one : fraction;
}

static int exponent_of(double value) { return isfinite(value) && value != 0 ? ilogb(value) + 1 : 0; }

static double scaled(const struct lane *lane, double value) {
    int64_t reach = lane->form->dst.type == ISA_F64 ? 4096 : 512; /* a narrow type's result stays an exact double */
    return ldexp(value, (int)limit(lane->b.i, -reach, reach));
}

static double power_of_two(double value) {
    if (isnan(value))
        return value;
    double bounded = value < -200 ? -200 : value > 200 ? 200 : value, whole = rint(bounded), fraction = bounded - whole;
    return ldexp(EXP2_SERIES(fraction), (int)whole);
}

static double base_two_logarithm(double value) {
    if (!(value > 0) || isinf(value))
        return log2(value);
    int whole = ilogb(value) + (ldexp(value, -ilogb(value)) >= 1.5);
    double mantissa = ldexp(value, -whole), ratio = (mantissa - 1) / (mantissa + 1);
    return whole + LOG2_SERIES(ratio);
}

/* Of an angle in turns, plus some quarter turns. The reduction is exact, so the zeros are too. */
static double sine_of(double turns, int quarters) {
    if (!isfinite(turns))
        return NAN;
    double within = turns - rint(turns), nearest = rint(4 * within), angle = 2 * M_PI * (within - nearest / 4);
    int quadrant = ((int)nearest + quarters) & 3;
    double magnitude = quadrant & 1 ? cos(angle) : sin(angle);
    if (magnitude == 0)
        return turns == 0 ? turns : 0;
    return quadrant & 2 ? -magnitude : magnitude;
}

/* A cube map's face for a direction: 0 and 1 for +x and -x, then y, then z. */
static int face_of(double x, double y, double z) {
    if (fabs(z) >= fabs(x) && fabs(z) >= fabs(y))
        return 4 + (z < 0);
    return fabs(y) >= fabs(x) ? 2 + (y < 0) : x < 0;
}

static unsigned class_of(double value, unsigned type) {
    if (isnan(value))
        return signals(value) ? 0 : 1;
    unsigned size = value == 0 ? 0 : fabs(value) < smallest_normal(type) ? 1 : isfinite(value) ? 2 : 3;
    return signbit(value) ? 5 - size : 6 + size;
}

FLOAT(add, a + b)
FLOAT(sub, a - b)
FLOAT(subrev, b - a)
FLOAT(mul, (a * b))
FLOAT(fused_mad, fused(lane, a, b, c))
FLOAT(mixed_mad, to_single(lane, fused(lane, a, b, c)))
FLOAT(mad, rounded_product(lane, (a * b)) + c)
FLOAT(legacy_mul, legacy_product(a, b))
FLOAT(legacy_mad, rounded_product(lane, legacy_product(a, b)) + c)
FLOAT(legacy_fma, sum_for_narrowing(lane, legacy_product(a, b), c))
FLOAT(lighting_mul, lighting_product(a, b, c))

EXACT_FLOAT(min, lesser(lane, a, b))
EXACT_FLOAT(max, greater(lane, a, b))
EXACT_FLOAT(min3, lesser(lane, lesser(lane, a, b), c))
EXACT_FLOAT(max3, greater(lane, greater(lane, a, b), c))
EXACT_FLOAT(minmax, greater(lane, lesser(lane, a, b), c))
EXACT_FLOAT(maxmin, lesser(lane, greater(lane, a, b), c))
EXACT_FLOAT(med3, median(lane, a, b, c))
EXACT_FLOAT(minimum, minimum_of(a, b))
EXACT_FLOAT(maximum, maximum_of(a, b))
EXACT_FLOAT(minimum3, minimum_of(minimum_of(a, b), c))
EXACT_FLOAT(maximum3, maximum_of(maximum_of(a, b), c))
EXACT_FLOAT(minimum_maximum, maximum_of(minimum_of(a, b), c))
EXACT_FLOAT(maximum_minimum, minimum_of(maximum_of(a, b), c))

FLOAT(round_down, floor(a))
FLOAT(round_up, ceil(a))
FLOAT(round_to_zero, trunc(a))
FLOAT(round_to_even, rint(a))
FLOAT(fraction, fraction_of(lane, a))
FLOAT(scale, scaled(lane, a))
FLOAT(mantissa, ldexp(a, -exponent_of(a)))
FLOAT_TO_INTEGER(exponent, exponent_of(a))
FLOAT_TO_INTEGER(in_class, lane->flag = lane->b.u >> class_of(a, lane->form->src[0].type) & 1)

FLOAT(reciprocal, 1 / a)
FLOAT(root, sqrt(a))
FLOAT(reciprocal_root, 1 / sqrt(a))
FLOAT(exponential, power_of_two(a))
FLOAT(logarithm, base_two_logarithm(a))
FLOAT(sine, sine_of(a, 0))
FLOAT(cosine, sine_of(a, 1))

EXACT_FLOAT(cube_face, face_of(a, b, c))
EXACT_FLOAT(cube_s, (double[]){-c, c, a, a, a, -a}[face_of(a, b, c)])
EXACT_FLOAT(cube_t, (double[]){-b, -b, c, -c, -b, -b}[face_of(a, b, c)])
FLOAT(cube_major, 2 * (double[]){a, b, c}[face_of(a, b, c) / 2])

const struct lane_row float_rows[] = {
    ROW(add_f32, add, add_f32, 0),
    ROW(add_f16, add, add_f32, 0),
    ROW(pk_add_f16, add, add_f32, 0),
    ROW(pk_add_f32, add, add_f32, 0),
    ROW(add_f64, add, add_f64, 0),
    ROW(sub_f32, sub, sub_f32, 0),
    ROW(sub_f16, sub, sub_f32, 0),
    ROW(subrev_f32, subrev, subrev_f32, 0),
    ROW(subrev_f16, subrev, subrev_f32, 0),
    ROW(mul_f32, mul, mul_f32, 0),
    ROW(mul_f16, mul, mul_f32, 0),
    ROW(pk_mul_f16, mul, mul_f32, 0),
    ROW(pk_mul_f32, mul, mul_f32, 0),
    ROW(mul_f64, mul, mul_f64, 0),
    ROW(fma_f32, fused_mad, fma_f32, 0),
    ROW(fmac_f32, fused_mad, fma_f32, 0),
    ROW(fmamk_f32, fused_mad, fma_f32, 0),
    ROW(fmaak_f32, fused_mad, fma_f32, 0),
    ROW(pk_fma_f32, fused_mad, fma_f32, 0),
    ROW(fma_mix_f32, fused_mad, fma_f32, 0),
    ROW(fma_f16, fused_mad, fma_to_odd, 0),
    ROW(fmac_f16, fused_mad, fma_to_odd, 0),
    ROW(fmamk_f16, fused_mad, fma_to_odd, 0),
    ROW(fmaak_f16, fused_mad, fma_to_odd, 0),
    ROW(fma_legacy_f16, fused_mad, fma_to_odd, 0),
    ROW(pk_fma_f16, fused_mad, fma_to_odd, 0),
    ROW(pk_fmac_f16, fused_mad, fma_to_odd, 0),
    ROW(fma_f64, fused_mad, fma_f64, 0),
    ROW(fmac_f64, fused_mad, fma_f64, 0),
    ROW(fma_mixlo_f16, mixed_mad, fma_f32, 0),
    ROW(fma_mixhi_f16, mixed_mad, fma_f32, 0),
    ROW(mad_f32, mad, mad_f32, ROW_ALWAYS_FLUSHES),
    ROW(mac_f32, mad, mad_f32, ROW_ALWAYS_FLUSHES),
    ROW(madmk_f32, mad, mad_f32, ROW_ALWAYS_FLUSHES),
    ROW(madak_f32, mad, mad_f32, ROW_ALWAYS_FLUSHES),
    ROW(mad_f16, mad, none, ROW_ALWAYS_FLUSHES),
    ROW(mac_f16, mad, none, ROW_ALWAYS_FLUSHES),
    ROW(madmk_f16, mad, none, ROW_ALWAYS_FLUSHES),
    ROW(madak_f16, mad, none, ROW_ALWAYS_FLUSHES),
    ROW(mad_legacy_f16, mad, none, ROW_ALWAYS_FLUSHES),
    ROW(mul_dx9_zero_f32, legacy_mul, none, 0),
    ROW(mad_legacy_f32, legacy_mad, none, ROW_ALWAYS_FLUSHES),
    ROW(fma_dx9_zero_f32, legacy_fma, none, 0),
    ROW(fmac_dx9_zero_f32, legacy_fma, none, 0),
    ROW(mullit_f32, lighting_mul, none, 0),
    ROW(min_f32, min, min_f32, ROW_SEES_SIGNALS),
    ROW(min_f16, min, min_f32, ROW_SEES_SIGNALS),
    ROW(pk_min_f16, min, min_f32, ROW_SEES_SIGNALS),
    ROW(min_num_f32, min, min_f32, ROW_SEES_SIGNALS),
    ROW(min_num_f16, min, min_f32, ROW_SEES_SIGNALS),
    ROW(pk_min_num_f16, min, min_f32, ROW_SEES_SIGNALS),
    ROW(max_f32, max, max_f32, ROW_SEES_SIGNALS),
    ROW(max_f16, max, max_f32, ROW_SEES_SIGNALS),
    ROW(pk_max_f16, max, max_f32, ROW_SEES_SIGNALS),
    ROW(max_num_f32, max, max_f32, ROW_SEES_SIGNALS),
    ROW(max_num_f16, max, max_f32, ROW_SEES_SIGNALS),
    ROW(pk_max_num_f16, max, max_f32, ROW_SEES_SIGNALS),
    ROW(min_f64, min, none, ROW_SEES_SIGNALS),
    ROW(min_num_f64, min, none, ROW_SEES_SIGNALS),
    ROW(max_f64, max, none, ROW_SEES_SIGNALS),
    ROW(max_num_f64, max, none, ROW_SEES_SIGNALS),
    ROW(min3_f32, min3, min3_f32, ROW_SEES_SIGNALS),
    ROW(min3_f16, min3, min3_f32, ROW_SEES_SIGNALS),
    ROW(min3_num_f32, min3, min3_f32, ROW_SEES_SIGNALS),
    ROW(min3_num_f16, min3, min3_f32, ROW_SEES_SIGNALS),
    ROW(max3_f32, max3, max3_f32, ROW_SEES_SIGNALS),
    ROW(max3_f16, max3, max3_f32, ROW_SEES_SIGNALS),
    ROW(max3_num_f32, max3, max3_f32, ROW_SEES_SIGNALS),
    ROW(max3_num_f16, max3, max3_f32, ROW_SEES_SIGNALS),
    ROW(minmax_f32, minmax, none, ROW_SEES_SIGNALS),
    ROW(minmax_f16, minmax, none, ROW_SEES_SIGNALS),
    ROW(minmax_num_f32, minmax, none, ROW_SEES_SIGNALS),
    ROW(minmax_num_f16, minmax, none, ROW_SEES_SIGNALS),
    ROW(maxmin_f32, maxmin, none, ROW_SEES_SIGNALS),
    ROW(maxmin_f16, maxmin, none, ROW_SEES_SIGNALS),
    ROW(maxmin_num_f32, maxmin, none, ROW_SEES_SIGNALS),
    ROW(maxmin_num_f16, maxmin, none, ROW_SEES_SIGNALS),
    ROW(med3_f32, med3, med3_f32, ROW_SEES_SIGNALS),
    ROW(med3_f16, med3, med3_f32, ROW_SEES_SIGNALS),
    ROW(med3_num_f32, med3, med3_f32, ROW_SEES_SIGNALS),
    ROW(med3_num_f16, med3, med3_f32, ROW_SEES_SIGNALS),
    ROW(minimum_f32, minimum, none, ROW_SEES_SIGNALS),
    ROW(minimum_f16, minimum, none, ROW_SEES_SIGNALS),
    ROW(minimum_f64, minimum, none, ROW_SEES_SIGNALS),
    ROW(pk_minimum_f16, minimum, none, ROW_SEES_SIGNALS),
    ROW(maximum_f32, maximum, none, ROW_SEES_SIGNALS),
    ROW(maximum_f16, maximum, none, ROW_SEES_SIGNALS),
    ROW(maximum_f64, maximum, none, ROW_SEES_SIGNALS),
    ROW(pk_maximum_f16, maximum, none, ROW_SEES_SIGNALS),
    ROW(minimum3_f32, minimum3, none, ROW_SEES_SIGNALS),
    ROW(minimum3_f16, minimum3, none, ROW_SEES_SIGNALS),
    ROW(pk_minimum3_f16, minimum3, none, ROW_SEES_SIGNALS),
    ROW(maximum3_f32, maximum3, none, ROW_SEES_SIGNALS),
    ROW(maximum3_f16, maximum3, none, ROW_SEES_SIGNALS),
    ROW(pk_maximum3_f16, maximum3, none, ROW_SEES_SIGNALS),
    ROW(minimummaximum_f32, minimum_maximum, none, ROW_SEES_SIGNALS),
    ROW(minimummaximum_f16, minimum_maximum, none, ROW_SEES_SIGNALS),
    ROW(maximumminimum_f32, maximum_minimum, none, ROW_SEES_SIGNALS),
    ROW(maximumminimum_f16, maximum_minimum, none, ROW_SEES_SIGNALS),
    ROW(floor_f32, round_down, floor_f32, ROW_OWN_ROUNDING),
    ROW(floor_f16, round_down, floor_f32, ROW_OWN_ROUNDING),
    ROW(ceil_f32, round_up, ceil_f32, ROW_OWN_ROUNDING),
    ROW(ceil_f16, round_up, ceil_f32, ROW_OWN_ROUNDING),
    ROW(trunc_f32, round_to_zero, trunc_f32, ROW_OWN_ROUNDING),
    ROW(trunc_f16, round_to_zero, trunc_f32, ROW_OWN_ROUNDING),
    ROW(rndne_f32, round_to_even, rint_f32, ROW_OWN_ROUNDING),
    ROW(rndne_f16, round_to_even, rint_f32, ROW_OWN_ROUNDING),
    ROW(floor_f64, round_down, none, ROW_OWN_ROUNDING),
    ROW(ceil_f64, round_up, none, ROW_OWN_ROUNDING),
    ROW(trunc_f64, round_to_zero, none, ROW_OWN_ROUNDING),
    ROW(rndne_f64, round_to_even, none, ROW_OWN_ROUNDING),
    ROW(fract_f32, fraction, none, 0),
    ROW(fract_f16, fraction, none, 0),
    ROW(fract_f64, fraction, none, 0),
    ROW(ldexp_f32, scale, scale_f32, 0),
    ROW(ldexp_f16, scale, none, 0),
    ROW(ldexp_f64, scale, scale_f64, 0),
    ROW(frexp_mant_f32, mantissa, none, 0),
    ROW(frexp_mant_f16, mantissa, none, 0),
    ROW(frexp_mant_f64, mantissa, none, 0),
    ROW(frexp_exp_i32_f32, exponent, none, 0),
    ROW(frexp_exp_i16_f16, exponent, none, 0),
    ROW(frexp_exp_i32_f64, exponent, none, 0),
    ROW(cmp_class_f32, in_class, class_f32, ROW_KEEPS_DENORMALS | ROW_SEES_SIGNALS),
    ROW(cmpx_class_f32, in_class, class_f32, ROW_KEEPS_DENORMALS | ROW_SEES_SIGNALS),
    ROW(cmp_class_f16, in_class, none, ROW_KEEPS_DENORMALS | ROW_SEES_SIGNALS),
    ROW(cmpx_class_f16, in_class, none, ROW_KEEPS_DENORMALS | ROW_SEES_SIGNALS),
    ROW(cmp_class_f64, in_class, class_f64, ROW_KEEPS_DENORMALS | ROW_SEES_SIGNALS),
    ROW(cmpx_class_f64, in_class, class_f64, ROW_KEEPS_DENORMALS | ROW_SEES_SIGNALS),
    ROW(rcp_f32, reciprocal, rcp_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(rcp_iflag_f32, reciprocal, rcp_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(s_rcp_f32, reciprocal, rcp_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(sqrt_f32, root, sqrt_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(s_sqrt_f32, root, sqrt_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(rsq_f32, reciprocal_root, rsq_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(s_rsq_f32, reciprocal_root, rsq_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(exp_f32, exponential, exp_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(exp_legacy_f32, exponential, exp_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(s_exp_f32, exponential, exp_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(log_f32, logarithm, log_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(log_legacy_f32, logarithm, log_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(s_log_f32, logarithm, log_f32, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(rcp_f16, reciprocal, none, ROW_OWN_ROUNDING),
    ROW(rcp_f64, reciprocal, rcp_f64, ROW_OWN_ROUNDING),
    ROW(s_rcp_f16, reciprocal, none, ROW_OWN_ROUNDING),
    ROW(sqrt_f16, root, none, ROW_OWN_ROUNDING),
    ROW(sqrt_f64, root, sqrt_f64, ROW_OWN_ROUNDING),
    ROW(s_sqrt_f16, root, none, ROW_OWN_ROUNDING),
    ROW(rsq_f16, reciprocal_root, none, ROW_OWN_ROUNDING),
    ROW(rsq_f64, reciprocal_root, rsq_f64, ROW_OWN_ROUNDING),
    ROW(s_rsq_f16, reciprocal_root, none, ROW_OWN_ROUNDING),
    ROW(exp_f16, exponential, none, ROW_OWN_ROUNDING),
    ROW(s_exp_f16, exponential, none, ROW_OWN_ROUNDING),
    ROW(log_f16, logarithm, none, ROW_OWN_ROUNDING),
    ROW(s_log_f16, logarithm, none, ROW_OWN_ROUNDING),
    ROW(sin_f32, sine, none, ROW_OWN_ROUNDING),
    ROW(sin_f16, sine, none, ROW_OWN_ROUNDING),
    ROW(cos_f32, cosine, none, ROW_OWN_ROUNDING),
    ROW(cos_f16, cosine, none, ROW_OWN_ROUNDING),
    ROW(cubeid_f32, cube_face, none, 0),
    ROW(cubesc_f32, cube_s, none, 0),
    ROW(cubetc_f32, cube_t, none, 0),
    ROW(cubema_f32, cube_major, none, 0),
    END_OF_ROWS,
};
