// Finds the spilled loads that may be issued early, how early, and which instructions use their results.
#include "emu/program/liveness.h"
#include "emu/program/register_sets.h"
#include "emu/spill/emitter.h"

enum {
    MAX_DISTANCE = 512, // instructions that a load moves by
    VECTOR_FILE_SIZE = 256,
    HALVES_IN_REACH = 128, // since gfx11, the VGPRs whose halves a short encoding can name
    VOPD_BANKS = 4,
};

struct scan {
    struct pass *pass;
    struct overlap *plan;
    uint32_t holds[ISA_REGS]; // 1 + the load whose result a vector register holds, or 0
    uint32_t phase_start;     // no load moves before this
    uint32_t last_acquire;    // nor before this, if its phase may write what it reads
    uint32_t drained;         // so many loads precede the last barrier
};

static bool may_go_early(struct pass *pass, const struct site *site) {
    const struct isa_inst *inst = site_inst(pass, site);
    return site->kind == SITE_DS && isa_is(inst, ISA_LOAD) && !isa_is(inst, ISA_D16) &&
           side_of_site(pass, site) == SIDE_HIGH && site->order[SIDE_HIGH] != ORDER_SIGNAL &&
           !loads_pending_register(pass->program, site->index);
}

static bool ends_stretch(const struct pass *pass, const struct site *site, const struct isa_inst *inst,
                         const struct isa_regs *writes) {
    if (site && side_of_site(pass, site) != SIDE_LOW &&
        (site->kind != SITE_DS || isa_is(inst, ISA_ATOMIC) || is_undecided(pass, site)))
        return true;
    return isa_regs_has(writes, ISA_EXEC) || isa_regs_has(writes, ISA_EXEC_HI) || isa_is(inst, ISA_RELATIVE) ||
           inst->gds;
}

// Barriers, cache operations, sleeps, messages and traps.
static bool stops_every_load(const struct isa_inst *inst) {
    enum isa_class class = isa_info(inst)->op_class;
    if (class == ISA_CLASS_CONTROL)
        return !isa_is(inst, ISA_WAIT) && inst->op != OP_s_nop && inst->op != OP_s_delay_alu &&
               inst->op != OP_s_waitcnt_depctr && inst->op != OP_s_clause && inst->op != OP_s_setprio;
    return isa_is(inst, ISA_BARRIER | ISA_GWS) ||
           (class > ISA_CLASS_DS && !isa_is(inst, ISA_LOAD | ISA_STORE | ISA_ATOMIC));
}

static bool loads_a_scalar(struct program *program, uint32_t index) {
    struct isa_regs scalars = {0};
    isa_regs_add(&scalars, 0, ISA_REG_VGPR);
    return regs_meet(loading_before(program, index), &scalars);
}

// The wave's own spilled write, or what may tell it of another's: a signal, a flag, or the wait for one.
static bool may_change_result(struct pass *pass, const struct site *site, uint32_t index) {
    const struct isa_inst *inst = &pass->program->instructions[index].isa;
    uint8_t counts[ISA_COUNTERS];
    if (site)
        return is_signal(pass, site) || (!isa_is(inst, ISA_LOAD) && side_of_site(pass, site) != SIDE_LOW);
    if (!isa_is(inst, ISA_WAIT))
        return may_be_flag(pass->program, inst);
    return !isa_wait_counts(inst, counts) || counts[ISA_CNT_LOAD] != ISA_NO_WAIT ||
           counts[ISA_CNT_STORE] != ISA_NO_WAIT || inst->src[0].file == ISA_SGPR || !pass->loads_in_order ||
           pass->uses_gds || loads_a_scalar(pass->program, index);
}

static void note_need(struct scan *scan, uint32_t load, uint32_t index) {
    struct early_load *needed = &scan->plan->loads.items[load];
    if (needed->needed_at != NO_INDEX)
        return;
    needed->needed_at = index;
    step_at(scan->plan, index)->needs = greater(step_at(scan->plan, index)->needs, load + 1);
}

static struct early_load *group_of(const struct overlap *plan, uint32_t load) {
    return &plan->loads.items[plan->loads.items[load].first_member];
}

