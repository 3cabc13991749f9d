// What the integer ALU ops that compute addresses yield, in terms of facts.
#include "emu/spill/swizzle.h"

enum { MAX_DISTANCE = 1 << 24 }; // between related values: so far below 2^31 that no sum wraps into LDS

static bool is_small(int64_t number) { return number > -MAX_DISTANCE && number < MAX_DISTANCE; }

struct fact fact_sum(struct fact a, struct fact b) {
    bool b_leads =
        value_is_constant(a.value) || (b.root.name && (!a.root.name || value_width(b.value) > value_width(a.value)));
    const struct fact *leader = b_leads ? &b : &a;
    struct value addend = b_leads ? a.value : b.value;
    struct fact sum = fact_of(value_add(a.value, b.value));
    if (value_is_constant(addend) && is_small((int64_t)leader->shift + addend.min)) {
        sum.name = leader->name;
        sum.shift = leader->name ? leader->shift + addend.min : 0;
    }
    if (is_small((int64_t)leader->root.low + addend.min) && is_small((int64_t)leader->root.high + addend.max)) {
        sum.root = leader->root;
        sum.root.low += addend.min;
        sum.root.high += addend.max;
    }
    return sum;
}

static struct fact difference(struct fact a, struct fact b) {
    return fact_sum(a, fact_of(value_subtract(value_constant(0), b.value)));
}

// Without common bits, both `or` and `xor` add.
static struct fact merge(struct fact a, struct fact b, struct value (*operation)(struct value, struct value)) {
    return a.value.maybe & b.value.maybe ? fact_of(operation(a.value, b.value)) : fact_sum(a, b);
}

static struct fact shifted(struct fact a, struct value count) { return fact_of(value_shift_left(a.value, count)); }

static struct fact product24(struct fact a, struct fact b, bool is_signed) {
    return fact_of(value_multiply(value_field(a.value, 0, 24, is_signed), value_field(b.value, 0, 24, is_signed)));
}

static struct fact upper_product(struct value a, struct value b) {
    int64_t least = (int64_t)((uint64_t)a.ones * b.ones >> 32), most = (int64_t)((uint64_t)a.maybe * b.maybe >> 32);
    return fact_of(value_between(least, most));
}

static struct fact field(struct fact a, struct value first, struct value bits, unsigned bits_mask, bool is_signed) {
    if (!value_is_constant(first) || !value_is_constant(bits))
        return fact_of(VALUE_UNKNOWN);
    return fact_of(value_field(a.value, first.ones % 32, bits.ones & bits_mask, is_signed));
}

// v_bitop3_b32. Bit `row` of the table is the result for the inputs that are the bits of `row`, src[0] highest.
static struct fact truth_table(const struct fact sources[3], unsigned table) {
    uint32_t may_be[2] = {0, 0};
    for (unsigned row = 0; row < 8; row++) {
        uint32_t possible = UINT32_MAX;
        for (unsigned i = 0; i < 3; i++)
            possible &= row & 4 >> i ? sources[i].value.maybe : ~sources[i].value.ones;
        may_be[table >> row & 1] |= possible;
    }
    struct value bits = {INT32_MIN, INT32_MAX, ~may_be[0], may_be[1]};
    return fact_of(value_add(bits, value_constant(0)));
}

// Narrows a source of s_cselect by the comparison that set SCC. Returns false if it cannot be the one selected.
static bool assume_scc(const struct machine *machine, struct fact *fact, bool scc) {
    struct value known = machine->summaries[ISA_REG_SCC].value;
    if (value_is_constant(known) && known.min != scc)
        return false;
    if (!fact->name || fact->name != machine->comparison.name || fact->shift != machine->comparison.shift)
        return true;
    unsigned relation = scc ? machine->comparison.relation : ~machine->comparison.relation;
    int64_t bound = machine->comparison.bound, slack = !(relation & ISA_EQUAL);
    int64_t min = relation & ISA_LESS ? INT32_MIN : bound + slack;
    int64_t max = relation & ISA_GREATER ? INT32_MAX : bound - slack;
    if (slack && fact->value.max == bound)
        max = bound - 1;
    if (!machine->comparison.is_signed) {
        if (bound < 0 || (fact->value.min < 0 && relation & ISA_GREATER))
            return true;
        min = greater(min, 0);
    }
    return value_restrict(&fact->value, min, max);
}

