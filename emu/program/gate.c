// Refuses a kernel in which inserted code might not do what it says. modelled.c judges each instruction by itself.
#include "emu/program/gate.h"

#include "emu/object/object.h"
#include "emu/program/foreign.h"

// What the passes leave alone and learn nothing from, once the mode has ended. Compilers index only moves.
static bool may_be_indexed(const struct isa_inst *inst) {
    enum isa_class kind = isa_info(inst)->op_class;
    if (kind != ISA_CLASS_VALU)
        return kind < ISA_CLASS_VALU && !isa_is(inst, ISA_BRANCH | ISA_INDIRECT | ISA_END);
    return inst->dst.file == ISA_VGPR && inst->sdst.file == ISA_NONE && inst->src[0].file != ISA_AGPR;
}

bool program_admit(struct program *program, bool spills) {
    const char *objection =
        objection_to_descriptor(program->object->compiled_for, &kernel_record(program->kernel)->descriptor);
    if (objection)
        return program_refuse(program, NO_INDEX, "%s", objection);
    bool indexed = false; // CDNA's index mode would apply to inserted vector instructions too
    for (uint32_t i = 0; i < program->count; i++) {
        const struct isa_inst *inst = &program->instructions[i].isa;
        if ((objection = objection_to_instruction(inst, &program->setup, spills)))
            return program_refuse(program, i, "%s", objection);
        if (indexed && !may_be_indexed(inst))
            return program_refuse(program, i, "it runs while s_set_gpr_idx_on is in force");
        indexed = inst->op == OP_s_set_gpr_idx_on || (indexed && inst->op != OP_s_set_gpr_idx_off);
    }
    return !program->failed;
}

struct float_state program_float_state(const struct program *program) {
    enum { RSRC2_FLOAT_TRAPS = 0x3f << 24 };
    struct float_state state = {.watches_exceptions = program->descriptor.rsrc2 & RSRC2_FLOAT_TRAPS};
    for (uint32_t i = 0; i < program->count; i++) {
        state.changing_modes |= mode_bits_set_by(&program->instructions[i].isa);
        if (instruction_is_foreign(&program->instructions[i]))
            state.changing_modes |= MODE_ARITHMETIC; // as fesetround does
        state.watches_exceptions |= watches_float_exceptions(&program->instructions[i].isa);
    }
    return state;
}
