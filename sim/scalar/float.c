/* The scalar floating-point operations of gfx11.5 and gfx12. Each works on doubles and rounds once, as MODE says. */
#include "sim/scalar/scalar.h"
#include "sim/vector/formats.h"

#include <math.h>

static const struct float_format *format_of(enum isa_type type) { return type == ISA_F16 ? &format_f16 : &format_f32; }

static uint32_t flushed(const struct float_format *format, uint32_t bits) {
    uint32_t sign = 1U << (float_width(format) - 1);
    return (bits & (sign - 1)) >> format->mantissa_bits ? bits : bits & sign;
}

static double widen(const struct wave *wave, enum isa_type type, uint32_t bits) {
    bool kept = wave->mode & (type == ISA_F16 ? MODE_DENORM_16_64_IN : MODE_DENORM_32_IN);
    return float_decode(format_of(type), kept ? bits : flushed(format_of(type), bits));
}

static enum rounding rounding_of(const struct wave *wave, enum isa_type type) {
    return wave->mode >> (type == ISA_F16 ? MODE_ROUND_16_64_SHIFT : MODE_ROUND_32_SHIFT) & 3;
}

static uint32_t narrow(const struct wave *wave, enum isa_type type, double value, enum rounding rounding) {
    struct narrowing how = {.rounding = rounding, .saturate = type == ISA_F16 && wave->mode & MODE_FP16_OVERFLOW};
    uint32_t bits = float_encode(format_of(type), value, how);
    bool kept = wave->mode & (type == ISA_F16 ? MODE_DENORM_16_64_OUT : MODE_DENORM_32_OUT);
    return kept ? bits : flushed(format_of(type), bits);
}

static double source(const struct wave *wave, const struct prepared *prepared, unsigned index) {
    enum isa_type type = prepared->site->instruction->src[index].type;
    return widen(wave, type, scalar_source32(wave, prepared, index));
}

static bool is_signalling(double value) { return isnan(value) && !(double_bits(value) & DOUBLE_QUIET); }
static double quiet(double value) { return isnan(value) ? double_from_bits(double_bits(value) | DOUBLE_QUIET) : value; }

/* An inexact sum is rounded to odd, so that narrowing it is the only rounding that shows. */
static double sum(double a, double b, enum rounding rounding) {
    double total = a + b, b_part = total - a, error = (a - (total - b_part)) + (b - b_part);
    if (total == 0 && rounding == ROUND_DOWN)
        return -(-a - b);
    if (!isfinite(total) || error == 0 || double_bits(total) & 1)
        return total;
    return nextafter(total, error > 0 ? INFINITY : -INFINITY);
}

enum nan_rule { NAN_LOSES, NAN_WINS, SIGNALLING_NAN_WINS };

static double extreme(double a, double b, bool greatest, enum nan_rule rule) {
    if (rule != NAN_LOSES && (is_signalling(a) || is_signalling(b)))
        return is_signalling(a) ? a : b;
    if (isnan(a) || isnan(b))
        return rule == NAN_WINS ? (isnan(a) ? a : b) : (isnan(b) ? a : b);
    bool a_is_less = a < b || (a == b && signbit(a));
    return a_is_less == greatest ? b : a;
}

#define BOTH(name) OP_##name##_f32 : case OP_##name##_f16

static double calculate(const struct wave *wave, const struct prepared *prepared, enum rounding rounding) {
    double a = source(wave, prepared, 0), b = source(wave, prepared, 1);
    enum nan_rule by_mode = wave->mode & MODE_IEEE ? SIGNALLING_NAN_WINS : NAN_LOSES;
    /* clang-format off */
    switch (prepared->site->instruction->op) {
    case BOTH(s_ceil): return ceil(a);
    case BOTH(s_floor): return floor(a);
    case BOTH(s_trunc): return trunc(a);
    case BOTH(s_rndne): return nearbyint(a);
    case BOTH(s_add): return sum(a, b, rounding);
    case BOTH(s_sub): return sum(a, isnan(b) ? b : -b, rounding);
    case BOTH(s_mul): return a * b;
    case BOTH(s_fmac): case OP_s_fmaak_f32: case OP_s_fmamk_f32: return sum(a * b, source(wave, prepared, 2), rounding);
    case BOTH(s_min): return extreme(a, b, false, by_mode);
    case BOTH(s_max): return extreme(a, b, true, by_mode);
    case BOTH(s_min_num): return extreme(a, b, false, NAN_LOSES);
    case BOTH(s_max_num): return extreme(a, b, true, NAN_LOSES);
    case BOTH(s_minimum): return extreme(a, b, false, NAN_WINS);
    case BOTH(s_maximum): return extreme(a, b, true, NAN_WINS);
    case OP_s_cvt_f32_i32: return (int32_t)scalar_source32(wave, prepared, 0);
    case OP_s_cvt_f32_u32: return scalar_source32(wave, prepared, 0);
    case OP_s_cvt_hi_f32_f16: return widen(wave, ISA_F16, scalar_source32(wave, prepared, 0) >> 16);
    default: return a; /* between the two float types */
    }
    /* clang-format on */
}

SCALAR_HANDLER(run_arithmetic) {
    enum isa_type type = prepared->site->instruction->dst.type;
    enum rounding rounding = rounding_of(wave, type);
    scalar_result32(wave, prepared, narrow(wave, type, quiet(calculate(wave, prepared, rounding)), rounding));
}

SCALAR_HANDLER(run_to_integer) {
    bool is_signed = prepared->site->instruction->dst.type == ISA_I32;
    double value = source(wave, prepared, 0);
    double clamped = is_signed ? fmin(fmax(value, INT32_MIN), INT32_MAX) : fmin(fmax(value, 0), UINT32_MAX);
    scalar_result32(wave, prepared, isnan(value) ? 0 : (uint32_t)(int64_t)clamped);
}

SCALAR_HANDLER(run_pack_halves) {
    uint32_t low = narrow(wave, ISA_F16, quiet(source(wave, prepared, 0)), ROUND_TO_ZERO);
    uint32_t high = narrow(wave, ISA_F16, quiet(source(wave, prepared, 1)), ROUND_TO_ZERO);
    scalar_result32(wave, prepared, low | high << 16);
}

SCALAR_HANDLER(run_compare) {
    double a = source(wave, prepared, 0), b = source(wave, prepared, 1);
    enum isa_relation relation = a < b ? ISA_LESS : a == b ? ISA_EQUAL : a > b ? ISA_GREATER : ISA_UNORDERED;
    wave->sgpr[SLOT_SCC] = (isa_info(prepared->site->instruction)->relation & relation) != 0;
}

static bool is_float(const struct isa_operand *operand) { return operand->type == ISA_F16 || operand->type == ISA_F32; }

instruction_handler *scalar_float_handler(const struct isa_inst *instruction) {
    if (is_float(&instruction->dst))
        return run_arithmetic;
    if (!is_float(&instruction->src[0]))
        return NULL;
    if (isa_info(instruction)->compares)
        return run_compare;
    return instruction->op == OP_s_cvt_pk_rtz_f16_f32 ? run_pack_halves : run_to_integer;
}