static struct fact scalar_choice(const struct machine *machine, struct fact if_set, struct fact if_clear) {
    if (!assume_scc(machine, &if_set, true))
        return fact_of(if_clear.value);
    if (!assume_scc(machine, &if_clear, false))
        return fact_of(if_set.value);
    return fact_of(value_join(if_set.value, if_clear.value));
}

bool machine_read_sources(struct machine *machine, const struct isa_inst *inst, struct fact sources[3]) {
    for (unsigned i = 0; i < 3; i++) {
        const struct isa_operand *operand = &inst->src[i];
        if (operand->neg || operand->abs)
            return false;
        sources[i] = machine_read(machine, operand, 0);
        if (operand->select != ISA_DWORD) {
            unsigned bits = operand->select >= ISA_WORD0 ? 16 : 8;
            unsigned first = bits * (operand->select - (bits == 16 ? ISA_WORD0 : ISA_BYTE0));
            sources[i] = fact_of(value_field(sources[i].value, first, bits, operand->sext));
        }
    }
    return true;
}

static bool is_plain_integer_op(const struct isa_inst *inst) {
    switch (inst->dst.type) {
    case ISA_B32:
    case ISA_I32:
    case ISA_U32:
    case ISA_U64: return inst->dst.select == ISA_DWORD && inst->extension <= ISA_SDWA && !inst->clamp && !inst->omod;
    default: return false;
    }
}

_Static_assert(OP_s_lshl4_add_u32 - OP_s_lshl1_add_u32 == 3, "the shifting adds are in order");

