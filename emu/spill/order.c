// The waits that keep the order which phases.c has found.
//
//     ds_store_b128 v1, v[4:7]          global_store_b128 v1, v[4:7], s[window]
//     ds_store_b128 v2, v[8:11]    ->   global_store_b128 v2, v[8:11], s[window]
//                                       s_waitcnt_vscnt null, 0
//     ds_add_u32 v3, v0                 ds_add_u32 v3, v0                          ; a signal, in real LDS
#include "emu/spill/emitter.h"

static enum order order_on(const struct pass *pass, const struct site *site, enum side side) {
    return side_of_site(pass, site) == (side == SIDE_LOW ? SIDE_HIGH : SIDE_LOW) ? ORDER_NONE : site->order[side];
}

bool is_signal(const struct pass *pass, const struct site *site) {
    return site->among_signals &&
           (order_on(pass, site, SIDE_LOW) == ORDER_SIGNAL || order_on(pass, site, SIDE_HIGH) == ORDER_SIGNAL);
}

// Stores that race with another wave's must land in their order even if nothing reads them before the next barrier.
// LDS keeps that order among its own. One cache keeps it too, also against later LDS stores.
void order_racing_store(const struct pass *pass, const struct site *site, struct waits *waits,
                        struct builder *builder) {
    if (!may_be_atomic_store(pass, site))
        return;
    unsigned kinds = side_of_site(pass, site) != SIDE_LOW && site->may_circle && waits->low_store ? IN_LDS : 0;
    waits_drain(waits, builder, kinds | (site->may_race ? SPILLED_STORES : 0), TAG_RACE);
}

// A load that signals is no release, but a seq_cst fence may stand between a store and it.
void order_before(const struct pass *pass, const struct site *site, struct waits *waits, struct builder *builder) {
    if (!site->among_signals)
        return;
    enum order high = order_on(pass, site, SIDE_HIGH);
    unsigned kinds = high == ORDER_SIGNAL || (high == ORDER_DATA && waits->low_signal) ? IN_LDS : 0;
    if (is_signal(pass, site) && !memory_keeps_order(pass->program))
        kinds |= isa_is(site_inst(pass, site), ISA_LOAD) ? SPILLED_STORES : SPILLED;
    waits_drain(waits, builder, kinds, TAG_ORDER);
}

void order_after(const struct pass *pass, const struct site *site, struct waits *waits, struct builder *builder) {
    waits->low_store |= leaves_low_store(pass, site);
    waits->low_signal |= order_on(pass, site, SIDE_LOW) == ORDER_SIGNAL;
    if (order_on(pass, site, SIDE_HIGH) == ORDER_SIGNAL && !memory_keeps_order(pass->program))
        waits_drain(waits, builder, SPILLED, TAG_ORDER);
}

// Whether spilled stores that the original has waited for must be complete before this instruction, because it may be
// an atomic access outside LDS that follows a fence.
static bool needs_release(const struct program *program, const struct site *site, const struct isa_inst *inst) {
    enum isa_class class = isa_info(inst)->op_class;
    if (inst->gds || isa_is(inst, ISA_GWS))
        return true;
    if (class == ISA_CLASS_DS || class == ISA_CLASS_SCRATCH)
        return false;
    if (isa_is(inst, ISA_STORE | ISA_ATOMIC))
        return class == ISA_CLASS_SMEM || !memory_keeps_order(program);
    return has_two_caches(program) && isa_is(inst, ISA_LOAD) && (!site || site->kind == SITE_FLAT) &&
           class != ISA_CLASS_SMEM && isa_scope(inst) != ISA_SCOPE_CU;
}

void order_flag(const struct site *site, const struct isa_inst *inst, struct waits *waits, struct builder *builder) {
    if (waits->released && needs_release(builder->program, site, inst))
        waits_drain(waits, builder, SPILLED_STORES, TAG_RELEASE);
}
