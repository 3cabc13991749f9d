/* gfx950's conversions to and from fp8, fp6 and fp4 with a scale. All are one loop over a lane's elements, which lie
 * packed across up to 32 registers. The scale is the exponent of the last source: widening multiplies by it, and
 * narrowing divides. */
#include "sim/memory/lanes.h"
#include "sim/vector/prepare.h"

#include <math.h>

enum layout {
    PACKED,      /* the elements are in the first source */
    TWO_SOURCES, /* they come from the first two in turn */
    STOCHASTIC,  /* as PACKED, and the second source seeds the rounding */
};

struct scaled_row {
    uint16_t op;
    uint8_t count, layout;
    const struct float_format *to, *from;
};

#define SCALED(prefix, to, from, count, layout)                                                                        \
    {OP_v_cvt_scalef32_##prefix##to##_##from, count, layout, &format_##to, &format_##from}
#define BYTE_ROWS(small)                                                                                               \
    SCALED(pk_, small, f32, 2, TWO_SOURCES), SCALED(pk_, small, f16, 2, PACKED), SCALED(pk_, small, bf16, 2, PACKED),  \
        SCALED(pk_, f32, small, 2, PACKED), SCALED(pk_, f16, small, 2, PACKED), SCALED(pk_, bf16, small, 2, PACKED)
#define STOCHASTIC_ROWS(prefix, small, count)                                                                          \
    SCALED(prefix, small, f32, count, STOCHASTIC), SCALED(prefix, small, f16, count, STOCHASTIC),                      \
        SCALED(prefix, small, bf16, count, STOCHASTIC)
#define SIX_BIT_ROWS(small)                                                                                            \
    SCALED(2xpk16_, small, f32, 32, TWO_SOURCES), SCALED(pk32_, small, f16, 32, PACKED),                               \
        SCALED(pk32_, small, bf16, 32, PACKED), SCALED(pk32_, f32, small, 32, PACKED),                                 \
        SCALED(pk32_, f16, small, 32, PACKED), SCALED(pk32_, bf16, small, 32, PACKED)

static const struct scaled_row rows[] = {
    BYTE_ROWS(fp8),
    BYTE_ROWS(bf8),
    BYTE_ROWS(fp4),
    SIX_BIT_ROWS(fp6),
    SIX_BIT_ROWS(bf6),
    STOCHASTIC_ROWS(sr_, fp8, 1),
    STOCHASTIC_ROWS(sr_, bf8, 1),
    STOCHASTIC_ROWS(sr_pk_, fp4, 2),
    STOCHASTIC_ROWS(sr_pk32_, fp6, 32),
    STOCHASTIC_ROWS(sr_pk32_, bf6, 32),
    SCALED(, f32, fp8, 1, PACKED),
    SCALED(, f32, bf8, 1, PACKED),
    SCALED(, f16, fp8, 1, PACKED),
    SCALED(, f16, bf8, 1, PACKED),
};

struct scaled_plan {
    const struct scaled_row *row;
    struct place src[3];
    uint32_t dst;
    unsigned source_bit, result_bit; /* where the first element starts */
};

enum { MAX_DWORDS = 32 };

static uint32_t dword_of(struct wave *wave, const struct place *place, unsigned lane, unsigned dword) {
    if (place->kind == PLACE_CONSTANT)
        return (uint32_t)place->value;
    return wave_at(wave, place->value)[place->kind == PLACE_ROW ? dword * wave->lanes + lane : dword];
}

static double element_at(struct wave *wave, const struct place *place, unsigned lane, unsigned bit,
                         const struct float_format *format) {
    uint64_t bits = dword_of(wave, place, lane, bit / 32);
    if (bit % 32 + float_width(format) > 32)
        bits |= (uint64_t)dword_of(wave, place, lane, bit / 32 + 1) << 32;
    double value = float_decode(format, (uint32_t)(bits >> bit % 32));
    value = place->abs ? fabs(value) : value;
    return place->neg ? -value : value;
}

static void convert_lane(struct wave *wave, const struct scaled_plan *plan, unsigned lane) {
    const struct scaled_row *row = plan->row;
    unsigned from_bits = float_width(row->from), to_bits = float_width(row->to),
             sources = 1 + (row->layout == TWO_SOURCES);
    int exponent = (int)(dword_of(wave, &plan->src[row->layout == PACKED ? 1 : 2], lane, 0) >> 23 & 0xff);
    double scale = exponent == 0xff ? NAN : ldexp(1, to_bits > from_bits ? exponent - 127 : 127 - exponent);
    struct narrowing how = {.saturate = wave->mode & MODE_FP16_OVERFLOW && row->to->exponent_bits < 8};
    if (row->layout == STOCHASTIC)
        how = (struct narrowing){ROUND_STOCHASTIC, how.saturate, dword_of(wave, &plan->src[1], lane, 0)};

    uint32_t results[MAX_DWORDS];
    for (unsigned i = 0; i < row->count; i++) {
        unsigned bit = plan->source_bit + i / sources * from_bits;
        double value = element_at(wave, &plan->src[i % sources], lane, bit, row->from) * scale;
        results[i] = float_encode(row->to, isnan(value) ? DEFAULT_NAN : value, how);
        how.random = how.random << 1 ^ (how.random >> 31 ? 197 : 0);
    }
    for (unsigned bit = 0; bit < row->count * to_bits; bit += 2) {
        unsigned position = plan->result_bit + bit;
        uint32_t *dword = &wave_at(wave, plan->dst)[position / 32 * wave->lanes + lane];
        *dword = (*dword & ~(3U << position % 32)) | (results[bit / to_bits] >> bit % to_bits & 3) << position % 32;
    }
}

struct scaled_operands {
    const struct scaled_plan *plan;
};

static void convert(struct wave *wave, const struct prepared *prepared) {
    FOR_EACH_LANE (lane, wave_exec(wave))
        convert_lane(wave, PREPARED_OPERANDS(const struct scaled_operands, prepared)->plan, lane);
}

/* Elements that fill a byte or a word are placed by op_sel: its low bits for the source, its high ones for the result.
 * The decoder has already moved the bit of a 16-bit operand to its `select`. */
static void place_elements(const struct isa_inst *inst, struct scaled_plan *plan) {
    unsigned source_bits = plan->row->count * float_width(plan->row->from);
    unsigned result_bits = plan->row->count * float_width(plan->row->to);
    plan->source_bit = select_shift(inst->src[0].select);
    if (source_bits < 32)
        plan->source_bit += source_bits * (inst->op_sel & (source_bits == 8 ? 3 : 1));
    plan->result_bit = result_bits == 8 ? 8 * (inst->op_sel >> 2) : select_shift(inst->dst.select);
}

bool prepare_scaled(struct prepare_context *context, const struct isa_inst *inst, struct prepared *prepared) {
    const struct scaled_row *row = rows, *end = rows + sizeof rows / sizeof rows[0];
    while (row < end && row->op != inst->op)
        row++;
    if (row == end || inst->clamp || inst->omod)
        return false;
    struct scaled_plan *plan = prepare_allocate(context, sizeof *plan);
    *plan = (struct scaled_plan){.row = row, .dst = destination_offset(context, &inst->dst)};
    for (unsigned i = 0; i < 3; i++)
        plan->src[i] = source_place(context, &inst->src[i]);
    place_elements(inst, plan);
    PREPARED_OPERANDS(struct scaled_operands, prepared)->plan = plan;
    prepared->run = convert;
    return true;
}
