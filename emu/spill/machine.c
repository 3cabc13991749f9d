// Steps the abstract machine: registers under a partial EXEC, and the compiler's spills to scratch.
#include "emu/spill/facts.h"

enum { MAX_RESULTS = 4 };

// The cells that an instruction gives more than an unknown value.
struct results {
    unsigned count;
    struct {
        unsigned cell;
        struct fact fact;
    } items[MAX_RESULTS];
};

bool machine_open(struct machine *machine, struct program *program, int64_t most_cells) {
    machine->cell_agpr = CELL_VGPR + program->setup.vgprs;
    machine->cell_lanes = machine->cell_agpr + program->setup.agprs;
    machine->cell_scratch = machine->cell_lanes + choose_lane_holders(machine);
    int64_t room = lesser(most_cells - machine->cell_scratch, MAX_SCRATCH_CELLS);
    if (room < 0)
        return false;
    machine->cell_count = machine->cell_scratch + lesser(room, program->kernel->private_size / 4);
    machine->facts = program_allocate(program, machine->cell_count, sizeof *machine->facts);
    machine->stamps = program_allocate(program, machine->cell_count, sizeof *machine->stamps);
    machine->first_accesses = program_allocate(program, program->count + 1, sizeof *machine->first_accesses);
    for (uint32_t index = 0; index < program->count && !program->failed; index++) {
        if (!ARRAY_RESERVE(&machine->accesses, ISA_MAX_ACCESSES))
            return program_refuse(program, NO_INDEX, "out of memory");
        machine->accesses.count +=
            isa_accesses(&program->instructions[index].isa, machine->accesses.items + machine->accesses.count);
        machine->first_accesses[index + 1] = machine->accesses.count;
    }
    return !program->failed;
}

void machine_free(struct machine *machine) {
    free(machine->facts);
    free(machine->stamps);
    free(machine->accesses.items);
    free(machine->first_accesses);
}

unsigned cell_of_reg(const struct machine *machine, unsigned reg) {
    if (reg < ISA_REG_VGPR)
        return reg;
    bool is_agpr = reg >= ISA_REG_AGPR;
    unsigned cell = is_agpr ? machine->cell_agpr + reg - ISA_REG_AGPR : CELL_VGPR + reg - ISA_REG_VGPR;
    return cell < (is_agpr ? machine->cell_lanes : machine->cell_agpr) ? cell : machine->cell_count;
}

unsigned cell_of(const struct machine *machine, const struct isa_operand *operand, unsigned dword) {
    unsigned index = operand->index + dword;
    if (isa_is_vector(operand))
        return cell_of_reg(machine, index + (operand->file == ISA_AGPR ? ISA_REG_AGPR : ISA_REG_VGPR));
    bool is_scalar = operand->file == ISA_SGPR || (operand->file == ISA_SPECIAL && operand->index != ISA_NULL);
    return is_scalar && index < ISA_REG_SCC ? index : machine->cell_count;
}

static void keep_fact(struct machine *machine, unsigned cell, struct fact fact) {
    if (!fact.name)
        fact.name = ++machine->names;
    machine->facts[cell] = fact;
    machine->stamps[cell] = machine->clock;
}

struct fact machine_cell(struct machine *machine, unsigned cell) {
    if (cell >= machine->cell_count)
        return (struct fact){.value = VALUE_UNKNOWN, .traits = VARIES};
    bool is_vector = cell >= CELL_VGPR;
    if (machine->stamps[cell] < (is_vector ? machine->vector_epoch : machine->scalar_epoch)) {
        struct summary summary = machine->summaries[cell];
        bool covers = !is_vector || exec_traits(machine) & WITHIN_ENTRY;
        keep_fact(machine, cell,
                  (struct fact){.value = covers ? summary.value : VALUE_UNKNOWN,
                                summary.traits,
                                .swizzle = covers ? summary.swizzle : 0});
    }
    return machine->facts[cell];
}

