/* Handlers for the rows of integer.def, and for integer comparisons. */
#include "sim/scalar/scalar.h"

static inline uint32_t magnitude(uint32_t value) { return (int32_t)value < 0 ? -value : value; }
static inline int leading_zeros(uint64_t value) { return value ? __builtin_clzll(value) : -1; }

/* The field's width is in bits 22:16 of `layout`. */
static inline uint64_t unsigned_field(uint64_t shifted, uint32_t layout) {
    unsigned width = layout >> 16 & 0x7f;
    return width >= 64 ? shifted : shifted & ((UINT64_C(1) << width) - 1);
}

static inline int64_t signed_field(int64_t shifted, uint32_t layout) {
    unsigned width = layout >> 16 & 0x7f;
    if (width == 0 || width >= 64)
        return width ? shifted : 0;
    return (int64_t)((uint64_t)shifted << (64 - width)) >> (64 - width);
}

static uint64_t reversed(uint64_t value) {
    value = (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
    value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
    value = (value & 0x0f0f0f0f0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f0f0f0f0f);
    return __builtin_bswap64(value);
}

static uint64_t whole_quads(uint64_t value) {
    return ((value | value >> 1 | value >> 2 | value >> 3) & 0x1111111111111111) * 0xf;
}

static uint64_t quad_mask(uint64_t value) {
    uint64_t mask = 0;
    for (unsigned quad = 0; quad < 16; quad++)
        mask |= (uint64_t)((value >> 4 * quad & 0xf) != 0) << quad;
    return mask;
}

static uint64_t each_bit_twice(uint32_t value) {
    uint64_t doubled = 0;
    for (unsigned bit = 0; bit < 32; bit++)
        doubled |= (uint64_t)(value >> bit & 1) * 3 << 2 * bit;
    return doubled;
}

#define UNUSED __attribute__((unused))

#define ROW(op, result_bits, a_bits, b_bits, value, condition)                                                         \
    SCALAR_HANDLER(run_##op) {                                                                                         \
        UNUSED const unsigned bits = result_bits;                                                                      \
        UNUSED uint##a_bits##_t a = scalar_source##a_bits(wave, prepared, 0);                                          \
        UNUSED uint##b_bits##_t b = scalar_source##b_bits(wave, prepared, 1);                                          \
        UNUSED uint##result_bits##_t old = wave_sgpr64(wave, scalar_operands(prepared)->destination);                  \
        UNUSED bool scc = wave->sgpr[SLOT_SCC];                                                                        \
        uint##result_bits##_t result = (value);                                                                        \
        scalar_result##result_bits(wave, prepared, result);                                                            \
        if (__builtin_strcmp(#condition, "scc") != 0)                                                                  \
            wave->sgpr[SLOT_SCC] = (condition) != 0;                                                                   \
    }

#define EXEC_ROW(op, bits, mask, value)                                                                                \
    SCALAR_HANDLER(run_##op) {                                                                                         \
        uint##bits##_t a = scalar_source##bits(wave, prepared, 0), exec = wave_sgpr64(wave, SLOT_EXEC);                \
        uint##bits##_t new_exec = (mask);                                                                              \
        scalar_result##bits(wave, prepared, value);                                                                    \
        scalar_set##bits(wave, SLOT_EXEC, new_exec);                                                                   \
        wave->sgpr[SLOT_SCC] = new_exec != 0;                                                                          \
    }

#include "sim/scalar/integer.def"
#undef ROW
#undef EXEC_ROW

#define ROW(op, ...) [OP_##op] = run_##op,
#define EXEC_ROW ROW
static instruction_handler *const handlers[] = {
#include "sim/scalar/integer.def"
};

/* `extra` holds the relations for which the comparison is true. */
#define COMPARISON(name, type, bits)                                                                                   \
    SCALAR_HANDLER(name) {                                                                                             \
        type a = scalar_source##bits(wave, prepared, 0), b = scalar_source##bits(wave, prepared, 1);                   \
        wave->sgpr[SLOT_SCC] = scalar_operands(prepared)->extra >> ((a >= b) + (a > b)) & 1;                           \
    }
COMPARISON(compare_i32, int32_t, 32)
COMPARISON(compare_u32, uint32_t, 32)
COMPARISON(compare_u64, uint64_t, 64)

instruction_handler *scalar_integer_handler(const struct isa_inst *instruction, uint64_t *extra) {
    if (isa_info(instruction)->compares) {
        enum isa_type type = instruction->src[0].type;
        *extra = isa_info(instruction)->relation;
        return type == ISA_I32 ? compare_i32 : type == ISA_U32 ? compare_u32 : type == ISA_U64 ? compare_u64 : NULL;
    }
    return instruction->op < sizeof handlers / sizeof *handlers ? handlers[instruction->op] : NULL;
}
