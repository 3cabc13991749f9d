/* Conversions between integers and floats of every width. Widening the source and narrowing the result is most of
 * the work, and that happens around these functions. */
#include "sim/vector/form.h"

#include <math.h>

/* A whole number, limited to a range. NaN becomes 0. */
static int64_t bounded(double whole, int64_t low, int64_t high) {
    return isnan(whole) ? 0 : whole<(double)low ? low : whole>(double) high ? high : (int64_t)whole;
}

static int64_t to_destination(const struct lane *lane, double whole) {
    unsigned type = lane->form->dst.type;
    int64_t high = (INT64_C(1) << (type_bits(type) - type_is_signed(type))) - 1;
    return bounded(whole, type_is_signed(type) ? -high - 1 : 0, high);
}

static int64_t halves(int64_t low, int64_t high) { return (low & 0xffff) | (high & 0xffff) << 16; }
static int64_t signed_norm(double value) { return bounded(rint(value * INT16_MAX), -INT16_MAX, INT16_MAX); }
static int64_t unsigned_norm(double value) { return bounded(rint(value * UINT16_MAX), 0, UINT16_MAX); }

static int64_t with_byte(uint64_t word, unsigned index, uint64_t byte) {
    return (int64_t)((word & ~(UINT64_C(0xff) << 8 * index)) | byte << 8 * index);
}

static int64_t encoded(const struct lane *lane, const struct float_format *format, double value, enum rounding rounding,
                       uint32_t random) {
    bool saturate = lane->mode & MODE_FP16_OVERFLOW && format != &format_bf16;
    if (format == &format_f16 && !(lane->mode & MODE_DENORM_16_64_OUT) && fabs(value) < smallest_normal(ISA_F16))
        value = copysign(0, value);
    return float_encode(format, isnan(value) ? quieted(value) : value, (struct narrowing){rounding, saturate, random});
}

static int64_t encoded_pair(const struct lane *lane, const struct float_format *format, enum rounding rounding) {
    int64_t low = encoded(lane, format, lane->a.f, rounding, 0), high = encoded(lane, format, lane->b.f, rounding, 0);
    return low | high << float_width(format);
}

static double stochastic(const struct lane *lane) {
    const struct float_format *format = type_format(lane->form->dst.type);
    return float_decode(format, encoded(lane, format, lane->a.f, ROUND_STOCHASTIC, lane->b.u));
}

static const struct float_format *fp8(const struct lane *lane) {
    return byte_float_format(lane->form->generation, false);
}
static const struct float_format *bf8(const struct lane *lane) {
    return byte_float_format(lane->form->generation, true);
}

static int64_t stochastic_byte(const struct lane *lane, const struct float_format *format) {
    return with_byte(lane->old, lane->form->op_sel >> 2, encoded(lane, format, lane->a.f, ROUND_STOCHASTIC, lane->b.u));
}

static double decoded(const struct float_format *format, uint64_t bits) {
    double value = float_decode(format, bits & 0xff);
    return isnan(value) ? DEFAULT_NAN : value;
}

/* gfx12 picks the byte with op_sel, its two bits reversed. CDNA picks it with SDWA. */
static double decoded_byte(const struct lane *lane, const struct float_format *format) {
    return decoded(format, lane->a.u >> (16 * (lane->form->op_sel & 1) + 8 * (lane->form->op_sel >> 1 & 1)));
}

static uint64_t decoded_pair(const struct float_format *format, uint64_t bits) {
    uint64_t low = float_encode(&format_f32, decoded(format, bits), (struct narrowing){0});
    return low | (uint64_t)float_encode(&format_f32, decoded(format, bits >> 8), (struct narrowing){0}) << 32;
}

FLOAT(resize, a)
EXACT_FLOAT(resize_exactly, a)
EXACT_FLOAT(from_integer, (double)lane->a.i)
EXACT_FLOAT(from_byte_0, (uint8_t)lane->a.u)
EXACT_FLOAT(from_byte_1, (uint8_t)(lane->a.u >> 8))
EXACT_FLOAT(from_byte_2, (uint8_t)(lane->a.u >> 16))
EXACT_FLOAT(from_byte_3, (uint8_t)(lane->a.u >> 24))
EXACT_FLOAT(from_sixteenths, (double)sign_extend(lane->a.u, 4) / 16)
FLOAT_TO_INTEGER(truncate, to_destination(lane, trunc(a)))
FLOAT_TO_INTEGER(to_floor, to_destination(lane, floor(a)))
FLOAT_TO_INTEGER(to_nearest, to_destination(lane, floor(a + 0.5)))
FLOAT_TO_INTEGER(to_signed_norm, halves(signed_norm(a), signed_norm(b)))
FLOAT_TO_INTEGER(to_unsigned_norm, halves(unsigned_norm(a), unsigned_norm(b)))
FLOAT_TO_INTEGER(floats_to_i16, halves(bounded(a, INT16_MIN, INT16_MAX), bounded(b, INT16_MIN, INT16_MAX)))
FLOAT_TO_INTEGER(floats_to_u16, halves(bounded(a, 0, UINT16_MAX), bounded(b, 0, UINT16_MAX)))
FLOAT_TO_INTEGER(to_byte, with_byte(lane->c.u, lane->b.u & 3, bounded(rint(a), 0, UINT8_MAX)))
FLOAT_TO_INTEGER(to_byte_in_place, with_byte(lane->old, lane->b.u & 3, bounded(rint(a), 0, UINT8_MAX)))
INTEGER(integers_to_i16, halves(limit(a, INT16_MIN, INT16_MAX), limit(b, INT16_MIN, INT16_MAX)))
INTEGER(integers_to_u16, halves(limit(a, 0, UINT16_MAX), limit(b, 0, UINT16_MAX)))
INTEGER(to_truncated_f16_pair, encoded_pair(lane, &format_f16, ROUND_TO_ZERO))
INTEGER(to_f16_pair, encoded_pair(lane, &format_f16, ROUND_NEAREST))
INTEGER(to_bf16_pair, encoded_pair(lane, &format_bf16, ROUND_NEAREST))
INTEGER(to_fp8_pair, encoded_pair(lane, fp8(lane), ROUND_NEAREST))
INTEGER(to_bf8_pair, encoded_pair(lane, bf8(lane), ROUND_NEAREST))
EXACT_FLOAT(to_stochastic_half, stochastic(lane))
INTEGER(to_stochastic_fp8, stochastic_byte(lane, fp8(lane)))
INTEGER(to_stochastic_bf8, stochastic_byte(lane, bf8(lane)))
EXACT_FLOAT(from_fp8, decoded_byte(lane, fp8(lane)))
EXACT_FLOAT(from_bf8, decoded_byte(lane, bf8(lane)))
UNSIGNED(from_fp8_pair, decoded_pair(fp8(lane), a))
UNSIGNED(from_bf8_pair, decoded_pair(bf8(lane), a))