static void unite_groups(struct overlap *plan, uint32_t one, uint32_t other) {
    struct early_load *loads = plan->loads.items;
    uint32_t first = lesser(loads[one].first_member, loads[other].first_member);
    uint32_t second = greater(loads[one].first_member, loads[other].first_member), last = second;
    if (first == second)
        return;
    loads[first].is_pinned |= loads[second].is_pinned;
    loads[first].alignment = greater(loads[first].alignment, loads[second].alignment);
    loads[first].register_limit = lesser(loads[first].register_limit, loads[second].register_limit);
    for (; loads[last].first_member = first, loads[last].next_member; last = loads[last].next_member)
        continue;
    loads[last].next_member = loads[first].next_member;
    loads[first].next_member = second;
}

// Other registers hold other values in the lanes that are not active.
static bool can_be_renamed(struct program *program, uint32_t index, const struct isa_access *access) {
    const struct isa_inst *inst = &program->instructions[index].isa;
    if (access->mode != ISA_READ || access->operand == ISA_IMPLICIT)
        return false;
    const struct isa_operand *operand = &inst->operand[access->operand];
    struct isa_regs read = {0};
    isa_regs_add(&read, access->first, access->count);
    struct isa_inst anew = *inst;
    anew.size = 0; // so that it is encoded again, which may fail for hand-made code
    bool may_be_tied = operand == &inst->src[2] || (inst->dual_op && operand == &inst->dual_src[2]);
    return !(may_be_tied && (inst->dual_op || isa_is(inst, ISA_ACCUMULATES))) &&
           !(crosses_lanes(inst) && regs_meet(held_outside_exec(program, index), &read)) && isa_complete(&anew, NULL);
}

static void note_read(struct scan *scan, uint32_t index, const struct isa_access *access, bool by_site) {
    struct program *program = scan->pass->program;
    struct overlap *plan = scan->plan;
    uint32_t first = NO_INDEX;
    bool is_whole = true;
    for (unsigned reg = access->first; reg < access->first + access->count; reg++) {
        is_whole &= scan->holds[reg] != 0;
        if (!scan->holds[reg])
            continue;
        uint32_t load = scan->holds[reg] - 1;
        note_need(scan, load, index);
        plan->loads.items[load].last_read = index;
        first = first == NO_INDEX ? load : first;
        unite_groups(plan, first, load);
    }
    if (first == NO_INDEX)
        return;
    step_at(plan, index)->reads_result = true;
    struct early_load *group = group_of(plan, first);
    if ((group->is_pinned |= by_site || !is_whole || !can_be_renamed(program, index, access)))
        return;
    const struct isa_inst *inst = &program->instructions[index].isa;
    if (inst->dual_op)
        group->alignment = VOPD_BANKS;
    bool is_short = inst->encoding >= ISA_ENC_VOP1 && inst->encoding <= ISA_ENC_VOPC;
    if (program->target->generation >= ISA_GFX11 && is_short && isa_is_16_bit(inst->operand[access->operand].type))
        group->register_limit = HALVES_IN_REACH;
    if (!ARRAY_PUSH(&plan->operands, (struct loaded_operand){index, first, access->operand}))
        program_refuse(program, NO_INDEX, "out of memory");
}

static void note_write(struct scan *scan, uint32_t index, const struct isa_access *access) {
    for (unsigned reg = access->first; reg < access->first + access->count; reg++) {
        if (!scan->holds[reg])
            continue;
        struct early_load *load = &scan->plan->loads.items[scan->holds[reg] - 1];
        note_need(scan, scan->holds[reg] - 1, index);
        load->overwritten_at[reg - operand_reg(load->dst)] = index;
        scan->holds[reg] = 0;
    }
}

