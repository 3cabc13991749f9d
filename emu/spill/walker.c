// Steps the abstract machine for one work-item. A lane mask is then a number: all ones if it has the item, else zero.
#include "emu/spill/walker.h"

#include "emu/spill/pass.h"

#define ALL_ONES value_constant(UINT32_MAX)

// What the machine's own step cannot know.
struct findings {
    unsigned count;
    struct {
        unsigned cell;
        struct value value;
    } items[4];
};

bool walker_open(struct walker *walker, struct program *program) {
    struct machine *machine = &walker->machine;
    *walker = (struct walker){.machine = {.program = program, .waves_differ = true}};
    if (!machine_open(machine, program, INT64_MAX))
        return false;
    machine->summaries = program_allocate(program, machine->cell_count, sizeof *machine->summaries);
    machine->written = program_allocate(program, machine->cell_count / PIECE_CELLS + 1, sizeof *machine->written);
    walker->entry = program_allocate(program, machine->cell_count, sizeof *walker->entry);
    walker->gaps = program_allocate(program, program->count, sizeof *walker->gaps);
    if (program->failed)
        return false;
    describe_kernel_entry(machine);
    memcpy(walker->entry, machine->summaries, machine->cell_count * sizeof *walker->entry);

    walker->side = largest_workgroup(program->kernel);
    while (walker_item_count(walker) > largest_workgroup(program->kernel))
        walker->side /= 2;
    return true;
}

void walker_free(struct walker *walker) {
    free(walker->machine.summaries);
    free(walker->machine.written);
    machine_free(&walker->machine);
    free(walker->entry);
    free(walker->gaps);
}

uint32_t walker_item_count(const struct walker *walker) {
    uint32_t count = walker->side;
    for (unsigned dimension = 1; dimension < walker->machine.program->setup.id_dimensions; dimension++)
        count *= walker->side;
    return count;
}

// To the machine EXEC always looks whole, so that each write replaces a vector register's value.
static void hide_exec(struct machine *machine) {
    machine->summaries[ISA_EXEC].traits = machine->summaries[ISA_EXEC_HI].traits = WITHIN_ENTRY | EQUALS_ENTRY;
}

void walker_assume_active(struct walker *walker) {
    machine_assume(&walker->machine, ISA_EXEC, ALL_ONES);
    hide_exec(&walker->machine);
}

void walker_start(struct walker *walker, uint32_t item, bool with_its_wave) {
    struct machine *machine = &walker->machine;
    const struct program *program = machine->program;
    memcpy(machine->summaries, walker->entry, machine->cell_count * sizeof *walker->entry);
    machine_enter_block(machine);
    walker_assume_active(walker);
    walker->trips_left = UNKNOWN_TRIPS;
    walker->least_trips_left = INT32_MAX;
    struct value packed = value_constant(0);
    uint32_t more = with_its_wave ? program->wave_size - 1 : 0;
    for (unsigned dimension = 0; dimension < program->setup.id_dimensions; dimension++, item /= walker->side) {
        struct value id = value_between(item % walker->side, item % walker->side + lesser(more, walker->side - 1));
        packed = value_or(packed, value_shift_left(id, value_constant(ID_BITS * dimension)));
        more /= walker->side;
        if (program->target->features & ISA_HAS_PACKED_IDS)
            machine_assume(machine, CELL_VGPR, packed);
        else
            machine_assume(machine, CELL_VGPR + dimension, id);
    }
}

static enum answer is_set(struct value value) { return value.ones ? YES : value.maybe ? UNKNOWN : NO; }
static enum answer is_clear(struct value value) { return value.ones ? NO : value.maybe ? UNKNOWN : YES; }
static struct value scc_for(struct value mask) { return value_between(mask.ones != 0, mask.maybe != 0); }
static struct value value_in(const struct walker *walker, unsigned cell) {
    return walker->machine.summaries[cell].value;
}

enum answer walker_is_active(const struct walker *walker) { return is_set(value_in(walker, ISA_EXEC)); }

enum answer walker_takes(const struct walker *walker, const struct isa_inst *branch) {
    switch (branch->op) {
    case OP_s_cbranch_scc0: return is_clear(value_in(walker, ISA_REG_SCC));
    case OP_s_cbranch_scc1: return is_set(value_in(walker, ISA_REG_SCC));
    case OP_s_cbranch_vccz: return is_clear(value_in(walker, ISA_VCC));
    case OP_s_cbranch_vccnz: return is_set(value_in(walker, ISA_VCC));
    case OP_s_cbranch_execz: return is_clear(value_in(walker, ISA_EXEC));
    case OP_s_cbranch_execnz: return is_set(value_in(walker, ISA_EXEC));
    default: return UNKNOWN;
    }
}