static struct fact result_of(const struct machine *machine, const struct isa_inst *inst, const struct fact sources[3]) {
    const struct fact a = sources[0], b = sources[1], c = sources[2];
    enum isa_op op = inst->op;
    switch (op) {
    case OP_s_mov_b32:
    case OP_s_movk_i32:
    case OP_v_mov_b32:
    case OP_v_accvgpr_read_b32:
    case OP_v_accvgpr_write_b32:
    case OP_v_accvgpr_mov_b32: return a;
    case OP_s_add_u32:
    case OP_s_add_i32:
    case OP_s_addk_i32:
    case OP_v_add_nc_u32:
    case OP_v_add_nc_i32:
    case OP_v_add_co_u32: return fact_sum(a, b);
    case OP_s_sub_u32:
    case OP_s_sub_i32:
    case OP_v_sub_nc_u32:
    case OP_v_sub_nc_i32:
    case OP_v_sub_co_u32: return difference(a, b);
    case OP_v_subrev_nc_u32:
    case OP_v_subrev_co_u32: return difference(b, a);
    case OP_v_add3_u32: return fact_sum(fact_sum(a, b), c);
    case OP_s_mul_i32:
    case OP_s_mulk_i32:
    case OP_v_mul_lo_u32: return fact_of(value_multiply(a.value, b.value));
    case OP_s_mul_hi_u32:
    case OP_v_mul_hi_u32: return upper_product(a.value, b.value);
    case OP_v_mad_u64_u32: return fact_sum(fact_of(value_multiply(a.value, b.value)), c);
    case OP_v_mul_u32_u24:
    case OP_v_mul_i32_i24: return product24(a, b, op == OP_v_mul_i32_i24);
    case OP_v_mad_u32_u24:
    case OP_v_mad_i32_i24: return fact_sum(product24(a, b, op == OP_v_mad_i32_i24), c);
    case OP_s_lshl_b32: return shifted(a, b.value);
    case OP_v_lshlrev_b32: return shifted(b, a.value);
    case OP_s_lshl1_add_u32:
    case OP_s_lshl2_add_u32:
    case OP_s_lshl3_add_u32:
    case OP_s_lshl4_add_u32: return fact_sum(shifted(a, value_constant(1 + op - OP_s_lshl1_add_u32)), b);
    case OP_v_lshl_add_u32: return fact_sum(shifted(a, b.value), c);
    case OP_v_add_lshl_u32: return shifted(fact_sum(a, b), c.value);
    case OP_v_lshl_or_b32: return merge(shifted(a, b.value), c, value_or);
    case OP_s_lshr_b32:
    case OP_s_ashr_i32: return fact_of(value_shift_right(a.value, b.value, op == OP_s_ashr_i32));
    case OP_v_lshrrev_b32:
    case OP_v_ashrrev_i32: return fact_of(value_shift_right(b.value, a.value, op == OP_v_ashrrev_i32));
    case OP_s_and_b32:
    case OP_v_and_b32: return fact_of(value_and(a.value, b.value));
    case OP_s_and_not1_b32: return fact_of(value_and(a.value, value_not(b.value)));
    case OP_s_not_b32:
    case OP_v_not_b32: return fact_of(value_not(a.value));
    case OP_s_or_b32:
    case OP_v_or_b32: return merge(a, b, value_or);
    case OP_v_or3_b32: return merge(merge(a, b, value_or), c, value_or);
    case OP_v_and_or_b32: return merge(fact_of(value_and(a.value, b.value)), c, value_or);
    case OP_s_xor_b32:
    case OP_v_xor_b32: return merge(a, b, value_xor);
    case OP_v_xor3_b32: return merge(merge(a, b, value_xor), c, value_xor);
    case OP_v_xad_u32: return fact_sum(merge(a, b, value_xor), c);
    case OP_v_bitop3_b32: return truth_table(sources, inst->imm);
    case OP_v_bfe_u32:
    case OP_v_bfe_i32: return field(a, b.value, c.value, 31, op == OP_v_bfe_i32);
    case OP_s_bfe_u32:
    case OP_s_bfe_i32:
        return field(a, b.value, value_shift_right(b.value, value_constant(16), false), 127, op == OP_s_bfe_i32);
    case OP_s_min_i32:
    case OP_s_min_u32:
    case OP_v_min_i32:
    case OP_v_min_u32: return fact_of(value_least(a.value, b.value, op == OP_s_min_i32 || op == OP_v_min_i32));
    case OP_s_max_i32:
    case OP_s_max_u32:
    case OP_v_max_i32:
    case OP_v_max_u32: return fact_of(value_greatest(a.value, b.value, op == OP_s_max_i32 || op == OP_v_max_i32));
    case OP_v_mbcnt_lo_u32_b32:
    case OP_v_mbcnt_hi_u32_b32: // a lane counts only the lanes below it
        return fact_sum(b, fact_of(value_between(0, op == OP_v_mbcnt_lo_u32_b32 && inst->wave_size == 64 ? 32 : 31)));
    case OP_v_cndmask_b32: return fact_of(value_join(a.value, b.value));
    case OP_s_cselect_b32: return scalar_choice(machine, a, b);
    default: return fact_of(VALUE_UNKNOWN);
    }
}

struct fact machine_evaluate(struct machine *machine, const struct isa_inst *inst) {
    struct fact sources[3];
    if (!is_plain_integer_op(inst) || !machine_read_sources(machine, inst, sources))
        return fact_of(VALUE_UNKNOWN);
    struct fact result = result_of(machine, inst, sources);
    follow_division(machine, inst->op, sources, &result);
    result.swizzle = swizzle_of_result(machine->swizzles, inst->op, sources);
    return result;
}
