// Finds how early a load's address can be had. The few instructions that compute it may be repeated further up, into
// the register that the load then overwrites.
//
//     s_waitcnt lgkmcnt(0)                  v_or_b32 v20, s4, v8
//     v_add_f32 v2, v0, v2                  global_load_b32 v20, v20, s[window]
//     v_or_b32 v9, s4, v8          ->       s_waitcnt vmcnt(1)
//     ds_load_b32 v0, v9                    v_add_f32 v2, v0, v2
//                                           v_or_b32 v9, s4, v8
#include "emu/program/liveness.h"
#include "emu/program/register_sets.h"
#include "emu/spill/overlap.h"

static bool is_plain_arithmetic(const struct isa_inst *inst) {
    switch (inst->op) {
    case OP_v_mov_b32:
    case OP_v_add_nc_u32:
    case OP_v_sub_nc_u32:
    case OP_v_and_b32:
    case OP_v_or_b32:
    case OP_v_xor_b32:
    case OP_v_lshlrev_b32:
    case OP_v_add3_u32:
    case OP_v_or3_b32:
    case OP_v_xad_u32:
    case OP_v_lshl_add_u32:
    case OP_v_lshl_or_b32:
    case OP_v_add_lshl_u32:
    case OP_v_mad_u32_u24: break;
    default: return false;
    }
    for (unsigned i = 0; i < 3; i++)
        if (inst->src[i].file == ISA_SPECIAL)
            return false;
    return inst->extension == ISA_PLAIN;
}

struct isa_inst address_step_inst(const struct program *program, struct address_step step) {
    struct isa_inst inst = program->instructions[step.index].isa;
    if (inst.dual_op)
        isa_dual_half(&program->instructions[step.index].isa, step.half, &inst);
    return inst;
}

// One register carries the result from step to step, so only the last step found can have a source computed anew.
struct sources {
    struct isa_regs of_last, of_others;
};

// Takes the instruction at `index`, which writes a source, for one more step.
static bool add_step(const struct program *program, const struct overlap *plan, struct early_load *load, uint32_t index,
                     struct sources *sources) {
    const struct step *step = step_at(plan, index);
    const struct isa_inst *whole = &program->instructions[index].isa;
    if (load->step_count == MAX_ADDRESS_STEPS || load->dst.file != ISA_VGPR || step->reads_result ||
        regs_meet(&step->writes, &sources->of_others))
        return false;
    struct address_step found = {index,
                                 whole->dual_op && isa_regs_has(&sources->of_last, operand_reg(whole->dual_dst))};
    struct isa_inst inst = address_step_inst(program, found);
    struct isa_regs result = {0}, rest = sources->of_last;
    isa_regs_add(&result, operand_reg(inst.dst), 1);
    regs_subtract(&rest, &result);
    if (!is_plain_arithmetic(&inst) || regs_meet(&step->writes, &rest))
        return false;
    regs_unite(&sources->of_others, &rest);
    isa_registers(&inst, &sources->of_last, &result);
    load->steps[load->step_count++] = found;
    return true;
}

void find_earliest_place(struct program *program, const struct overlap *plan, struct early_load *load, uint32_t limit) {
    struct sources sources = {0};
    isa_regs_add(&sources.of_last, operand_reg(program->instructions[load->site->index].isa.addr), 1);
    struct isa_regs all = sources.of_last;
    load->earliest = load->site->index;
    if (step_at(plan, load->earliest)->reads_result)
        return;
    for (; load->earliest > limit; load->earliest--) {
        uint32_t index = load->earliest - 1;
        if (regs_meet(&step_at(plan, index)->writes, &all)) {
            if (!add_step(program, plan, load, index, &sources))
                return;
            all = sources.of_last;
            regs_unite(&all, &sources.of_others);
        }
        if (regs_meet(loading_before(program, index), &all))
            return;
    }
}
