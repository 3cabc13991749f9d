// Finds the registers that are live, and those that a load may still write.
//
// A vector write ends a value's life only in the active lanes, so there are two live sets: one for the lanes that are
// active at a point and one for the others. Each change of EXEC lets values pass from one to the other.
#include "emu/program/liveness.h"

#include "emu/object/object.h"
#include "emu/program/internal.h"
#include "emu/program/worklist.h"

struct live {
    struct isa_regs active, inactive; // scalar registers count as active
};

static bool crosses_lanes(const struct isa_inst *inst) {
    const struct isa_op_info *info = isa_info(inst);
    if (info->op_class == ISA_CLASS_DS)
        return !isa_is(inst, ISA_LOAD | ISA_STORE | ISA_ATOMIC) || isa_is(inst, ISA_TRANSPOSE);
    return info->op_class == ISA_CLASS_MATRIX || isa_is(inst, ISA_IGNORES_EXEC | ISA_TRANSPOSE) ||
           inst->extension == ISA_DPP16 || inst->extension == ISA_DPP8 || inst->op == OP_v_readfirstlane_b32 ||
           !strncmp(info->name, "v_permlane", strlen("v_permlane"));
}

// Where an instruction's operands are not known, any register that the original had may be among them.
static void add_unknown_operands(const struct program *program, const struct isa_inst *inst, struct isa_regs *set) {
    struct isa_kernel_setup original;
    isa_descriptor_read(program->target, &kernel_record(program->kernel)->descriptor, &original);
    bool scalar_move = !strncmp(isa_info(inst)->name, "s_movrel", strlen("s_movrel"));
    if (!scalar_move)
        isa_regs_add(set, ISA_REG_VGPR, original.vgprs < 256 ? original.vgprs : 256);
    if (scalar_move || isa_info(inst)->op_class == ISA_CLASS_GRAPHICS)
        isa_regs_add(set, 0, program->target->sgprs);
}

static bool sets_all_lanes(const struct isa_inst *inst) {
    return inst->src[0].file == ISA_CONSTANT || inst->op == OP_s_not_b32 || inst->op == OP_s_not_b64;
}

// Returns the registers that are busy everywhere.
static struct isa_regs find_effects(const struct program *program, struct liveness *result, struct effect *effects) {
    struct isa_regs always = {0};
    bool whole_wave = false;
    isa_regs_add(&result->touched, 0, program->setup.input_sgprs);
    for (uint32_t i = 0; i < program->count; i++) {
        const struct isa_inst *inst = &program->instructions[i].isa;
        struct effect *effect = &effects[i];
        isa_registers(inst, &effect->reads, &effect->writes);
        if (isa_regs_has(&effect->writes, ISA_EXEC) || isa_regs_has(&effect->writes, ISA_EXEC_HI)) {
            effect->exec_change = exec_change(inst);
            whole_wave = sets_all_lanes(inst);
        }
        effect->crosses_lanes = crosses_lanes(inst);
        if (isa_is(inst, ISA_RELATIVE) || isa_info(inst)->op_class == ISA_CLASS_GRAPHICS)
            add_unknown_operands(program, inst, &always);
        if (whole_wave || inst->op == OP_v_writelane_b32)
            regs_unite_vectors(&result->whole_wave, &effect->writes);
        regs_unite(&result->touched, &effect->reads);
        regs_unite(&result->touched, &effect->writes);
    }
    regs_unite(&result->touched, &always);
    result->named = result->touched;
    return always;
}

static void step_back(const struct effect *effect, bool exec_full, struct live *live) {
    if (effect->exec_change == EXEC_WIDENS || effect->exec_change == EXEC_ANY_CHANGE)
        regs_unite_vectors(&live->inactive, &live->active);
    if (effect->exec_change == EXEC_NARROWS || effect->exec_change == EXEC_ANY_CHANGE)
        regs_unite_vectors(&live->active, &live->inactive);
    regs_subtract(&live->active, &effect->writes);
    regs_unite(&live->active, &effect->reads);
    if (exec_full)
        live->inactive = (struct isa_regs){0};
    else if (effect->crosses_lanes)
        regs_unite_vectors(&live->inactive, &effect->reads);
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
            step_back(&effects[i], result->exec_full[i], &live);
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
    result->exec_full = program_allocate(program, program->count + 1, sizeof *result->exec_full);
    struct effect *effects = table_resize(program, NULL, program->count, sizeof *effects);
    struct isa_regs always = program->failed ? (struct isa_regs){0} : find_effects(program, result, effects);
    if (!program->failed && find_full_exec(program, effects, result->exec_full)) {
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
    free(program->liveness->exec_full);
    free(program->liveness);
    program->liveness = NULL;
}

// The answer for a refused program, whose edits are thrown away.
static const struct isa_regs none;

const struct isa_regs *busy_before(struct program *program, uint32_t index) {
    return liveness(program) ? &program->liveness->busy[index] : &none;
}

const struct isa_regs *busy_after(struct program *program, uint32_t index) { return busy_before(program, index + 1); }

const struct isa_regs *loading_before(struct program *program, uint32_t index) {
    return liveness(program) ? &program->liveness->loading[index] : &none;
}

bool exec_is_full_before(struct program *program, uint32_t index) {
    return liveness(program) && program->liveness->exec_full[index];
}

const struct isa_regs *program_touched(struct program *program) {
    return liveness(program) ? &program->liveness->touched : &none;
}
