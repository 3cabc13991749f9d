/* Reads A and B into planes of floats, which hold every value of every input type but f64 exactly. */
#include "sim/matrix/matrix.h"
#include "sim/vector/formats.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

enum { XF32_BITS = (int)0xffffe000, CODES = 256 };

/* The first five are in the order of cbsz and blgp. */
enum small_type { FP8, BF8, FP6, BF6, FP4, FP8_FNUZ, BF8_FNUZ, UINT8, INT8, UINT4, INT4, SMALL_TYPES };

static const struct float_format *const small_formats[] = {&format_fp8, &format_bf8,      &format_fp6,     &format_bf6,
                                                           &format_fp4, &format_fp8_fnuz, &format_bf8_fnuz};

static float meanings[SMALL_TYPES][CODES];

static void fill_meanings(void) {
    for (unsigned code = 0; code < CODES; code++) {
        for (unsigned type = FP8; type <= BF8_FNUZ; type++)
            meanings[type][code] = (float)float_decode(small_formats[type], code);
        meanings[UINT8][code] = meanings[UINT4][code] = code;
        meanings[INT8][code] = (int8_t)code;
        meanings[INT4][code] = (int8_t)(code << 4) >> 4;
    }
}

static bool describe_small(enum small_type type, struct matrix_input *input) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_meanings);
    input->bits = type <= BF8_FNUZ ? float_width(small_formats[type]) : type <= INT8 ? 8 : 4;
    input->meaning = meanings[type];
    return true;
}

bool matrix_describe_input(struct prepare_context *context, const struct isa_operand *operand, enum isa_type type,
                           unsigned format, struct matrix_input *input) {
    enum isa_generation generation = context->target->generation;
    *input = (struct matrix_input){.offset = source_offset(context, operand), .type = type};
    switch (type) {
    case ISA_F16:
    case ISA_BF16:
        input->bits = 16;
        input->negated = operand->neg | operand->neg_hi << 1;
        input->flush_below = generation != ISA_GFX90A ? 0 : type == ISA_F16 ? 0x1p-14F : FLT_MIN;
        return true;
    case ISA_F32:
    case ISA_XF32:
    case ISA_F64: input->bits = type == ISA_F64 ? 64 : 32; return true;
    case ISA_FP8: return describe_small(generation == ISA_GFX942 ? FP8_FNUZ : FP8, input);
    case ISA_BF8: return describe_small(generation == ISA_GFX942 ? BF8_FNUZ : BF8, input);
    case ISA_I8:
    case ISA_IU8: return describe_small(type == ISA_I8 || operand->neg ? INT8 : UINT8, input);
    case ISA_IU4: return describe_small(operand->neg ? INT4 : UINT4, input);
    case ISA_F8F6F4: return format <= FP4 && describe_small(format, input);
    default: return false;
    }
}

void matrix_flush(float *values, size_t count, float below) {
    typedef int32_t four_words __attribute__((vector_size(16), aligned(4)));
    int32_t limit;
    memcpy(&limit, &below, sizeof limit);
    for (four_words *bits = (four_words *)values; bits != (four_words *)(values + count); bits++)
        *bits &= ((*bits & INT32_MAX) >= limit) | INT32_MIN;
}

/* Six-bit elements straddle registers. */
static void widen_small(const struct matrix_input *input, const uint32_t *registers, unsigned lanes, float *planes) {
    for (unsigned bit = 0; bit < input->planes * input->bits; bit += input->bits, planes += lanes) {
        const uint32_t *low = registers + bit / 32 * lanes, *high = bit % 32 + input->bits > 32 ? low + lanes : low;
        for (unsigned lane = 0; lane < lanes; lane++)
            planes[lane] =
                input->meaning[((uint64_t)high[lane] << 32 | low[lane]) >> bit % 32 & ((1 << input->bits) - 1)];
    }
}