const struct lane_row conversion_rows[] = {
    ROW(cvt_f16_f32, resize, move, 0),
    ROW(cvt_f32_f16, resize, move, 0),
    ROW(cvt_f32_f64, resize, f64_to_f32, 0),
    ROW(cvt_f64_f32, resize, f32_to_f64, 0),
    ROW(cvt_f32_bf16, resize_exactly, none, 0),
    ROW(cvt_f32_i32, from_integer, i32_to_f32, 0),
    ROW(cvt_f16_i16, from_integer, i32_to_f32, 0),
    ROW(cvt_f16_u16, from_integer, i32_to_f32, 0),
    ROW(cvt_f32_u32, from_integer, u32_to_f32, 0),
    ROW(cvt_f64_i32, from_integer, i32_to_f64, 0),
    ROW(cvt_f64_u32, from_integer, u32_to_f64, 0),
    ROW(cvt_f32_ubyte0, from_byte_0, byte_to_f32, 0),
    ROW(cvt_f32_ubyte1, from_byte_1, none, 0),
    ROW(cvt_f32_ubyte2, from_byte_2, none, 0),
    ROW(cvt_f32_ubyte3, from_byte_3, none, 0),
    ROW(cvt_off_f32_i4, from_sixteenths, none, 0),
    ROW(cvt_i32_f32, truncate, f32_to_i32, 0),
    ROW(cvt_u32_f32, truncate, f32_to_u32, 0),
    ROW(cvt_i32_f64, truncate, none, 0),
    ROW(cvt_u32_f64, truncate, none, 0),
    ROW(cvt_i16_f16, truncate, none, 0),
    ROW(cvt_u16_f16, truncate, none, 0),
    ROW(cvt_floor_i32_f32, to_floor, none, 0),
    ROW(cvt_nearest_i32_f32, to_nearest, none, 0),
    ROW(cvt_norm_i16_f16, to_signed_norm, none, 0),
    ROW(cvt_pk_norm_i16_f16, to_signed_norm, none, 0),
    ROW(cvt_pk_norm_i16_f32, to_signed_norm, none, 0),
    ROW(cvt_norm_u16_f16, to_unsigned_norm, none, 0),
    ROW(cvt_pk_norm_u16_f16, to_unsigned_norm, none, 0),
    ROW(cvt_pk_norm_u16_f32, to_unsigned_norm, none, 0),
    ROW(cvt_pk_i16_f32, floats_to_i16, none, 0),
    ROW(cvt_pk_u16_f32, floats_to_u16, none, 0),
    ROW(cvt_pk_u8_f32, to_byte, none, 0),
    ROW(cvt_pkaccum_u8_f32, to_byte_in_place, none, 0),
    ROW(cvt_pk_i16_i32, integers_to_i16, none, 0),
    ROW(cvt_pk_u16_u32, integers_to_u16, none, 0),
    ROW(cvt_pk_rtz_f16_f32, to_truncated_f16_pair, none, 0),
    ROW(cvt_pk_f16_f32, to_f16_pair, to_f16_pair, 0),
    ROW(cvt_pk_bf16_f32, to_bf16_pair, to_bf16_pair, 0),
    ROW(cvt_pk_fp8_f32, to_fp8_pair, none, 0),
    ROW(cvt_pk_bf8_f32, to_bf8_pair, none, 0),
    ROW(cvt_sr_f16_f32, to_stochastic_half, none, ROW_OWN_ROUNDING),
    ROW(cvt_sr_bf16_f32, to_stochastic_half, none, ROW_OWN_ROUNDING),
    ROW(cvt_sr_fp8_f32, to_stochastic_fp8, none, ROW_OWN_OP_SEL),
    ROW(cvt_sr_bf8_f32, to_stochastic_bf8, none, ROW_OWN_OP_SEL),
    ROW(cvt_f32_fp8, from_fp8, none, ROW_OWN_OP_SEL),
    ROW(cvt_f32_bf8, from_bf8, none, ROW_OWN_OP_SEL),
    ROW(cvt_pk_f32_fp8, from_fp8_pair, none, 0),
    ROW(cvt_pk_f32_bf8, from_bf8_pair, none, 0),
    END_OF_ROWS,
};
