// Adjacent loads that would each wait for a result of their own share one wait instead.
//
//     ds_load_b32 v4, v1 offset:16          ds_load_b32 v4, v1 offset:16      ; junk in the lanes above the cut
//     ds_load_b32 v5, v1              ->    ds_load_b32 v5, v1
//                                           s_waitcnt lgkmcnt(0)
//                                           s_mov sT, exec
//                                           v_cmp_le_i32 vcc, CUT - 16, v1
//                                           s_mov exec, vcc
//                                           global_load_b32 v4, v1, s[window] offset:...
//                                           v_cmp_le_i32 vcc, CUT, v1          ; fewer lanes, so EXEC need not be reset
//                                           s_mov exec, vcc
//                                           global_load_b32 v5, v1, s[window] offset:...
//                                           s_mov exec, sT
//
// Transposing loads likewise: all the plain loads, one wait, and then each one's trip through the bounce area.
#include "emu/spill/emitter.h"

enum { MAX_BURST = 32 };

static bool overwrites_an_address(const struct pass *pass, const struct site *first, const struct site *last) {
    for (const struct site *site = first; site <= last; site++)
        if (operands_overlap(site_inst(pass, last)->dst, site_inst(pass, site)->addr))
            return true;
    return false;
}

// On gfx11 an address past real LDS may make the whole instruction return zeros, its other address included.
static bool loads_by_halves(const struct pass *pass, const struct site *site) {
    return pass->program->target->generation == ISA_GFX11 && isa_info(site_inst(pass, site))->stride &&
           side_of_site(pass, site) != SIDE_LOW;
}

// A window that is computed on the spot could take the place of one that an earlier member needs.
static bool can_load_twice(struct pass *pass, const struct site *site) {
    struct access parts[2];
    for (unsigned i = parts_of(pass, site, parts); i-- > 0;) {
        enum side side = side_of_access(pass, parts[i].base, parts[i].ds.offset, site->bytes);
        if (access_has_moved(pass, parts[i].base, parts[i].ds.offset, site->bytes))
            return false;
        if (side != SIDE_LOW && !window_is_pinned(pass, parts[i].ds.offset))
            return false;
        if (side != SIDE_HIGH && parts[i].ds.offset > MAX_DS_OFFSET && loads_by_halves(pass, site))
            return false;
        if (side == SIDE_EITHER && !splits_at_the_cut(pass, &parts[i]))
            return false;
    }
    return true;
}

static bool joins(struct pass *pass, const struct site *first, const struct site *site) {
    if (is_signal(pass, site) || site->kind != first->kind || site->index != first->index + (site - first) ||
        !isa_is(site_inst(pass, site), ISA_LOAD) || loads_pending_register(pass->program, site->index))
        return false;
    if (site->kind == SITE_TRANSPOSE)
        return side_of_site(pass, site) != SIDE_LOW;
    return site->kind == SITE_DS && !overwrites_an_address(pass, first, site) && can_load_twice(pass, site);
}

unsigned burst_length(struct pass *pass, const struct site *sites, const struct site *end, uint32_t end_index) {
    if (sites->kind == SITE_DS && !is_undecided(pass, sites))
        return 0;
    const struct site *site = sites;
    while (site < end && site->index < end_index && site < sites + MAX_BURST && joins(pass, sites, site))
        site++;
    return site - sites > 1 ? site - sites : 0;
}

// `active` is the access whose lanes EXEC holds, or has no op while EXEC is `all`.
static void select_lanes(struct emitter *emitter, const struct isa_inst *ds, bool is_high, struct isa_operand all,
                         struct isa_inst *active) {
    struct builder *builder = &emitter->builder;
    bool narrows = !is_high && operands_overlap(active->addr, ds->addr) && ds->offset <= active->offset;
    if (active->op && !narrows)
        emit(builder, mask_op(builder, OP_s_mov_b32), exec_mask(builder), all);
    *active = is_high ? (struct isa_inst){0} : *ds;
    if (is_high)
        return;
    emit(builder, OP_v_cmp_le_i32, vcc_mask(builder), isa_imm((int32_t)emitter->pass->cut - ds->offset), ds->addr);
    emit(builder, mask_op(builder, OP_s_mov_b32), exec_mask(builder), vcc_mask(builder));
}

static void load_from_lds(struct emitter *emitter, const struct site *site) {
    struct pass *pass = emitter->pass;
    if (!loads_by_halves(pass, site)) {
        if (side_of_site(pass, site) != SIDE_HIGH)
            emit_lds(emitter, *site_inst(pass, site));
        return;
    }
    struct access parts[2];
    for (unsigned i = parts_of(pass, site, parts); i-- > 0;)
        if (side_of_access(pass, parts[i].base, parts[i].ds.offset, site->bytes) != SIDE_HIGH)
            emit_lds(emitter, parts[i].ds);
}

static void emit_loads(struct emitter *emitter, const struct site *sites) {
    struct pass *pass = emitter->pass;
    struct builder *builder = &emitter->builder;
    claim_vcc(emitter);
    struct isa_operand all = temporary_mask(builder);
    for (const struct site *site = sites; site < sites + emitter->count; site++)
        load_from_lds(emitter, site);
    drain(emitter, IN_LDS, TAG_OVERWRITE);

    emit(builder, mask_op(builder, OP_s_mov_b32), all, exec_mask(builder));
    struct isa_inst active = {0};
    for (const struct site *site = sites; site < sites + emitter->count; site++) {
        if (site > sites)
            waits_begin_op(&emitter->path->waits);
        struct access parts[2];
        for (unsigned i = parts_of(pass, site, parts); i-- > 0;) {
            const struct isa_inst *ds = &parts[i].ds;
            enum side side = side_of_access(pass, parts[i].base, ds->offset, site->bytes);
            if (side == SIDE_LOW)
                continue;
            select_lanes(emitter, ds, side == SIDE_HIGH, all, &active);
            struct high_access high = prepare_high(emitter, ds, ds->addr, ds->offset);
            emit_high(emitter, &high);
        }
    }
    if (active.op)
        emit(builder, mask_op(builder, OP_s_mov_b32), exec_mask(builder), all);
}

void emit_burst(struct emitter *emitter, const struct site *sites) {
    if (sites->kind == SITE_TRANSPOSE)
        emit_transposes(emitter, sites);
    else
        emit_loads(emitter, sites);
}
