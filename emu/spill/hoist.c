// Moves each spilled load up as far as it may go. Where its registers are in use there, it takes others.
//
//     ds_load_b64 v[0:1], v9                        global_load_b64 v[0:1], v9, s[window]
//     s_waitcnt lgkmcnt(0)                          global_load_b64 v[20:21], v9, s[window] offset:8
//     v_fmac_f32 v2, v0, v1               ->        s_waitcnt vmcnt(1)
//     ds_load_b64 v[0:1], v9 offset:8               v_fmac_f32 v2, v0, v1
//     s_waitcnt lgkmcnt(0)                          s_waitcnt vmcnt(0)
//     v_fmac_f32 v2, v0, v1                         v_fmac_f32 v2, v20, v21
//
// The loads keep their order, in which they complete. The registers are dead ones, or new ones that cost no occupancy.
#include "emu/program/liveness.h"
#include "emu/program/register_sets.h"
#include "emu/spill/overlap.h"

enum {
    MAX_AHEAD = 16, // a load is not moved to where more would be in flight
    VECTOR_FILE_SIZE = 256,
};

#define EACH_MEMBER(plan, group, member)                                                                               \
    for (struct early_load *member = (group); member;                                                                  \
         member = member->next_member ? &(plan)->loads.items[member->next_member] : NULL)

static struct isa_regs registers_of(struct isa_operand operand) {
    struct isa_regs set = {0};
    isa_regs_add(&set, operand_reg(operand), operand.dwords);
    return set;
}

static struct isa_regs in_use_at(const struct overlap *plan, uint32_t index) {
    struct isa_regs set = step_at(plan, index)->original;
    regs_unite(&set, &step_at(plan, index)->early);
    return set;
}

static void occupy(struct overlap *plan, struct isa_operand registers, uint32_t first, uint32_t last) {
    for (uint32_t index = first; index <= last; index++)
        isa_regs_add(&step_at(plan, index)->early, operand_reg(registers), registers.dwords);
}

// The load's address may be in one of its registers.
static void vacate(struct program *program, struct overlap *plan, const struct early_load *load) {
    for (unsigned dword = 0; dword < load->dst.dwords; dword++) {
        unsigned reg = operand_reg(load->dst) + dword;
        uint32_t index = load->site->index + isa_regs_has(busy_before(program, load->site->index), reg);
        for (; index < load->overwritten_at[dword]; index++)
            step_at(plan, index)->original.bits[reg / 64] &= ~(UINT64_C(1) << reg % 64);
    }
}

// For each register of a file, the first place from `first` on after which it is free through `last`.
static void find_free_places(const struct overlap *plan, unsigned file_start, uint32_t first, uint32_t last,
                             uint32_t free_from[VECTOR_FILE_SIZE]) {
    for (unsigned word = 0; word < VECTOR_FILE_SIZE / 64; word++) {
        uint64_t free = UINT64_MAX;
        for (uint32_t place = last + 1; free; place--) {
            uint64_t used = UINT64_MAX;
            if (place > first)
                used = step_at(plan, place - 1)->original.bits[file_start / 64 + word] |
                       step_at(plan, place - 1)->early.bits[file_start / 64 + word];
            for (uint64_t bits = free & used; bits; bits &= bits - 1)
                free_from[64 * word + __builtin_ctzll(bits)] = place;
            free &= ~used;
        }
    }
}

// Whoever takes the registers of a later load that is pinned keeps that from moving.
static struct isa_regs wanted_soon(const struct overlap *plan, const struct early_load *load) {
    struct isa_regs set = {0};
    const struct early_load *end = plan->loads.items + plan->loads.count;
    for (const struct early_load *later = load; later < end && later <= load + MAX_AHEAD; later++)
        if (plan->loads.items[later->first_member].is_pinned)
            isa_regs_add(&set, operand_reg(later->dst), later->dst.dwords);
    return set;
}