struct fact machine_read(struct machine *machine, const struct isa_operand *operand, unsigned dword) {
    if (isa_is_immediate(operand) && dword < 2)
        return fact_of(value_constant(operand->value >> 32 * dword));
    if (operand->file == ISA_NONE || (operand->file == ISA_SPECIAL && operand->index == ISA_NULL))
        return fact_of(value_constant(0));
    unsigned cell = cell_of(machine, operand, dword);
    struct fact fact = machine_cell(machine, cell);
    if (cell < ISA_REG_SCC && !value_is_constant(fact.value))
        fact.root = (struct root){fact.name, machine->index, cell, fact.shift, fact.shift, fact.shift, fact.value};
    return fact;
}

static void write_cell(struct machine *machine, unsigned cell, struct fact fact) {
    if (cell >= machine->cell_count)
        return;
    struct summary *summary = &machine->summaries[cell];
    machine->written[cell / PIECE_CELLS] = true;
    if (cell < CELL_VGPR)
        fact.root = (struct root){0};
    else
        fact.traits &= VARIES;
    struct summary written = {fact.value, fact.traits, fact.swizzle};
    bool replaces = cell < CELL_VGPR || exec_traits(machine) & EQUALS_ENTRY;
    *summary = replaces ? written : summary_join(*summary, written, summary->traits | fact.traits);
    keep_fact(machine, cell, fact);
}

void machine_assume(struct machine *machine, unsigned cell, struct value value) {
    write_cell(machine, cell, fact_of(value));
}

static void forget_cell(struct machine *machine, unsigned cell, uint32_t traits) {
    machine->summaries[cell] = (struct summary){VALUE_UNKNOWN, .traits = traits};
    machine->stamps[cell] = 0;
    machine->written[cell / PIECE_CELLS] = true;
}

static void forget_cells(struct machine *machine, unsigned first, unsigned end) {
    for (unsigned cell = first; cell < end; cell++)
        forget_cell(machine, cell, VARIES);
}

void machine_enter_block(struct machine *machine) {
    machine->scalar_epoch = machine->vector_epoch = ++machine->clock;
    machine->comparison.name = 0;
    note_whole_exec(machine);
}

static void add_result(struct results *results, unsigned cell, struct fact fact) {
    results->items[results->count].cell = cell;
    results->items[results->count++].fact = fact;
}

// ---- Scratch

static bool may_reach_scratch(const struct machine *machine, const struct isa_inst *inst) {
    enum isa_class class = isa_info(inst)->op_class;
    if (class != ISA_CLASS_BUFFER)
        return class == ISA_CLASS_SCRATCH || class == ISA_CLASS_FLAT;
    unsigned last_word = cell_of(machine, &inst->base, 3);
    return last_word < CELL_VGPR && machine->summaries[last_word].traits & SCRATCH_RESOURCE;
}

// The cell of an access to whole dwords at a known address, which may lie beyond the last; or else 0.
static unsigned scratch_cell(struct machine *machine, const struct isa_inst *inst) {
    const struct isa_op_info *info = isa_info(inst);
    bool is_buffer = info->op_class == ISA_CLASS_BUFFER;
    struct value scalar = machine_read(machine, is_buffer ? &inst->soffset : &inst->base, 0).value;
    unsigned scale = is_buffer ? inst->wave_size : 1; // a buffer's scalar offset counts the bytes of a whole wave
    int64_t address = (int64_t)(scalar.ones / scale) + inst->offset;
    if (info->op_class == ISA_CLASS_FLAT || inst->addr.file != ISA_NONE || isa_is(inst, ISA_ATOMIC | ISA_FORMAT) ||
        inst->lds || inst->tfe || !value_is_constant(scalar) || scalar.ones % scale || address < 0 || address % 4 ||
        info->bytes % 4 || info->bytes > 4 * MAX_RESULTS)
        return 0;
    return machine->cell_scratch + lesser(address / 4, MAX_SCRATCH_CELLS);
}

static void access_scratch(struct machine *machine, const struct isa_inst *inst, struct results *results) {
    unsigned cell = scratch_cell(machine, inst);
    if (!isa_is(inst, ISA_LOAD)) {
        if (!cell)
            forget_cells(machine, machine->cell_scratch, machine->cell_count);
        for (unsigned dword = 0; cell && dword < inst->data.dwords; dword++)
            write_cell(machine, cell + dword, machine_read(machine, &inst->data, dword));
    }
    if (!cell || cell + inst->dst.dwords > machine->cell_count)
        return;
    for (unsigned dword = 0; dword < inst->dst.dwords; dword++)
        add_result(results, cell_of(machine, &inst->dst, dword), machine_cell(machine, cell + dword));
}

