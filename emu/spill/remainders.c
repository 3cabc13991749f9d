// Knows the range of a scalar's remainder, as in a ring buffer of three tiles. LLVM divides by multiplying:
//
//     s_mul_hi_u32 s2, s9, 0xaaaaaaab
//     s_lshr_b32 s2, s2, 1
//     s_mul_i32 s2, s2, 3
//     s_sub_i32 s2, s9, s2                ; 0 to 2
#include "emu/spill/facts.h"

// For every dividend, by theorem 4.2 of Granlund and Montgomery, "Division by invariant integers using multiplication".
static bool divides_by(const struct division *division, uint32_t divisor) {
    uint64_t product = (uint64_t)division->reciprocal * divisor, one = UINT64_C(1) << (32 + division->bits);
    return product >= one && product - one <= UINT64_C(1) << division->bits;
}

static bool is_latest(const struct division *division, const struct fact *fact) {
    return fact->name && fact->name == division->latest && !fact->shift;
}

// `multiple` is added to the dividend, times `sign`.
static void bound_remainder(const struct division *division, const struct fact *dividend, const struct fact *multiple,
                            int sign, struct fact *result) {
    int64_t divisor = -sign * (int64_t)division->factor;
    if (is_latest(division, multiple) && dividend->name == division->dividend && dividend->shift == division->shift &&
        divisor > 0 && divides_by(division, divisor))
        value_restrict(&result->value, 0, divisor - 1);
}

void follow_division(struct machine *machine, enum isa_op op, const struct fact sources[3], struct fact *result) {
    struct division *division = &machine->division;
    const struct fact *a = &sources[0], *b = &sources[1];
    bool goes_on = is_latest(division, a) && division->factor == 1 && value_is_constant(b->value);
    if (op == OP_s_mul_hi_u32 && a->name && value_is_constant(b->value)) {
        *division = (struct division){a->name, a->shift, b->value.ones, .factor = 1};
    } else if (op == OP_s_lshr_b32 && goes_on && !division->bits) {
        division->bits = b->value.ones % 32;
    } else if ((op == OP_s_mul_i32 || op == OP_s_mulk_i32) && goes_on) {
        division->factor = b->value.min;
    } else {
        if (op == OP_s_sub_i32 || op == OP_s_add_i32)
            bound_remainder(division, a, b, op == OP_s_add_i32 ? 1 : -1, result);
        if (op == OP_s_add_i32)
            bound_remainder(division, b, a, 1, result);
        return;
    }
    division->latest = result->name = ++machine->names;
}
