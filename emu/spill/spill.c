// The LDS spill: one range of addresses goes to the workgroup's slot in global memory, and the rest stay in real LDS.
//
// The analysis settles most accesses on one side. The others are grouped into runs with one test each (runs.c), and
// what that leaves open is split lane by lane (access.c). docs/spill.md has the whole picture.
#include "emu/passes.h"
#include "emu/spill/pass.h"

static bool reaches_slot(const struct pass *pass, const struct site *site) {
    return side_of_site(pass, site) != SIDE_LOW;
}

// Returns the first site that must bounce, or NULL; and the stride that would suit all that might.
static const struct site *find_bounce(const struct pass *pass, uint32_t *stride) {
    const struct site *first = NULL;
    *stride = 4;
    for (const struct site *site = pass->sites.items; site < pass->sites.items + pass->sites.count; site++) {
        if (!needs_bounce(site_inst(pass, site)))
            continue;
        while (*stride < site->bytes)
            *stride *= 2;
        if (!first && reaches_slot(pass, site))
            first = site;
    }
    return first;
}

// `resident` bytes of the kernel's stay in real LDS.
static void set_range(struct pass *pass, uint32_t start, uint32_t resident) {
    pass->cut = start;
    pass->resume = start + pass->limit - resident;
    bool ends_agree = resident == pass->spill->real_lds && resident % pass->program->target->lds_granule == 0;
    pass->moved_end = ends_agree && has_moved_part(pass) ? INT64_C(1) << 32 : pass->limit;
}

static void place_range(struct pass *pass, uint32_t resident) {
    const struct emu_spill *spill = pass->spill;
    if (spill->below_top == EMU_COLDEST)
        set_range(pass, coldest_start(pass, pass->limit - resident), resident);
    else
        set_range(pass, lesser(spill->cut - spill->below_top, resident), resident);
}

static void keep_lds(struct pass *pass, uint32_t bytes) {
    bytes += gap_at_limit(pass->spill);
    uint32_t resident = lesser(pass->limit - spilled_span(pass), greater((int64_t)pass->spill->real_lds - bytes, 0));
    pass->own_lds = resident + CUT_ALIGNMENT;
    pass->own_lds_end = resident + bytes;
    place_range(pass, resident);
}

static bool lay_out_lds(struct pass *pass) {
    choose_home(pass);
    if (pass->home.file == ISA_NONE)
        keep_lds(pass, 2 * CUT_ALIGNMENT);
    uint32_t stride;
    const struct site *bounces = find_bounce(pass, &stride);
    if (!bounces)
        return true;
    if (pass->home.file == ISA_NONE)
        return program_refuse(pass->program, bounces->index,
                              "spilling it takes a register of its own, and the kernel uses every SGPR, VGPR and M0");
    pass->bounce_stride = stride;
    keep_lds(pass, bounce_bytes(pass->program->kernel, stride));
    uint32_t chip = pass->spill->real_lds; // if the launch asks for more
    return pass->own_lds_end <= chip || chip == pass->limit ||
           program_refuse(pass->program, bounces->index, "spilling it takes %u bytes of real LDS, and the GPU has %u",
                          pass->own_lds_end, chip);
}

static void rewrite_blocks(struct pass *pass) {
    struct program *program = pass->program;
    const struct site *site = pass->sites.items, *sites_end = site + pass->sites.count;
    for (const struct block *block = program->blocks; block < program->blocks + program->block_count; block++) {
        const struct site *first = site;
        uint32_t end = block->first + block->count;
        bool changes = isa_is(&program->instructions[end - 1].isa, ISA_END) && pass->slot_bytes;
        for (; site < sites_end && site->index < end; site++)
            changes |= reaches_slot(pass, site) || site_has_moved(pass, site);
        for (uint32_t index = block->first; index < end && !changes && pass->slot_bytes; index++)
            changes = frees_vgprs(&program->instructions[index].isa);
        if (changes || enters_with_store(pass, block))
            rewrite_block(pass, block, first, site - first);
    }
}

static bool check_plan(struct program *program, const struct emu_spill *spill) {
    const struct emu_pool *pool = &spill->pool;
    if (program->setup.tg_split)
        return program_refuse(program, NO_INDEX, "it is built for tgsplit, where a workgroup shares no cache");
    if (pool->dies > POOL_MAX_DIES || pool->bytes > UINT32_MAX)
        return program_refuse(program, NO_INDEX, "its pool would span more than 8 dies or 4 GiB");
    if (!pool->dies || !pool->slots_per_die || !spill->real_lds || spill->cut >= spill->lds_size ||
        pool->slot_bytes < spill->lds_size - spill->cut)
        return program_refuse(program, NO_INDEX, "the spill has no valid plan");
    return true;
}

static bool allocate_swizzles(struct pass *pass) {
    for (size_t i = 0; has_two_caches(pass->program) && i < pass->sites.count; i++)
        if (may_be_atomic_store(pass, &pass->sites.items[i]))
            return (pass->swizzles = program_allocate(pass->program, MAX_SWIZZLES, sizeof *pass->swizzles));
    return true;
}

static bool needs_slot(const struct pass *pass) {
    for (size_t i = 0; i < pass->sites.count; i++)
        if (reaches_slot(pass, &pass->sites.items[i]))
            return true;
    return false;
}

static bool run_pass(struct pass *pass) {
    if (!check_plan(pass->program, pass->spill) || !find_sites(pass) || !allocate_swizzles(pass))
        return false;
    bool *diverged = analyse_sites(pass);
    if (weigh_sites(pass))
        place_range(pass, pass->spill->cut);
    if (!pass->program->failed && !needs_slot(pass)) {
        rewrite_blocks(pass);
    } else if (!pass->program->failed && lay_out_lds(pass)) {
        pass->slot_bytes = slot_bytes_for(spilled_span(pass));
        find_ordered_sites(pass, diverged);
        make_room_for_vcc(pass->program);
        pin_windows(pass);
        claim_slot(pass);
        pass->spare = spare_registers(pass->program);
        plan_carried_stores(pass);
        rewrite_blocks(pass);
    }
    free(diverged);
    return !pass->program->failed;
}

bool spill_pass(struct program *program, const struct emu_spill *spill, struct emu_result *result) {
    struct pass *pass = program_allocate(program, 1, sizeof *pass);
    if (!pass)
        return false;
    pass->program = program;
    pass->spill = spill;
    pass->limit = spill->lds_size;
    bool done = run_pass(pass);
    result->added_lds = greater((int64_t)pass->own_lds_end - spill->real_lds, 0);
    result->slot_bytes = pass->slot_bytes;
    result->spilled_from = pass->cut;
    result->spilled_to = pass->resume;
    result->spilled_share = done && pass->slot_bytes ? estimate_spilled_share(pass) : 0;
    free(pass->heat);
    free(pass->sites.items);
    free(pass->swizzles);
    free(pass->store_ages);
    free(pass);
    return done;
}