static void note(struct findings *findings, unsigned cell, struct value value) {
    findings->items[findings->count].cell = cell;
    findings->items[findings->count++].value = value;
}

static void note_gap(struct walker *walker, uint32_t index, int32_t gap) {
    int64_t now = llabs(gap), before = llabs(walker->gaps[index]), step = before - now;
    if (step > 0 && (int64_t)gap * walker->gaps[index] >= 0) {
        walker->trips_left = (int32_t)((now + step - 1) / step);
        walker->least_trips_left = lesser(walker->least_trips_left, walker->trips_left);
    }
    walker->gaps[index] = gap;
}

// Of a wider number only the low dword is looked at.
static struct value compare(struct walker *walker, uint32_t index, const struct isa_inst *inst, struct value a,
                            struct value b) {
    enum isa_type type = inst->src[0].type;
    bool is_signed = type == ISA_I16 || type == ISA_I32 || type == ISA_I64;
    if (!is_signed && type != ISA_U16 && type != ISA_U32 && type != ISA_U64)
        return VALUE_UNKNOWN;
    if (type == ISA_I16 || type == ISA_U16) {
        a = value_field(a, 0, 16, is_signed);
        b = value_field(b, 0, 16, is_signed);
    }
    if (value_is_constant(a) && value_is_constant(b))
        note_gap(walker, index, (int32_t)(a.ones - b.ones));
    if (!is_signed && (a.min < 0 || b.min < 0)) {
        a = value_xor(a, value_constant(INT32_MIN));
        b = value_xor(b, value_constant(INT32_MIN));
    }
    unsigned possible = (a.min < b.max ? ISA_LESS : 0) | (a.max > b.min ? ISA_GREATER : 0) |
                        (a.min <= b.max && b.min <= a.max ? ISA_EQUAL : 0);
    unsigned holding = possible & isa_info(inst)->relation;
    return !holding ? value_constant(0) : holding == possible ? ALL_ONES : VALUE_UNKNOWN;
}

static void find_comparison(struct walker *walker, uint32_t index, const struct isa_inst *inst,
                            const struct fact sources[3], struct findings *findings) {
    struct value mask = compare(walker, index, inst, sources[0].value, sources[1].value);
    if (isa_info(inst)->op_class == ISA_CLASS_SALU) {
        note(findings, ISA_REG_SCC, scc_for(mask));
        return;
    }
    note(findings, cell_of(&walker->machine, &inst->sdst, 0), mask);
    if (isa_is(inst, ISA_WRITES_EXEC))
        note(findings, ISA_EXEC, value_and(mask, value_in(walker, ISA_EXEC)));
}

// A loop may count up to zero, and end on the carry.
static void find_carry(struct walker *walker, uint32_t index, const struct isa_inst *inst, uint64_t sum,
                       struct findings *findings) {
    if ((int32_t)sum <= 0)
        note_gap(walker, index, (int32_t)sum);
    note(findings, cell_of(&walker->machine, &inst->sdst, 0), value_constant(-(uint32_t)(sum >> 32)));
}

static struct value choice(struct value condition, struct value if_set, struct value if_clear) {
    return is_set(condition) == YES ? if_set : is_set(condition) == NO ? if_clear : value_join(if_set, if_clear);
}

// Compilers turn an access off by an address far out of range, and mostly it is on.
static struct value lane_choice(struct value mask, struct value if_set, struct value if_clear) {
    bool is_far = value_is_constant(if_clear) && llabs(if_clear.min) > EMU_MAX_LDS_BYTES;
    return is_far && is_set(mask) == UNKNOWN ? if_set : choice(mask, if_set, if_clear);
}

// A branch on VCC is for the whole wave, whether or not the item is active.
static void find_mask(struct walker *walker, const struct isa_inst *inst, const struct fact sources[3],
                      struct findings *findings) {
    bool saves_exec = isa_is(inst, ISA_WRITES_EXEC) && inst->src[1].file == ISA_NONE;
    unsigned cell = cell_of(&walker->machine, &inst->dst, 0);
    struct value exec = value_in(walker, ISA_EXEC), a = sources[0].value, b = saves_exec ? exec : sources[1].value,
                 mask;
    if (cell == ISA_VCC && cell_of(&walker->machine, &inst->src[0], 0) == ISA_EXEC && is_set(exec) == UNKNOWN)
        a = ALL_ONES;
    switch (inst->op) {
    case EITHER_SIZE(s_and):
    case EITHER_SIZE(s_and_saveexec): mask = value_and(a, b); break;
    case EITHER_SIZE(s_and_not1):
    case EITHER_SIZE(s_and_not1_saveexec): mask = value_and(a, value_not(b)); break;
    case EITHER_SIZE(s_or):
    case EITHER_SIZE(s_or_saveexec): mask = value_or(a, b); break;
    case EITHER_SIZE(s_or_not1): mask = value_or(a, value_not(b)); break;
    case EITHER_SIZE(s_xor):
    case EITHER_SIZE(s_xor_saveexec): mask = value_xor(a, b); break;
    case EITHER_SIZE(s_not): mask = value_not(a); break;
    case OP_s_cselect_b64: note(findings, cell, choice(value_in(walker, ISA_REG_SCC), a, b)); return;
    default: return;
    }
    note(findings, cell, saves_exec ? exec : mask);
    note(findings, ISA_REG_SCC, scc_for(mask));
    if (saves_exec)
        note(findings, ISA_EXEC, mask);
}

