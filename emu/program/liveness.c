// Finds the registers that are live, and those that a load may still write.
//
// A vector write ends a value's life only in the active lanes, so there are two live sets: one for the lanes that are
// active at a point and one for the others. Each change of EXEC lets values pass from one to the other.
#include "emu/program/liveness.h"

#include "emu/object/object.h"
#include "emu/program/foreign.h"
#include "emu/program/internal.h"
#include "emu/program/worklist.h"

struct live {
    struct isa_regs active, inactive; // scalar registers count as active
};

bool crosses_lanes(const struct isa_inst *inst) {
    const struct isa_op_info *info = isa_info(inst);
    if (info->op_class == ISA_CLASS_DS)
        return !isa_is(inst, ISA_LOAD | ISA_STORE | ISA_ATOMIC) || isa_is(inst, ISA_TRANSPOSE);
    return info->op_class == ISA_CLASS_MATRIX || isa_is(inst, ISA_IGNORES_EXEC | ISA_TRANSPOSE) ||
           inst->extension == ISA_DPP16 || inst->extension == ISA_DPP8 || inst->op == OP_v_readfirstlane_b32 ||
           !strncmp(info->name, "v_permlane", strlen("v_permlane"));
}

// Where an instruction's operands are not known, any register that the original had may be among them. Those are busy
// everywhere, so it does no harm to take an image instruction for a load of them all.
static void add_unknown_operands(const struct program *program, const struct isa_inst *inst, struct isa_regs *set) {
    struct isa_kernel_setup original;
    isa_descriptor_read(program->target, &kernel_record(program->kernel)->descriptor, &original);
    bool scalar_move = !strncmp(isa_info(inst)->name, "s_movrel", strlen("s_movrel"));
    if (!scalar_move)
        isa_regs_add(set, ISA_REG_VGPR, original.vgprs < 256 ? original.vgprs : 256);
    if (scalar_move || isa_info(inst)->op_class == ISA_CLASS_GRAPHICS)
        isa_regs_add(set, 0, program->target->sgprs);
    if (isa_info(inst)->op_class == ISA_CLASS_GRAPHICS)
        isa_regs_add(set, ISA_REG_AGPR, original.agprs);
}

// A GDS op reads its registers long after it is issued. So those are busy everywhere, and it counts as loading them.
static void add_late_reads(const struct program *program, struct effect *effects, struct isa_regs *always) {
    for (uint32_t i = 0; i < program->count; i++)
        if (program->instructions[i].isa.gds) {
            regs_unite_vectors(always, &effects[i].reads);
            regs_unite_vectors(&effects[i].writes, &effects[i].reads);
        }
}

// Returns the registers that are busy everywhere.
static struct isa_regs find_effects(const struct program *program, struct liveness *result, struct effect *effects) {
    struct isa_regs always = {0};
    bool uses_gds = false;
    bool indexed = false; // the gate keeps CDNA's index mode within one block
    isa_regs_add(&result->touched, 0, program->setup.input_sgprs);
    for (uint32_t i = 0; i < program->count; i++) {
        const struct isa_inst *inst = &program->instructions[i].isa;
        struct effect *effect = &effects[i];
        isa_registers(inst, &effect->reads, &effect->writes);
        if (isa_regs_has(&effect->writes, ISA_EXEC) || isa_regs_has(&effect->writes, ISA_EXEC_HI))
            effect->exec_change = exec_change(inst);
        effect->crosses_lanes = crosses_lanes(inst);
        uses_gds |= inst->gds;
        indexed = inst->op == OP_s_set_gpr_idx_on || (indexed && inst->op != OP_s_set_gpr_idx_off);
        effect->is_vague = indexed || isa_is(inst, ISA_RELATIVE);
        if (effect->is_vague)
            add_unknown_operands(program, inst, &always);
        if (isa_info(inst)->op_class == ISA_CLASS_GRAPHICS)
            regs_unite_vectors(&effect->writes, &always);
        regs_unite(&result->touched, &effect->reads);
        regs_unite(&result->touched, &effect->writes);
    }
    add_foreign_effects(program, effects, &result->touched);
    if (uses_gds)
        add_late_reads(program, effects, &always);
    regs_unite(&result->touched, &always);
    result->named = result->touched;
    return always;
}