// Returns how far the group's registers move. `limit` is the earliest place for its first load.
static int choose_shift(const struct pass *pass, const struct overlap *plan, struct early_load *group, uint32_t limit) {
    unsigned file_start = operand_reg(group->dst) - group->dst.index, first = VECTOR_FILE_SIZE, end = 0;
    uint32_t last = 0, free_from[VECTOR_FILE_SIZE];
    EACH_MEMBER(plan, group, member) {
        first = lesser(first, member->dst.index);
        end = greater(end, member->dst.index + member->dst.dwords);
        last = greater(last, member->last_read);
    }
    find_free_places(plan, file_start, limit, last, free_from);
    struct isa_regs wanted = wanted_soon(plan, group);
    uint32_t overlaps_until = group > plan->loads.items ? group[-1].needed_at : NO_INDEX;
    unsigned width = end - first, alignment = width == 1 && group->alignment == 2 ? 1 : group->alignment;
    uint64_t least_cost = UINT64_MAX;
    int shift = 0;
    for (unsigned start = first % alignment; start + width <= group->register_limit; start += alignment) {
        uint32_t place = 0;
        bool is_wanted = false;
        for (unsigned index = start; index < start + width; index++) {
            place = greater(place, isa_regs_has(&pass->spare, file_start + index) ? free_from[index] : NO_INDEX);
            is_wanted |= isa_regs_has(&wanted, file_start + index);
        }
        uint64_t rank = 2 * (place > overlaps_until) + is_wanted;
        uint64_t cost = rank << 33 | (uint64_t)place << 1 | (start != first);
        if (place < group->site->index && cost < least_cost) {
            least_cost = cost;
            shift = (int)start - (int)first;
        }
    }
    return shift;
}

static void move_group(struct pass *pass, struct overlap *plan, struct early_load *group, uint32_t limit) {
    EACH_MEMBER(plan, group, member) { vacate(pass->program, plan, member); }
    int shift = choose_shift(pass, plan, group, limit);
    EACH_MEMBER(plan, group, member) {
        member->dst.index += shift;
        use_spare_registers(pass->program, member->dst);
        occupy(plan, member->dst, member->site->index, member->last_read);
    }
}

// The place of the load's address may be its own, so that is not looked at.
static uint32_t first_free_place(const struct overlap *plan, const struct early_load *load, uint32_t limit) {
    struct isa_regs own = registers_of(load->dst);
    uint32_t place = load->site->index;
    for (; place > limit; place--) {
        struct isa_regs used = in_use_at(plan, place - 1);
        if (regs_meet(&used, &own))
            break;
    }
    return place;
}

// Computing an address twice pays only if the load is then in flight when the one before it is awaited.
static uint32_t worthwhile(const struct overlap *plan, const struct early_load *load, uint32_t place) {
    uint32_t awaited = load > plan->loads.items ? load[-1].needed_at : NO_INDEX;
    bool pays = place <= awaited && awaited <= load->steps[0].index;
    return !load->step_count || pays ? place : greater(place, load->steps[0].index + 1);
}

void hoist_loads(struct pass *pass, struct overlap *plan) {
    struct early_load *loads = plan->loads.items, *end = loads + plan->loads.count;
    for (const struct early_load *load = loads; load < end; load++)
        if (loads[load->first_member].is_pinned)
            occupy(plan, load->dst, load->site->index,
                   load->needed_at == NO_INDEX ? load->site->index : load->needed_at);
    for (struct early_load *load = loads; load < end; load++) {
        uint32_t limit = greater(load->earliest, load > loads ? load[-1].issue_at : 0);
        if (load - loads >= MAX_AHEAD)
            limit = greater(limit, lesser(load[-MAX_AHEAD].needed_at + INT64_C(1), load->site->index));
        limit = worthwhile(plan, load, limit);
        if (&loads[load->first_member] == load && !load->is_pinned)
            move_group(pass, plan, load, limit);
        load->issue_at = worthwhile(plan, load, first_free_place(plan, load, limit));
        occupy(plan, load->dst, load->issue_at, load->site->index);
    }
}