// ---- Instructions

static void evaluate_alu(struct machine *machine, const struct isa_inst *inst, struct results *results) {
    unsigned cell = cell_of(machine, &inst->dst, 0);
    if ((inst->op == OP_s_mov_b64 || inst->op == OP_v_mov_b64) && inst->extension == ISA_PLAIN &&
        inst->src[0].file != ISA_LITERAL) {
        add_result(results, cell, machine_read(machine, &inst->src[0], 0));
        add_result(results, cell_of(machine, &inst->dst, 1), machine_read(machine, &inst->src[0], 1));
        return;
    }
    struct fact fact = machine_evaluate(machine, inst);
    unsigned source = cell_of(machine, &inst->src[0], 0);
    if (inst->op == OP_v_readfirstlane_b32 && source < machine->cell_count && exec_traits(machine) & WITHIN_ENTRY)
        fact = fact_of(machine->summaries[source].value); // lane 0 if none is active
    unsigned lane = lane_cell(machine, inst);
    if (lane && inst->op == OP_v_readlane_b32)
        fact = fact_of(machine->summaries[lane].value);
    else if (lane)
        write_lane(machine, inst, lane);
    add_result(results, cell, fact);
}

// Returns the value of SCC.
static struct value evaluate_comparison(struct machine *machine, const struct isa_inst *inst) {
    const struct isa_op_info *info = isa_info(inst);
    machine->comparison.name = 0;
    if (inst->op == OP_s_and_b32 || inst->op == OP_s_and_b64 || inst->op == OP_s_and_not1_b32 ||
        inst->op == OP_s_and_not1_b64)
        return mask_has_lanes(mask_effect(machine, inst).result);
    if (!info->compares || (inst->src[0].type != ISA_I32 && inst->src[0].type != ISA_U32))
        return VALUE_UNKNOWN;
    struct fact subject = machine_read(machine, &inst->src[0], 0);
    struct value bound = machine_read(machine, &inst->src[1], 0).value;
    bool is_signed = inst->src[0].type == ISA_I32;
    if (!value_is_constant(bound))
        return VALUE_UNKNOWN;
    machine->comparison =
        (typeof(machine->comparison)){subject.name, subject.shift, bound.min, info->relation, is_signed};
    bool less = is_signed ? subject.value.min < bound.min : subject.value.ones < bound.ones;
    unsigned relation = subject.value.min == bound.min ? ISA_EQUAL : less ? ISA_LESS : ISA_GREATER;
    return value_is_constant(subject.value) ? value_constant((info->relation & relation) != 0) : VALUE_UNKNOWN;
}

static void evaluate(struct machine *machine, const struct isa_inst *inst, struct results *results) {
    const struct isa_op_info *info = isa_info(inst);
    if (inst->dual_op != OP_invalid) {
        for (unsigned half = 0; half < 2; half++) {
            struct isa_inst single;
            isa_dual_half(inst, half, &single);
            evaluate_alu(machine, &single, results);
        }
    } else if (info->op_class == ISA_CLASS_SALU || info->op_class == ISA_CLASS_VALU) {
        evaluate_alu(machine, inst, results);
        if (isa_is(inst, ISA_WRITES_SCC))
            add_result(results, ISA_REG_SCC, fact_of(evaluate_comparison(machine, inst)));
    } else if (isa_is(inst, ISA_LOAD | ISA_STORE | ISA_ATOMIC)) {
        if (may_reach_scratch(machine, inst))
            access_scratch(machine, inst, results);
        if (info->bytes && info->bytes < 4 && !isa_is(inst, ISA_D16 | ISA_FORMAT)) {
            struct value value = value_field(VALUE_UNKNOWN, 0, 8 * info->bytes, isa_is(inst, ISA_SIGNED));
            add_result(results, cell_of(machine, &inst->dst, 0), fact_of(value));
        }
    } else if (isa_is(inst, ISA_WRITES_SCC)) {
        machine->comparison.name = 0;
    }
}