static void add_load(struct scan *scan, const struct site *site) {
    struct program *program = scan->pass->program;
    struct isa_operand dst = site_inst(scan->pass, site)->dst;
    uint32_t number = scan->plan->loads.count;
    struct early_load load = {site,
                              .needed_at = NO_INDEX,
                              .overwritten_at = {NO_INDEX, NO_INDEX, NO_INDEX, NO_INDEX},
                              .dst = dst,
                              .first_member = number,
                              .alignment = isa_is_cdna(program->target) ? 2 : 1,
                              .register_limit = VECTOR_FILE_SIZE};
    uint32_t limit = greater(scan->phase_start, site->order[SIDE_HIGH] == ORDER_NONE ? 0 : scan->last_acquire);
    find_earliest_place(program, scan->plan, &load, greater(limit, (int64_t)site->index - MAX_DISTANCE));
    if (!ARRAY_PUSH(&scan->plan->loads, load)) {
        program_refuse(program, NO_INDEX, "out of memory");
        return;
    }
    for (unsigned dword = 0; dword < dst.dwords; dword++)
        scan->holds[operand_reg(dst) + dword] = number + 1;
}

// Returns false if the stretch ends before the instruction. `site` is NULL if it is none.
static bool scan_instruction(struct scan *scan, uint32_t index, const struct site *site) {
    struct pass *pass = scan->pass;
    const struct isa_inst *inst = &pass->program->instructions[index].isa;
    struct isa_access accesses[ISA_MAX_ACCESSES];
    const struct isa_access *end = accesses + isa_accesses(inst, accesses);
    struct step step = {0};
    for (const struct isa_access *access = accesses; access < end; access++)
        if (access->mode & ISA_WRITE)
            isa_regs_add(&step.writes, access->first, access->count);
    if (ends_stretch(pass, site, inst, &step.writes))
        return false;
    step.original = *busy_before(pass->program, index);
    regs_unite(&step.original, &step.writes);
    if (!ARRAY_PUSH(&scan->plan->steps, step))
        return program_refuse(pass->program, NO_INDEX, "out of memory");

    for (const struct isa_access *access = accesses; access < end; access++)
        if (access->mode & ISA_READ && access->first >= ISA_REG_VGPR)
            note_read(scan, index, access, site);
    for (const struct isa_access *access = accesses; access < end; access++)
        if (access->mode & ISA_WRITE && access->first >= ISA_REG_VGPR)
            note_write(scan, index, access);
    if (site && may_go_early(pass, site))
        add_load(scan, site);

    if (stops_every_load(inst))
        scan->phase_start = index + 1;
    if (may_change_result(pass, site, index))
        scan->last_acquire = index + 1;
    while (isa_is(inst, ISA_BARRIER) && !memory_keeps_order(pass->program) && scan->drained < scan->plan->loads.count)
        note_need(scan, scan->drained++, index);
    return true;
}

static void pin_what_outlasts(const struct scan *scan) {
    struct overlap *plan = scan->plan;
    for (uint32_t number = 0; number < plan->loads.count; number++) {
        struct early_load *load = &plan->loads.items[number];
        group_of(plan, number)->is_pinned |= !load->last_read;
        for (unsigned dword = 0; dword < load->dst.dwords; dword++) {
            group_of(plan, number)->is_pinned |=
                load->overwritten_at[dword] == NO_INDEX &&
                isa_regs_has(busy_before(scan->pass->program, plan->end), operand_reg(load->dst) + dword);
            load->overwritten_at[dword] = lesser(load->overwritten_at[dword], plan->end);
        }
    }
}

void find_stretch(struct pass *pass, struct overlap *plan, uint32_t index, uint32_t end, const struct site *sites,
                  const struct site *sites_end) {
    plan->loads.count = plan->operands.count = plan->steps.count = 0;
    if (!plan->candidate || plan->candidate < sites)
        plan->candidate = sites;
    while (plan->candidate < sites_end && plan->candidate->index < end && !may_go_early(pass, plan->candidate))
        plan->candidate++;
    plan->first = plan->end = end;
    if (plan->candidate == sites_end || plan->candidate->index >= end)
        return;
    plan->first = greater(index, (int64_t)plan->candidate->index - MAX_DISTANCE);
    while (sites->index < plan->first)
        sites++;
    struct scan scan = {pass, plan, .phase_start = plan->first};
    for (plan->end = plan->first; plan->end < end; plan->end++) {
        const struct site *site = sites < sites_end && sites->index == plan->end ? sites++ : NULL;
        if (!scan_instruction(&scan, plan->end, site))
            break;
    }
    pin_what_outlasts(&scan);
}