static void widen(const struct matrix_plan *plan, const struct matrix_input *input, struct wave *wave, float *planes) {
    const uint32_t *registers = wave_at(wave, input->offset);
    unsigned lanes = wave->lanes, count = input->planes * lanes;
    if (input->type == ISA_F16)
        plan->kernels->widen_f16(planes, registers, input->planes / 2, lanes);
    else if (input->type == ISA_BF16)
        plan->kernels->widen_bf16(planes, registers, input->planes / 2, lanes);
    else if (input->type == ISA_F32)
        memcpy(planes, registers, count * sizeof(float));
    else if (input->type == ISA_XF32)
        for (unsigned i = 0; i < count; i++)
            ((uint32_t *)planes)[i] = isnan(((const float *)registers)[i]) ? DEFAULT_NAN : registers[i] & XF32_BITS;
    else
        widen_small(input, registers, lanes, planes);

    if (input->flush_below != 0)
        matrix_flush(planes, count, input->flush_below);
    else if (input->type == ISA_F32 && !(wave->mode & MODE_DENORM_32_IN))
        matrix_flush(planes, count, FLT_MIN);
    for (unsigned i = 0; input->negated && i < count; i++)
        if (input->negated >> (i / lanes % 2) & 1)
            planes[i] = -planes[i];
}

/* Of every four elements a sparse A stores two, and the index register says which in two bits each. That register
 * holds several sets of indices when one is short. */
static void expand_sparse(const struct matrix_plan *plan, struct wave *wave, const float *stored, float *planes) {
    const struct isa_inst *instruction = plan->instruction;
    const uint32_t *indices = wave_at(wave, plan->index_offset);
    unsigned lanes = wave->lanes, set_bits = 2 * plan->a.planes;
    unsigned set = isa_is_cdna(wave->target) ? (instruction->cbsz ? 0 : instruction->abid) : instruction->op_sel & 3;
    /* Where a lane's share is under a register, the lower half of a wave64 stores the upper half's too. */
    bool folded = set_bits > plan->layout.a_planes;
    memset(planes, 0, sizeof(float) * plan->layout.a_planes * lanes);
    for (unsigned lane = 0; lane < lanes; lane++)
        for (unsigned element = 0; element < plan->layout.a_planes / 2; element++) {
            unsigned from_lane = folded ? lane % 32 : lane;
            unsigned from_element = folded ? element + lane / 32 * plan->a.planes / 2 : element;
            unsigned position = indices[from_lane] >> (set * set_bits + 2 * from_element) % 32 & 3;
            planes[(element / 2 * 4 + position) * lanes + lane] += stored[from_element * lanes + from_lane];
        }
}

void matrix_read_a(const struct matrix_plan *plan, struct wave *wave, float *planes) {
    if (!isa_info(plan->instruction)->matrix.sparse) {
        widen(plan, &plan->a, wave, planes);
        return;
    }
    alignas(64) float stored[PLANE_FLOATS / 2];
    widen(plan, &plan->a, wave, stored);
    expand_sparse(plan, wave, stored, planes);
}

/* For each value of blgp, which 16 lanes each 16 lanes read. */
static const uint8_t swizzles[8][4] = {{0, 1, 2, 3}, {0, 1, 0, 1}, {2, 3, 2, 3}, {1, 2, 3, 0},
                                       {0, 0, 0, 0}, {1, 1, 1, 1}, {2, 2, 2, 2}, {3, 3, 3, 3}};

void matrix_read_b(const struct matrix_plan *plan, struct wave *wave, float *planes) {
    widen(plan, &plan->b, wave, planes);
    for (unsigned plane = 0; plan->b_swizzle && plane < plan->b.planes; plane++, planes += MAX_LANES) {
        float groups[4][16];
        memcpy(groups, planes, sizeof groups);
        for (unsigned group = 0; group < 4; group++)
            memcpy(planes + 16 * group, groups[swizzles[plan->b_swizzle][group]], sizeof *groups);
    }
}