static void write_register(struct machine *machine, unsigned cell, const struct results *results, uint32_t traits) {
    struct fact fact = fact_of(VALUE_UNKNOWN);
    for (unsigned i = 0; i < results->count; i++)
        if (results->items[i].cell == cell)
            fact = results->items[i].fact;
    fact.traits = (fact.traits & SCRATCH_RESOURCE) | traits;
    write_cell(machine, cell, fact);
}

// The traits of a register that `access` writes. SCC says whether a mask has any lane.
static uint32_t result_traits(const struct isa_inst *inst, const struct isa_access *access,
                              const struct mask_effect *masks, struct uniformity same) {
    uint32_t varies = same.numbers ? 0 : VARIES;
    if (access->first == ISA_REG_SCC)
        return same.masks && masks->result & WITHIN_ENTRY ? 0 : varies;
    if (access->first > ISA_REG_SCC)
        return varies;
    if (access->operand == ISA_IMPLICIT)
        return VARIES | (access->first == ISA_EXEC ? masks->exec & ~UNANIMOUS : 0);
    bool is_comparison = &inst->operand[access->operand] == &inst->sdst;
    bool is_unanimous = same.masks && (is_comparison || isa_info(inst)->op_class == ISA_CLASS_SALU);
    return (is_comparison ? VARIES : varies) | (masks->result & ~UNANIMOUS) | (is_unanimous ? UNANIMOUS : 0);
}

// Most instructions leave nothing known in whole vector registers. Their facts can wait until they are asked for.
static bool write_unknown_vectors(struct machine *machine, const struct isa_access *access,
                                  const struct results *results, uint32_t traits) {
    unsigned first = cell_of_reg(machine, access->first), end = first + access->count;
    if (first < CELL_VGPR || cell_of_reg(machine, access->first + access->count - 1) != end - 1 ||
        end > machine->cell_count || !(exec_traits(machine) & EQUALS_ENTRY))
        return false;
    for (unsigned i = 0; i < results->count; i++)
        if (results->items[i].cell >= first && results->items[i].cell < end)
            return false;
    for (unsigned cell = first; cell < end; cell++)
        forget_cell(machine, cell, traits);
    return true;
}

void machine_step(struct machine *machine, uint32_t index) {
    const struct isa_inst *inst = &machine->program->instructions[index].isa;
    machine->index = index;
    const struct isa_access *accesses = machine->accesses.items + machine->first_accesses[index];
    unsigned count = machine->first_accesses[index + 1] - machine->first_accesses[index];
    struct results results;
    results.count = 0;
    struct uniformity same = uniformity_of(machine, inst, accesses, count);
    machine->step_varies = !same.numbers;
    evaluate(machine, inst, &results);
    if (machine->program->instructions[index].reference.part)
        results.count = machine->comparison.name = 0;
    struct mask_effect masks = mask_effect(machine, inst);

    bool writes_exec = false;
    for (const struct isa_access *access = accesses; access < accesses + count; access++) {
        if (!(access->mode & ISA_WRITE))
            continue;
        if (machine->holder_count && !lane_cell(machine, inst))
            forget_lanes(machine, access->first, access->count);
        uint32_t traits = result_traits(inst, access, &masks, same);
        if (write_unknown_vectors(machine, access, &results, traits))
            continue;
        for (unsigned reg = access->first; reg < access->first + access->count; reg++) {
            writes_exec |= reg == ISA_EXEC || reg == ISA_EXEC_HI;
            write_register(machine, cell_of_reg(machine, reg), &results, traits);
        }
    }
    if (writes_exec)
        note_new_exec(machine, &masks);

    if (isa_is(inst, ISA_RELATIVE)) { // any register of its kind may have been read or written
        bool scalar = isa_info(inst)->op_class == ISA_CLASS_SALU && inst->dst.file != ISA_NONE;
        forget_cells(machine, scalar ? 0 : CELL_VGPR, scalar ? ISA_VCC : machine->cell_scratch);
    }
}
