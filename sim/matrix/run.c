/* The matrix handlers, one for each kind of sum. All write every lane, whatever EXEC holds. */
#include "sim/matrix/matrix.h"
#include "sim/vector/formats.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { SCALE_BLOCK = 32, SCALE_BIAS = 127, SCALE_NAN = 0xff, OP_SEL_C = 2 };

static const struct matrix_plan *plan_of(const struct prepared *prepared) {
    return *PREPARED_OPERANDS(const struct matrix_plan *const, prepared);
}

static size_t result_count(const struct matrix_plan *plan) { return plan->layout.d_planes * plan->layout.lanes; }

static uint32_t c_word(const struct matrix_plan *plan, struct wave *wave, size_t index) {
    const struct isa_operand *c = &plan->instruction->src[2];
    if (isa_is_immediate(c))
        return c->value;
    return wave_at(wave, plan->c_offset)[isa_is_vector(c) ? index : 0];
}

/* gfx12 packs 16-bit results two rows to a register. gfx11 uses the half of each register that op_sel picks. */
struct half_place {
    size_t word;
    unsigned shift;
};

static struct half_place half_place(const struct matrix_plan *plan, size_t index) {
    size_t lanes = plan->layout.lanes, plane = index / lanes;
    if (plan->instruction->target->generation == ISA_GFX12)
        return (struct half_place){plane / 2 * lanes + index % lanes, plane % 2 * 16};
    return (struct half_place){index, (plan->instruction->op_sel >> OP_SEL_C & 1) * 16};
}

static const struct float_format *half_format(const struct matrix_plan *plan) {
    return plan->c_type == ISA_F16 ? &format_f16 : &format_bf16;
}

static void read_float_c(const struct matrix_plan *plan, struct wave *wave, float *sums) {
    const struct isa_operand *c = &plan->instruction->src[2];
    uint32_t kept = c->neg_hi || c->abs ? INT32_MAX : UINT32_MAX, flipped = (uint32_t)c->neg << 31;
    for (size_t i = 0; i < result_count(plan); i++) {
        if (plan->c_type == ISA_F32) {
            ((uint32_t *)sums)[i] = c_word(plan, wave, i);
        } else {
            struct half_place place = half_place(plan, i);
            uint32_t word = c_word(plan, wave, place.word);
            sums[i] = (float)float_decode(half_format(plan), isa_is_vector(c) ? word >> place.shift : word);
        }
        ((uint32_t *)sums)[i] = (((uint32_t *)sums)[i] & kept) ^ flipped;
    }
}

static void write_halves(const struct matrix_plan *plan, struct wave *wave, const float *sums) {
    uint32_t *d = wave_at(wave, plan->d_offset);
    for (size_t i = 0; i < result_count(plan); i++) {
        struct half_place place = half_place(plan, i);
        uint32_t half = float_encode(half_format(plan), sums[i], (struct narrowing){.rounding = ROUND_NEAREST});
        d[place.word] = (d[place.word] & ~(0xffffU << place.shift)) | half << place.shift;
    }
}

void matrix_run_float(struct wave *wave, const struct prepared *prepared) {
    const struct matrix_plan *plan = plan_of(prepared);
    alignas(64) float a[PLANE_FLOATS], b[PLANE_FLOATS], sums[PLANE_FLOATS];
    float *d = plan->c_type == ISA_F32 ? (float *)wave_at(wave, plan->d_offset) : sums;
    const float *c = sums;
    matrix_read_a(plan, wave, a);
    matrix_read_b(plan, wave, b);
    if (plan->plain_c)
        c = (const float *)wave_at(wave, plan->c_offset);
    else if (plan->constant_c)
        c = plan->constant_c;
    else
        read_float_c(plan, wave, sums);
    plan->kernels->multiply(&plan->layout, a, b, c, d);
    if (plan->c_type != ISA_F32)
        write_halves(plan, wave, sums);
    else if (plan->flushes_always || (plan->a.type == ISA_F32 && !(wave->mode & MODE_DENORM_32_OUT)))
        matrix_flush(d, result_count(plan), FLT_MIN);
}

/* No sum of products reaches 2^24, so floats hold them exactly. */
void matrix_run_integer(struct wave *wave, const struct prepared *prepared) {
    const struct matrix_plan *plan = plan_of(prepared);
    alignas(64) float a[PLANE_FLOATS], b[PLANE_FLOATS], products[PLANE_FLOATS];
    uint32_t results[PLANE_FLOATS];
    matrix_read_a(plan, wave, a);
    matrix_read_b(plan, wave, b);
    plan->kernels->multiply(&plan->layout, a, b, matrix_zeros, products);
    for (size_t i = 0; i < result_count(plan); i++) {
        int64_t sum = (int64_t)products[i] + (int32_t)c_word(plan, wave, i);
        if (plan->instruction->clamp)
            sum = sum < INT32_MIN ? INT32_MIN : sum > INT32_MAX ? INT32_MAX : sum;
        results[i] = sum;
    }
    memcpy(wave_at(wave, plan->d_offset), results, result_count(plan) * sizeof *results);
}

/* ---- f64 ---- */

enum { DOUBLE_PLANES = 4 };

