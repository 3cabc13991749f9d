// Refuses a kernel in which inserted code might not do what it says.
#include "emu/program/gate.h"

// CDNA's index mode would apply to inserted vector instructions too. Compilers keep it to a few moves in one block.
static void check_index_mode(struct program *program) {
    bool is_on = false;
    for (uint32_t i = 0; i < program->count && !program->failed; i++) {
        const struct isa_inst *inst = &program->instructions[i].isa;
        if (is_on && (isa_info(inst)->op_class > ISA_CLASS_VALU || isa_is(inst, ISA_BRANCH | ISA_INDIRECT | ISA_END)))
            program_refuse(program, i, "it runs while s_set_gpr_idx_on is in force");
        is_on = inst->op == OP_s_set_gpr_idx_on || (is_on && inst->op != OP_s_set_gpr_idx_off);
    }
}

bool program_admit(struct program *program, bool spills) {
    (void)spills;
    check_index_mode(program);
    return !program->failed;
}