// Ops that the analysis could make nothing of. Most of them come from a remainder by a constant.
static bool compute(enum isa_op op, uint32_t a, uint32_t b, uint32_t c, uint32_t *result) {
    enum { LOW_24 = 0xffffff };
    switch (op) {
    case OP_s_mul_hi_u32:
    case OP_v_mul_hi_u32: *result = (uint64_t)a * b >> 32; break;
    case OP_s_mul_hi_i32:
    case OP_v_mul_hi_i32: *result = (int64_t)(int32_t)a * (int32_t)b >> 32; break;
    case OP_v_mul_hi_u32_u24: *result = (uint64_t)(a & LOW_24) * (b & LOW_24) >> 32; break;
    case OP_v_add_nc_u16: *result = (uint16_t)(a + b); break;
    case OP_v_sub_nc_u16: *result = (uint16_t)(a - b); break;
    case OP_v_mul_lo_u16: *result = (uint16_t)(a * b); break;
    case OP_v_mad_u16:
    case OP_v_mad_legacy_u16: *result = (uint16_t)(a * b + c); break;
    case OP_v_lshlrev_b16: *result = (uint16_t)(b << a % 16); break;
    case OP_v_lshrrev_b16: *result = (uint16_t)b >> a % 16; break;
    case OP_s_mov_b64: *result = a; break;
    case OP_s_add_nc_u64: *result = a + b; break;
    case OP_s_lshl_b64: *result = (uint64_t)a << b % 64; break;
    case OP_v_lshlrev_b64: *result = (uint64_t)b << a % 64; break;
    case OP_v_lshl_add_u64: *result = (a << b % 8) + c; break;
    default: return false;
    }
    return true;
}

union single {
    uint32_t bits;
    float number;
};

// Positive, and so far from the ends of the range that no op here raises an exception in the host.
static bool is_moderate(union single single) { return single.bits >> 23 > 64 && single.bits >> 23 < 190; }

// A division by a variable, as for a loop's trips, starts with an estimate in floating point.
static bool compute_quotient(enum isa_op op, union single a, union single b, union single *result) {
    switch (op) {
    case OP_s_cvt_f32_u32:
    case OP_v_cvt_f32_u32: result->number = (float)a.bits; return true;
    case OP_v_rcp_iflag_f32: result->number = is_moderate(a) ? 1 / a.number : 0; return is_moderate(a);
    case OP_s_mul_f32:
    case OP_v_mul_f32: result->number = is_moderate(a) && is_moderate(b) ? a.number * b.number : 0; return true;
    case OP_s_cvt_u32_f32:
    case OP_v_cvt_u32_f32: result->bits = is_moderate(a) && a.number < 0x1p32F ? (uint32_t)a.number : 0; return true;
    case OP_v_trunc_f32: result->number = is_moderate(a) ? (float)(int64_t)a.number : 0; return true;
    default: return false;
    }
}

// The remainder of unknown data is as good as that of any number.
static void guess_dividend(struct walker *walker, const struct isa_inst *inst, struct fact sources[3]) {
    bool second = value_is_constant(sources[0].value);
    struct value *dividend = &sources[second].value;
    if ((inst->op != OP_v_mul_hi_u32 && inst->op != OP_v_mul_hi_i32) || value_is_constant(*dividend) ||
        !value_is_constant(sources[!second].value))
        return;
    *dividend = value_constant(++walker->guesses * GOLDEN_RATIO >> 12 & dividend->maybe);
    machine_assume(&walker->machine, cell_of(&walker->machine, &inst->src[second], 0), *dividend);
}

struct value as_offset(struct value value) {
    if (value_width(value) > INT32_MAX)
        value_restrict(&value, 0, INT64_C(2) * EMU_MAX_LDS_BYTES);
    return value;
}