/* From gfx942 on, blgp's bits negate A, B and C. */
static void read_doubles(const struct matrix_plan *plan, struct wave *wave, unsigned source, uint32_t offset,
                         unsigned planes, double *values) {
    const struct isa_operand *operand = &plan->instruction->src[source];
    const uint32_t *words = wave_at(wave, offset);
    bool negated = operand->neg || (wave->target->generation != ISA_GFX90A && plan->instruction->blgp >> source & 1);
    for (unsigned i = 0; i < planes * MAX_LANES; i++) {
        unsigned low = i / MAX_LANES * 2 * MAX_LANES + i % MAX_LANES;
        uint64_t bits = isa_is_vector(operand) ? (uint64_t)words[low + MAX_LANES] << 32 | words[low] : operand->value;
        values[i] = double_from_bits(negated ? bits ^ DOUBLE_SIGN : bits);
    }
}

void matrix_run_double(struct wave *wave, const struct prepared *prepared) {
    const struct matrix_plan *plan = plan_of(prepared);
    const struct matrix_layout *layout = &plan->layout;
    double a[MAX_LANES], b[MAX_LANES], c[DOUBLE_PLANES * MAX_LANES];
    uint32_t *d = wave_at(wave, plan->d_offset);
    read_doubles(plan, wave, 0, plan->a.offset, 1, a);
    read_doubles(plan, wave, 1, plan->b.offset, 1, b);
    read_doubles(plan, wave, 2, plan->c_offset, layout->d_planes, c);
    for (const struct band *band = layout->bands; band != layout->bands + layout->band_count; band++)
        for (unsigned row = 0; row < BAND_ROWS; row++)
            for (unsigned column = 0; column < layout->columns; column++) {
                unsigned at = band->d[row] + column, low = at / MAX_LANES * 2 * MAX_LANES + at % MAX_LANES;
                double sum = c[at];
                for (unsigned k = 0; k < layout->depth; k++)
                    sum = fma(a[layout->a_at[k] + band->a[row]], b[layout->b_at[k] + band->b + column], sum);
                uint64_t bits = isnan(sum) ? DOUBLE_EXPONENT | DOUBLE_QUIET : double_bits(sum);
                d[low] = bits;
                d[low + MAX_LANES] = bits >> 32;
            }
}

/* ---- Block scales ---- */

/* Each group of lanes holds the E8M0 scales of 32 values of k, in the byte that op_sel and op_sel_hi pick. */
static void read_scales(const struct matrix_plan *plan, struct wave *wave, unsigned input, double *scales) {
    const struct isa_inst *instruction = plan->instruction;
    const struct isa_operand *operand = &instruction->scale[input];
    const uint32_t *words = wave_at(wave, plan->scale_offset[input]);
    unsigned byte = (instruction->op_sel >> input & 1) | (instruction->op_sel_hi >> input & 1) << 1;
    for (unsigned lane = 0; lane < MAX_LANES; lane++) {
        uint32_t word = isa_is_immediate(operand) ? operand->value : words[isa_is_vector(operand) ? lane : 0];
        uint8_t exponent = word >> 8 * byte;
        scales[lane] = exponent == SCALE_NAN ? NAN : ldexp(1, exponent - SCALE_BIAS);
    }
}

/* The two scales can be far beyond a float's range while their product is not, so they meet in a double. */
void matrix_run_scaled(struct wave *wave, const struct prepared *prepared) {
    const struct matrix_plan *plan = plan_of(prepared);
    const struct matrix_layout *layout = &plan->layout;
    alignas(64) float a[PLANE_FLOATS], b[PLANE_FLOATS], sums[PLANE_FLOATS], products[PLANE_FLOATS];
    double a_scales[MAX_LANES], b_scales[MAX_LANES];
    struct matrix_layout block = *layout;
    matrix_read_a(plan, wave, a);
    matrix_read_b(plan, wave, b);
    read_float_c(plan, wave, sums);
    read_scales(plan, wave, 0, a_scales);
    read_scales(plan, wave, 1, b_scales);
    block.depth = SCALE_BLOCK;
    for (unsigned k = 0; k < layout->depth; k += SCALE_BLOCK) {
        unsigned lane = k * MAX_LANES / layout->depth;
        memcpy(block.a_at, layout->a_at + k, SCALE_BLOCK * sizeof *block.a_at);
        memcpy(block.b_at, layout->b_at + k, SCALE_BLOCK * sizeof *block.b_at);
        plan->kernels->multiply(&block, a, b, matrix_zeros, products);
        for (const struct band *band = layout->bands; band != layout->bands + layout->band_count; band++)
            for (unsigned i = 0; i < BAND_ROWS * BAND_COLUMNS; i++) {
                unsigned row = i / BAND_COLUMNS, column = i % BAND_COLUMNS, at = band->d[row] + column;
                sums[at] += products[at] * (a_scales[lane + band->a[row]] * b_scales[lane + band->b + column]);
            }
    }
    for (size_t i = 0; i < result_count(plan); i++)
        wave_at(wave, plan->d_offset)[i] = isnan(sums[i]) ? DEFAULT_NAN : ((uint32_t *)sums)[i];
}