// A matrix instruction writes every lane, but makes only junk of inputs whose unlaunched lanes nothing has written.
static void find_whole_wave(const struct program *program, const struct effect *effects, const struct isa_regs *always,
                            struct liveness *result) {
    for (uint32_t i = 0; i < program->count; i++) {
        const struct isa_inst *inst = &program->instructions[i].isa;
        bool is_matrix = isa_info(inst)->op_class == ISA_CLASS_MATRIX;
        if (inst->op == OP_v_writelane_b32)
            regs_unite_vectors(&result->by_lane, &effects[i].writes);
        if (!result->exec[i].confined || (is_matrix && !result->exec[i].never_widened))
            regs_unite_vectors(&result->whole_wave, effects[i].is_vague ? always : &effects[i].writes);
    }
    regs_unite(&result->whole_wave, &result->by_lane);
}

static const struct isa_regs none;

static const struct isa_regs *outside_exec(const struct liveness *result, uint32_t index) {
    struct exec_facts exec = result->exec[index];
    if (!exec.has_launched)
        return &result->named;
    return exec.has_all ? &none : exec.never_widened ? &result->by_lane : &result->whole_wave;
}

static void step_back(const struct effect *effect, const struct isa_regs *outside, struct live *live) {
    if (effect->exec_change == EXEC_WIDENS || effect->exec_change == EXEC_ANY_CHANGE)
        regs_unite_vectors(&live->inactive, &live->active);
    if (effect->exec_change == EXEC_NARROWS || effect->exec_change == EXEC_ANY_CHANGE)
        regs_unite_vectors(&live->active, &live->inactive);
    regs_subtract(&live->active, &effect->writes);
    regs_unite(&live->active, &effect->reads);
    if (effect->crosses_lanes)
        regs_unite_vectors(&live->inactive, &effect->reads);
    EACH_WORD(word) { live->inactive.bits[word] &= outside->bits[word]; }
}

static void find_live(struct program *program, const struct effect *effects, struct liveness *result) {
    struct live *entering = program_allocate(program, program->block_count, sizeof *entering);
    struct worklist list = worklist_of_all(program, true);
    for (uint32_t at; !program->failed && worklist_take(&list, &at);) {
        const struct block *block = &program->blocks[at];
        struct live live = {0};
        for (uint32_t i = 0; i < block->successor_count; i++) {
            regs_unite(&live.active, &entering[block->successors[i]].active);
            regs_unite(&live.inactive, &entering[block->successors[i]].inactive);
        }
        for (uint32_t i = block->first + block->count; i-- > block->first;) {
            step_back(&effects[i], outside_exec(result, i), &live);
            result->busy[i] = live.active;
        }
        if (!memcmp(&entering[at], &live, sizeof live))
            continue;
        entering[at] = live;
        for (uint32_t i = 0; i < block->predecessor_count; i++)
            worklist_add(&list, block->predecessors[i]);
    }
    free(entering);
    free(list.waiting);
}

// NULL once the program is refused.
struct liveness *liveness(struct program *program) {
    if (program->failed || program->liveness)
        return program->failed ? NULL : program->liveness;
    struct liveness *result = program->liveness = program_allocate(program, 1, sizeof *result);
    if (!result)
        return NULL;
    result->busy = table_resize(program, NULL, program->count + 1, sizeof *result->busy);
    result->loading = table_resize(program, NULL, program->count + 1, sizeof *result->loading);
    result->exec = program_allocate(program, program->count + 1, sizeof *result->exec);
    struct effect *effects = table_resize(program, NULL, program->count, sizeof *effects);
    struct isa_regs always = program->failed ? (struct isa_regs){0} : find_effects(program, result, effects);
    if (!program->failed && find_exec(program, effects, result->exec)) {
        find_whole_wave(program, effects, &always, result);
        find_live(program, effects, result);
        find_loading(program, effects, result->loading);
        for (uint32_t i = 0; i < program->count; i++) {
            regs_unite(&result->busy[i], &result->loading[i]);
            regs_unite(&result->busy[i], &always);
        }
    }
    table_free(effects);
    return program->failed ? NULL : result;
}

void liveness_forget(struct program *program) {
    if (!program->liveness)
        return;
    table_free(program->liveness->busy);
    table_free(program->liveness->loading);
    free(program->liveness->exec);
    free(program->liveness);
    program->liveness = NULL;
}

// For a refused program, whose edits are thrown away, each answer is the empty set.
const struct isa_regs *busy_before(struct program *program, uint32_t index) {
    return liveness(program) ? &program->liveness->busy[index] : &none;
}

const struct isa_regs *loading_before(struct program *program, uint32_t index) {
    return liveness(program) ? &program->liveness->loading[index] : &none;
}

const struct isa_regs *held_outside_exec(struct program *program, uint32_t index) {
    return liveness(program) ? outside_exec(program->liveness, index) : &none;
}

const struct isa_regs *program_touched(struct program *program) {
    return liveness(program) ? &program->liveness->touched : &none;
}
