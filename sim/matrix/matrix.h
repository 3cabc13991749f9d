/* Matrix instructions, D = A x B + C, as tables that say where each element is.
 *
 * An input is first widened into planes of floats: plane e holds element e of every lane. In every layout a column of
 * A, a row of B and a row of D then lie in neighbouring lanes, so one offset finds each of them. Sums are fused
 * multiply-adds in the order of k, on every host. AMD does not publish the hardware's order or inner precision. */
#pragma once

#include "sim/wave.h"

enum {
    MAX_DEPTH = 128,
    MAX_PLANES = 32,
    PLANE_FLOATS = MAX_PLANES * MAX_LANES,
    BAND_ROWS = 4,
    BAND_COLUMNS = 16,
    MAX_BANDS = 32,
};

#define DEFAULT_NAN 0x7fc00000

/* Four rows of up to 16 columns of D. */
struct band {
    uint16_t a[BAND_ROWS]; /* each row's lane in A */
    uint16_t b;            /* the first column's lane in B */
    uint16_t d[BAND_ROWS]; /* each row's first column in the planes of C and D */
};

/* A(row, k) is a[a_at[k] + band.a[row]], and B(k, column) is b[b_at[k] + band.b + column]. */
struct matrix_layout {
    unsigned lanes, depth, columns, band_count;
    unsigned a_planes, b_planes, d_planes; /* of a sparse A, after its expansion */
    uint16_t a_at[MAX_DEPTH], b_at[MAX_DEPTH];
    struct band bands[MAX_BANDS];
};

/* `a_bits` and `b_bits` are the sizes of the elements. */
void matrix_lay_out(const struct isa_inst *instruction, unsigned a_bits, unsigned b_bits, struct matrix_layout *layout);

/* The loops that carry the load, for one kind of host. */
struct matrix_kernels {
    /* Each register gives two planes. */
    void (*widen_f16)(float *planes, const uint32_t *registers, unsigned register_count, unsigned lanes);
    void (*widen_bf16)(float *planes, const uint32_t *registers, unsigned register_count, unsigned lanes);
    /* Every NaN becomes DEFAULT_NAN. `d` may be `c`. Only the portable one takes bands of fewer than 16 columns. */
    void (*multiply)(const struct matrix_layout *layout, const float *a, const float *b, const float *c, float *d);
};

const struct matrix_kernels *matrix_kernels_for(enum host_simd simd);

struct matrix_input {
    uint32_t offset;
    uint8_t type;         /* enum isa_type */
    uint8_t bits;         /* of an element */
    uint8_t planes;       /* as stored */
    uint8_t negated;      /* bit 0: the even planes, bit 1: the odd ones */
    float flush_below;    /* smaller magnitudes are read as zero */
    const float *meaning; /* of each code, for elements of up to 8 bits */
};

struct matrix_plan {
    const struct isa_inst *instruction;
    const struct matrix_kernels *kernels;
    struct matrix_input a, b;
    uint32_t c_offset, d_offset, index_offset, scale_offset[2];
    uint8_t c_type;          /* enum isa_type */
    uint8_t b_swizzle;       /* MFMA's blgp, where it moves lanes */
    bool plain_c;            /* fp32 registers that the kernel can read while it writes D */
    const float *constant_c; /* the planes of a C that is zero */
    bool flushes_always;     /* gfx90a's 16-bit products have no denormals */
    struct matrix_layout layout;
};

extern const float matrix_zeros[PLANE_FLOATS];

/* ---- inputs.c ---- */

/* False if the type has no meaning here. `format` is cbsz or blgp for ISA_F8F6F4. */
bool matrix_describe_input(struct prepare_context *context, const struct isa_operand *operand, enum isa_type type,
                           unsigned format, struct matrix_input *input);
void matrix_read_a(const struct matrix_plan *plan, struct wave *wave, float *planes);
void matrix_read_b(const struct matrix_plan *plan, struct wave *wave, float *planes);
void matrix_flush(float *values, size_t count, float below);

/* ---- run.c: the handlers. Their operand is a pointer to the plan. ---- */

instruction_handler matrix_run_float, matrix_run_integer, matrix_run_double, matrix_run_scaled;