// So an array with an unknown index is seen to start where it does. The low half of a pointer takes other ops.
static void guess_addends(struct walker *walker, const struct isa_inst *inst, const struct fact sources[3]) {
    switch (inst->op) {
    case OP_s_add_i32:
    case OP_s_addk_i32:
    case OP_s_sub_i32:
    case OP_s_lshl1_add_u32:
    case OP_s_lshl2_add_u32:
    case OP_s_lshl3_add_u32:
    case OP_s_lshl4_add_u32:
    case OP_v_add_nc_u32:
    case OP_v_sub_nc_u32:
    case OP_v_subrev_nc_u32:
    case OP_v_add3_u32:
    case OP_v_lshl_add_u32:
    case OP_v_add_lshl_u32:
    case OP_v_mad_u32_u24:
    case OP_v_mad_u64_u32: break;
    default: return;
    }
    for (unsigned i = 0; i < 3; i++)
        if (value_width(sources[i].value) > INT32_MAX && inst->src[i].select == ISA_DWORD)
            machine_assume(&walker->machine, cell_of(&walker->machine, &inst->src[i], 0), as_offset(sources[i].value));
}

static void find_results(struct walker *walker, uint32_t index, const struct isa_inst *inst,
                         struct findings *findings) {
    const struct isa_op_info *info = isa_info(inst);
    unsigned cell = cell_of(&walker->machine, &inst->dst, 0);
    struct fact sources[3];
    union single result;
    bool is_alu = info->op_class == ISA_CLASS_SALU || info->op_class == ISA_CLASS_VALU;
    if (!is_alu || !machine_read_sources(&walker->machine, inst, sources))
        return;
    guess_dividend(walker, inst, sources);
    guess_addends(walker, inst, sources);
    struct value a = sources[0].value, b = sources[1].value, c = sources[2].value;
    if (info->compares)
        find_comparison(walker, index, inst, sources, findings);
    else if (inst->op == OP_v_add_co_u32 && value_is_constant(a) && value_is_constant(b))
        find_carry(walker, index, inst, (uint64_t)a.ones + b.ones, findings);
    else if (inst->op == OP_v_cndmask_b32)
        note(findings, cell, lane_choice(c, b, a));
    else if (inst->op == OP_v_add_co_ci_u32 && value_is_constant(a) && value_is_constant(b))
        note(findings, cell, value_constant(a.ones + b.ones + (is_set(c) == YES)));
    else if (value_is_constant(a) && value_is_constant(b) && value_is_constant(c) &&
             (compute(inst->op, a.ones, b.ones, c.ones, &result.bits) ||
              compute_quotient(inst->op, (union single){a.ones}, (union single){b.ones}, &result)))
        note(findings, cell, value_constant(result.bits));
    else if (info->op_class == ISA_CLASS_SALU)
        find_mask(walker, inst, sources, findings);
}

// A workgroup's size comes as 16 bits among the kernel's arguments, and little else does.
static bool may_yield_workgroup_size(struct walker *walker, const struct isa_inst *inst) {
    bool loads = inst->op == OP_s_load_u16 || inst->op == OP_global_load_u16;
    if (!loads && inst->op != OP_s_and_b32 && inst->op != OP_s_lshr_b32)
        return false;
    struct value value = machine_read(&walker->machine, &inst->dst, 0).value;
    return value.min == 0 && value.max == UINT16_MAX && (!loads || inst->base.file != ISA_NONE);
}

void walker_step(struct walker *walker, uint32_t index) {
    struct machine *machine = &walker->machine;
    const struct isa_inst *inst = &machine->program->instructions[index].isa;
    enum isa_class class = isa_info(inst)->op_class;
    if (class == ISA_CLASS_CONTROL)
        return;
    if (class != ISA_CLASS_SALU && class != ISA_CLASS_SMEM && !isa_is(inst, ISA_IGNORES_EXEC) &&
        walker_is_active(walker) == NO) {
        machine_assume(machine, cell_of(machine, &inst->sdst, 0), value_constant(0));
        return;
    }
    struct findings findings;
    findings.count = 0;
    for (unsigned half = 0; half < 2 && inst->dual_op != OP_invalid; half++) {
        struct isa_inst single;
        isa_dual_half(inst, half, &single);
        find_results(walker, index, &single, &findings);
    }
    if (inst->dual_op == OP_invalid)
        find_results(walker, index, inst, &findings);
    machine_step(machine, index);
    for (unsigned i = 0; i < findings.count; i++)
        machine_assume(machine, findings.items[i].cell, findings.items[i].value);
    hide_exec(machine);
    if (may_yield_workgroup_size(walker, inst))
        machine_assume(machine, cell_of(machine, &inst->dst, 0), value_constant(walker->side));
}
