/* Dot products of the elements within a register. The float ones add their exact products in order, lowest first,
 * rounding each sum to f32: the manuals' description, for the hardware's inner precision is not published. */
#include "sim/vector/form.h"

#include <math.h>

static int64_t element(uint64_t bits, unsigned shift, unsigned width, bool is_signed) {
    return is_signed ? sign_extend(bits >> shift, width) : (int64_t)(bits >> shift & ((1U << width) - 1));
}

static int64_t integer_dot(const struct lane *lane, unsigned width) {
    const struct form *form = lane->form;
    bool by_neg = form->row->flags & ROW_NEG_IS_SIGNED;
    bool a_signed = by_neg ? form->src[0].neg : type_is_signed(form->dst.type);
    bool b_signed = by_neg ? form->src[1].neg : type_is_signed(form->dst.type);
    int64_t sum = lane->c.i;
    for (unsigned shift = 0; shift < 32; shift += width)
        sum += element(lane->a.u, shift, width, a_signed) * element(lane->b.u, shift, width, b_signed);
    return sum;
}

/* gfx90a's dot products take denormal elements as zero. */
static double factor(const struct lane *lane, const struct float_format *format, uint64_t bits) {
    double value = float_decode(format, bits);
    bool flush = lane->form->generation == ISA_GFX90A && fabs(value) < ldexp(1, 1 - format->bias);
    return flush ? copysign(0, value) : value;
}

static double float_dot(const struct lane *lane, const struct float_format *of_a, const struct float_format *of_b) {
    double sum = lane->c.f;
    for (unsigned shift = 0; shift < 32; shift += float_width(of_a)) {
        double product = factor(lane, of_a, lane->a.u >> shift) * factor(lane, of_b, lane->b.u >> shift);
        sum = (float)sum_for_narrowing(lane, product, sum);
    }
    return isnan(sum) ? DEFAULT_NAN : sum;
}

INTEGER(dot_16, integer_dot(lane, 16))
INTEGER(dot_8, integer_dot(lane, 8))
INTEGER(dot_4, integer_dot(lane, 4))
EXACT_FLOAT(dot_f16, float_dot(lane, &format_f16, &format_f16))
EXACT_FLOAT(dot_bf16, float_dot(lane, &format_bf16, &format_bf16))
EXACT_FLOAT(dot_fp8_fp8, float_dot(lane, &format_fp8, &format_fp8))
EXACT_FLOAT(dot_fp8_bf8, float_dot(lane, &format_fp8, &format_bf8))
EXACT_FLOAT(dot_bf8_fp8, float_dot(lane, &format_bf8, &format_fp8))
EXACT_FLOAT(dot_bf8_bf8, float_dot(lane, &format_bf8, &format_bf8))

const struct lane_row dot_rows[] = {
    ROW(dot2_i32_i16, dot_16, none, ROW_SATURATES),
    ROW(dot2_u32_u16, dot_16, none, ROW_SATURATES),
    ROW(dot2c_i32_i16, dot_16, none, ROW_SATURATES),
    ROW(dot4_i32_i8, dot_8, dot_bytes, ROW_SATURATES),
    ROW(dot4c_i32_i8, dot_8, dot_bytes, ROW_SATURATES),
    ROW(dot4_u32_u8, dot_8, dot_bytes, ROW_SATURATES),
    ROW(dot4_i32_iu8, dot_8, dot_bytes, ROW_SATURATES | ROW_NEG_IS_SIGNED),
    ROW(dot8_i32_i4, dot_4, none, ROW_SATURATES),
    ROW(dot8c_i32_i4, dot_4, none, ROW_SATURATES),
    ROW(dot8_u32_u4, dot_4, none, ROW_SATURATES),
    ROW(dot8_i32_iu4, dot_4, none, ROW_SATURATES | ROW_NEG_IS_SIGNED),
    ROW(dot2_f32_f16, dot_f16, dot_f16, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(dot2acc_f32_f16, dot_f16, dot_f16, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(dot2_f32_bf16, dot_bf16, none, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(dot2acc_f32_bf16, dot_bf16, none, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(dot2_bf16_bf16, dot_bf16, none, ROW_OWN_ROUNDING | ROW_ALWAYS_FLUSHES),
    ROW(dot2_f16_f16, dot_f16, none, ROW_OWN_ROUNDING),
    ROW(dot4_f32_fp8_fp8, dot_fp8_fp8, none, ROW_OWN_ROUNDING),
    ROW(dot4_f32_fp8_bf8, dot_fp8_bf8, none, ROW_OWN_ROUNDING),
    ROW(dot4_f32_bf8_fp8, dot_bf8_fp8, none, ROW_OWN_ROUNDING),
    ROW(dot4_f32_bf8_bf8, dot_bf8_bf8, none, ROW_OWN_ROUNDING),
    END_OF_ROWS,
};
