/* A vector ALU instruction in the shape that both ways of running it start from.
 *
 * Most operations compute each lane from that lane's sources alone. Such an operation is a row: a function for one
 * lane, which defines it, and perhaps a routine that gives the same bits with the host's vector instructions. A
 * function sees numbers, not encodings: integers extended to 64 bits and floats widened to doubles. So one function
 * serves every width, and selects, modifiers, rounding and denormals are dealt with once, around it. */
#pragma once

#include "sim/vector/formats.h"
#include "sim/vector/routines.h"
#include "sim/wave.h"

struct form;

struct lane {
    union number a, b, c;
    uint32_t old; /* the destination's first dword */
    unsigned index;
    bool flag; /* in: the lane's bit of the condition or carry. Out: its bit of the mask result */
    uint32_t mode;
    const struct form *form;
};

typedef union number lane_function(struct lane *lane);

enum row_flag {
    ROW_SATURATES = 1 << 0,       /* `clamp` limits the integer result to its type */
    ROW_ALWAYS_FLUSHES = 1 << 1,  /* denormal sources and results become zero, whatever MODE says */
    ROW_KEEPS_DENORMALS = 1 << 2, /* sources never do */
    ROW_OWN_ROUNDING = 1 << 3,    /* MODE's rounding has no say */
    ROW_SEES_SIGNALS = 1 << 4,    /* the result depends on whether a NaN signals */
    ROW_RAW = 1 << 5,             /* float sources arrive as their bits */
    ROW_LOW_BITS = 1 << 6,        /* bits above a 16-bit source cannot reach the result */
    ROW_OWN_OP_SEL = 1 << 7,      /* the function reads form.op_sel */
    ROW_NEG_IS_SIGNED = 1 << 8,   /* a source's `neg` says that its elements are signed */
};

struct lane_row {
    lane_function *function;
    uint16_t op;     /* enum isa_op */
    uint8_t routine; /* enum routine */
    uint16_t flags;  /* enum row_flag */
};

#define ROW(op, function, routine, flags) {function, OP_v_##op, ROUTINE_##routine, flags}
#define END_OF_ROWS {NULL, OP_invalid, ROUTINE_none, 0}

extern const struct lane_row integer_rows[], float_rows[], division_rows[], conversion_rows[], dot_rows[];

/* NULL if the operation is no row. */
const struct lane_row *lane_row_for(const struct isa_inst *inst);
/* The one row of all comparisons of a type. */
const struct lane_row *comparison_row(enum isa_type type);

enum place_kind { PLACE_NONE, PLACE_ROW, PLACE_SCALAR, PLACE_CONSTANT };

struct place {
    uint64_t value; /* a byte offset for wave_at(), or the constant */
    uint8_t kind;   /* enum place_kind */
    uint8_t type;   /* enum isa_type */
    uint8_t select; /* enum isa_select */
    bool neg : 1, abs : 1, sext : 1, neg_hi : 1;
};

/* One operation on every lane. VOPD and packed instructions are two, which both read before either writes. */
struct form {
    const struct lane_row *row;
    struct place dst, src[3];
    uint8_t condition_slot, mask_slot, exec_copy_slot; /* SLOT_ZERO or SLOT_SINK where there is none */
    uint8_t generation, dst_unused, omod, op_sel, op_sel_hi;
    uint8_t immediate; /* a comparison's relation, or a truth table */
    bool clamp;
};

enum { MAX_FORMS = 2 };

/* Returns how many, or 0 with a refusal in `context`. */
unsigned make_forms(struct prepare_context *context, const struct isa_inst *inst, struct form forms[MAX_FORMS]);

struct place source_place(const struct prepare_context *context, const struct isa_operand *operand);

static inline bool type_is_float(unsigned type) {
    return type == ISA_F16 || type == ISA_BF16 || type == ISA_F32 || type == ISA_F64;
}

static inline bool type_is_signed(unsigned type) { return type == ISA_I16 || type == ISA_I32 || type == ISA_I64; }
static inline bool type_is_pair(unsigned type) { return type >= ISA_PK_I16 && type <= ISA_PK_BF16; }

static inline unsigned type_bits(unsigned type) {
    if (type >= ISA_B16 && type <= ISA_BF16)
        return 16;
    return (type >= ISA_B64 && type <= ISA_F64) || type == ISA_PK_F32 ? 64 : 32;
}

/* NULL for ISA_F64. */
static inline const struct float_format *type_format(unsigned type) {
    return type == ISA_F32 ? &format_f32 : type == ISA_F16 ? &format_f16 : type == ISA_BF16 ? &format_bf16 : NULL;
}

static inline double smallest_normal(unsigned type) {
    return type == ISA_F64 ? 0x1p-1022 : type == ISA_F16 ? 0x1p-14 : 0x1p-126;
}

static inline unsigned select_bits(unsigned select) { return select == ISA_DWORD ? 32 : select >= ISA_WORD0 ? 16 : 8; }

static inline unsigned select_shift(unsigned select) {
    return select == ISA_DWORD ? 0 : select >= ISA_WORD0 ? 16 * (select - ISA_WORD0) : 8 * (select - ISA_BYTE0);
}

static inline int64_t sign_extend(uint64_t value, unsigned bits) {
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline int64_t limit(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

/* ---- For writing lane functions ---- */

#define LANE_FUNCTION(name, type, source, result, ...)                                                                 \
    static union number name(struct lane *lane) {                                                                      \
        __attribute__((unused)) type a = lane->a.source, b = lane->b.source, c = lane->c.source;                       \
        return (union number){.result = (__VA_ARGS__)};                                                                \
    }

#define INTEGER(name, ...) LANE_FUNCTION(name, int64_t, i, i, __VA_ARGS__)
#define UNSIGNED(name, ...) LANE_FUNCTION(name, uint64_t, u, u, __VA_ARGS__)
#define FLOAT_TO_INTEGER(name, ...) LANE_FUNCTION(name, double, f, i, __VA_ARGS__)
#define EXACT_FLOAT(name, ...) LANE_FUNCTION(name, double, f, f, __VA_ARGS__)
#define FLOAT(name, ...) EXACT_FLOAT(name, settle_nan(lane, (__VA_ARGS__)))

#define DEFAULT_NAN double_from_bits(DOUBLE_SIGN | DOUBLE_EXPONENT | DOUBLE_QUIET)

static inline double quieted(double nan) { return double_from_bits(double_bits(nan) | DOUBLE_QUIET); }
static inline bool signals(double value) { return __builtin_isnan(value) && !(double_bits(value) & DOUBLE_QUIET); }

/* A NaN result is the first NaN among the sources, quieted, or else the default one: never the host's choice. */
double settle_nan(const struct lane *lane, double result);

/* a + b, fit for a second rounding to the destination's type: rounded to odd, unless MODE directs the rounding. */
double sum_for_narrowing(const struct lane *lane, double a, double b);

/* The MODE field that rounds this operation's result. */
static inline enum rounding form_rounding(const struct form *form, uint32_t mode) {
    bool single = form->dst.type == ISA_F32 && form->src[0].type != ISA_F64;
    if (form->row->flags & ROW_OWN_ROUNDING)
        return ROUND_NEAREST;
    return mode >> (single ? MODE_ROUND_32_SHIFT : MODE_ROUND_16_64_SHIFT) & 3;
}

static inline const struct float_format *byte_float_format(unsigned generation, bool bf8) {
    if (generation == ISA_GFX942)
        return bf8 ? &format_bf8_fnuz : &format_fp8_fnuz;
    return bf8 ? &format_bf8 : &format_fp8;
}
