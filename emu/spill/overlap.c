// Emits what a plan of early loads asks for around each instruction of its stretch.
#include "emu/program/liveness.h"
#include "emu/program/register_sets.h"
#include "emu/spill/emitter.h"

enum { NEAR = 8 }; // instructions; loads that are needed within so many share a wait

// Returns the register that holds the load's address at `index`.
static struct isa_operand compute_address(const struct pass *pass, struct overlapping *state, struct builder *builder,
                                          const struct early_load *load, uint32_t index) {
    struct isa_operand carrier = operand_part(load->dst, 0, 1), carried = NO_OPERAND;
    for (unsigned number = load->step_count; number-- > 0;) {
        if (load->steps[number].index < index)
            continue;
        struct isa_inst inst = address_step_inst(pass->program, load->steps[number]);
        for (struct isa_operand *source = inst.src; source < inst.src + 3; source++)
            if (operands_overlap(*source, carried))
                source->index = carrier.index;
            else if (source->file == ISA_VGPR)
                raise_address(pass, state->lowered, builder, *source);
        carried = inst.dst;
        inst.dst.index = carrier.index;
        emit_inst(builder, inst);
    }
    if (carried.file != ISA_NONE)
        return carrier;
    raise_address(pass, state->lowered, builder, site_inst(pass, load->site)->addr);
    return site_inst(pass, load->site)->addr;
}

// That is later than planned only where the stretch starts within a burst.
static void issue_next(struct pass *pass, struct overlapping *state, struct path *path, struct builder *builder,
                       uint32_t index) {
    struct early_load *load = &state->plan.loads.items[state->issued++];
    struct isa_inst inst = *site_inst(pass, load->site);
    inst.dst = load->dst;
    order_before(pass, load->site, &path->waits, builder);
    struct emitter emitter = open_sites(pass, path, builder, index, 0);
    emitter.builder.origin = pass->program->instructions[load->site->index].origin;
    emitter.is_early = true;
    inst.addr = compute_address(pass, state, &emitter.builder, load, index);
    keep_registers(&emitter.builder, inst.addr); // the edit replaces no instruction, so it could borrow that
    emit_ds(&emitter, (struct access){inst, load->site->base.value});
    load->number = path->waits.issued;
    close_emitter(&emitter);
}

// Only loads that the original has waited for by the end of that instruction are worth it.
int64_t overlap_needed_soon(const struct pass *pass, const struct overlapping *state, uint32_t index) {
    const struct overlap *plan = &state->plan;
    int64_t number = 0;
    for (uint32_t near = index; index >= plan->first && near < lesser(index + NEAR, plan->end); near++) {
        uint32_t needs = step_at(plan, near)->needs;
        if (!needs || needs > state->passed)
            continue;
        const struct early_load *load = &plan->loads.items[needs - 1];
        if (!isa_regs_has(loading_before(pass->program, index + 1), operand_reg(site_inst(pass, load->site)->dst)))
            number = greater(number, load->number);
    }
    return number;
}

void overlap_plan(struct pass *pass, struct overlapping *state, uint32_t index, uint32_t end, const struct site *sites,
                  const struct site *sites_end) {
    find_stretch(pass, &state->plan, index, end, sites, sites_end);
    state->issued = state->passed = state->renamed = 0;
    if (!state->plan.loads.count || pass->program->failed) {
        state->plan.first = state->plan.end;
        return;
    }
    hoist_loads(pass, &state->plan);
}

bool overlap_before(struct pass *pass, struct overlapping *state, struct path *path, struct builder *builder,
                    uint32_t index) {
    struct overlap *plan = &state->plan;
    builder->taken = state->taken;
    if (index < plan->first || index >= plan->end)
        return false;
    const struct step *step = step_at(plan, index);
    struct early_load *loads = plan->loads.items;
    path->bounce_address = NO_OPERAND;
    regs_unite(&builder->taken, &step->early);
    // A load at its own place may need an earlier one's result, as its address or because it overwrites that.
    bool is_load = state->passed < plan->loads.count && loads[state->passed].site->index == index;
    uint32_t ahead_of_wait = is_load ? state->passed : plan->loads.count;
    while (state->issued < ahead_of_wait && loads[state->issued].issue_at <= index)
        issue_next(pass, state, path, builder, index);
    if (step->needs && loads[step->needs - 1].number > path->waits.completed)
        waits_for_load(&path->waits, builder,
                       greater(loads[step->needs - 1].number, overlap_needed_soon(pass, state, index)));
    while (state->issued < plan->loads.count && loads[state->issued].issue_at <= index)
        issue_next(pass, state, path, builder, index);
    if (!is_load)
        return false;
    // The original's waits cover it, unless nobody can tell when it is done.
    const struct early_load *load = &loads[state->passed++];
    waits_begin_op(&path->waits);
    if (load->site->order[SIDE_HIGH] != ORDER_NONE || load->needed_at == NO_INDEX)
        waits_note_issued(&path->waits, load->number);
    return true;
}

void overlap_emit(const struct pass *pass, struct overlapping *state, struct builder *builder, uint32_t index) {
    const struct overlap *plan = &state->plan;
    const struct instruction *original = &pass->program->instructions[index];
    struct isa_inst inst = original->isa;
    bool differs = false;
    for (; state->renamed < plan->operands.count && plan->operands.items[state->renamed].index == index;
         state->renamed++) {
        const struct loaded_operand *operand = &plan->operands.items[state->renamed];
        const struct early_load *load = &plan->loads.items[operand->load];
        int shift = load->dst.index - site_inst(pass, load->site)->dst.index;
        inst.operand[operand->slot].index += shift;
        differs |= shift != 0;
    }
    if (differs)
        emit_changed(builder, index, inst);
    else
        emit_original(builder, index);
}

void overlap_free(struct overlapping *state, struct builder *builder) {
    builder->taken = state->taken;
    free(state->plan.loads.items);
    free(state->plan.operands.items);
    free(state->plan.steps.items);
}
