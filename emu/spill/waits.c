// Keeps count of outstanding LDS and spilled accesses, and emits the waits for them.
#include "emu/spill/waits.h"

#include "emu/spill/value.h"

struct waits waits_at_block_start(uint8_t store_age) {
    struct waits waits = {.store_age = store_age, .carried = true, .released = store_age != NOT_PENDING};
    for (unsigned i = 0; i <= COUNTED_OPS; i++)
        waits.ops[i] = (struct former_op){.lds_ops = 1, .load_age = NOT_PENDING, .in_lds = true};
    for (unsigned i = 0; i < COUNTED_OPS; i++)
        waits.own_ages[i] = i;
    return waits;
}

static struct former_op either(struct former_op a, struct former_op b) {
    return (struct former_op){lesser(a.lds_ops, b.lds_ops), lesser(a.load_age, b.load_age), a.in_lds || b.in_lds,
                              a.stores || b.stores};
}

void waits_join(struct waits *waits, const struct waits *other) {
    for (unsigned i = 0; i <= COUNTED_OPS; i++)
        waits->ops[i] = either(waits->ops[i], other->ops[i]);
    for (unsigned i = 0; i < COUNTED_OPS; i++)
        waits->own_ages[i] = lesser(waits->own_ages[i], other->own_ages[i]);
    waits->store_age = lesser(waits->store_age, other->store_age);
    waits->carried &= other->carried;
    waits->released |= other->released;
    waits->low_signal |= other->low_signal;
    waits->low_store |= other->low_store;
}

void waits_begin_op(struct waits *waits) {
    waits->ops[COUNTED_OPS] = either(waits->ops[COUNTED_OPS], waits->ops[COUNTED_OPS - 1]);
    memmove(waits->ops + 1, waits->ops, (COUNTED_OPS - 1) * sizeof waits->ops[0]);
    waits->ops[0] = (struct former_op){.load_age = NOT_PENDING};
}

void waits_note_lds(struct waits *waits) {
    waits->ops[0].lds_ops += waits->ops[0].lds_ops < COUNTED_OPS;
    waits->ops[0].in_lds = true;
}

// Accesses complete in order on the load counter, which on CDNA counts stores too. RDNA's stores do not.
static void age(struct waits *waits, const struct isa_inst *inst) {
    if (!(isa_counters(inst) & 1 << ISA_CNT_LOAD))
        return;
    waits->issued++;
    for (unsigned i = 0; i < COUNTED_OPS; i++)
        waits->own_ages[i] += waits->own_ages[i] < COUNTED_OPS;
    for (unsigned i = 0; i <= COUNTED_OPS; i++)
        waits->ops[i].load_age += waits->ops[i].load_age < COUNTED_OPS;
    waits->store_age += isa_is_cdna(inst->target) && waits->store_age < COUNTED_OPS;
}

void waits_note_spilled(struct waits *waits, const struct isa_inst *inst) {
    age(waits, inst);
    waits->ops[0].stores |= inst->dst.file == ISA_NONE;
    waits->carried &= inst->dst.file != ISA_NONE;
    if (inst->dst.file != ISA_NONE)
        waits->ops[0].load_age = 0;
    else
        waits->store_age = 0;
}

void waits_note_early(struct waits *waits, const struct isa_inst *inst) { age(waits, inst); }

void waits_note_issued(struct waits *waits, int64_t number) {
    if (number > waits->completed)
        waits->ops[0].load_age = lesser(waits->issued - number, COUNTED_OPS);
}

// An access that is not counted here only makes a wait stricter.
void waits_note_original(struct waits *waits, const struct isa_inst *inst) {
    if (!(isa_counters(inst) & (1 << ISA_CNT_LOAD | 1 << ISA_CNT_DS)))
        return;
    enum isa_class class = isa_info(inst)->op_class;
    bool is_access = isa_is(inst, ISA_LOAD | ISA_STORE | ISA_ATOMIC);
    if (class == ISA_CLASS_FLAT) // it may complete out of order on either counter
        waits->ops[0].in_lds = true;
    if (class < ISA_CLASS_GLOBAL || class > ISA_CLASS_BUFFER)
        return;
    if (is_access) {
        age(waits, inst);
        memmove(waits->own_ages + 1, waits->own_ages, COUNTED_OPS - 1);
        waits->own_ages[0] = 0;
    } else { // the original's counts may or may not include a cache operation
        memcpy(waits->own_ages, waits_at_block_start(NOT_PENDING).own_ages, COUNTED_OPS);
    }
}

static bool covers(uint8_t count, uint8_t age) { return count != ISA_NO_WAIT && count <= age; }

// Notes what a wait completes: by `counts`, and the DS instructions from `first_in_lds` on.
static void complete(struct waits *waits, const struct isa_target *target, const uint8_t counts[ISA_COUNTERS],
                     unsigned first_in_lds) {
    uint8_t loads = counts[ISA_CNT_LOAD], stores = counts[ISA_CNT_STORE];
    if (isa_is_cdna(target))
        loads = stores = lesser(loads, stores);
    if (loads != ISA_NO_WAIT)
        waits->completed = greater(waits->completed, waits->issued - loads);
    if (covers(stores, waits->store_age))
        waits->store_age = NOT_PENDING;
    for (unsigned i = 0; i <= COUNTED_OPS; i++) {
        if (covers(loads, waits->ops[i].load_age))
            waits->ops[i].load_age = NOT_PENDING;
        waits->ops[i].in_lds &= i < first_in_lds;
        waits->ops[i].stores &= waits->store_age != NOT_PENDING;
    }
    waits->released &= waits->store_age != NOT_PENDING;
    waits->low_signal &= first_in_lds != 0;
    waits->low_store &= first_in_lds != 0;
}

static unsigned lds_ops_among(const struct waits *waits, unsigned latest) {
    unsigned lds_ops = 0;
    for (unsigned i = 0; i < latest; i++)
        lds_ops += waits->ops[i].lds_ops;
    return lds_ops;
}

// Lowers `counts` so that the given kinds of access are complete for all but the `latest` DS instructions.
static void demand(const struct waits *waits, const struct isa_target *target, unsigned latest, unsigned kinds,
                   uint8_t counts[ISA_COUNTERS]) {
    uint8_t load_age = NOT_PENDING;
    bool in_lds = false;
    for (unsigned i = latest; i <= COUNTED_OPS; i++) {
        load_age = lesser(load_age, waits->ops[i].load_age);
        in_lds |= waits->ops[i].in_lds;
    }
    unsigned most = isa_counter_limit(target, ISA_CNT_LOAD) - 1;
    if (kinds & IN_LDS && in_lds)
        counts[ISA_CNT_DS] = lesser(lds_ops_among(waits, latest), isa_counter_limit(target, ISA_CNT_DS) - 1);
    if (kinds & SPILLED_LOADS && load_age != NOT_PENDING)
        counts[ISA_CNT_LOAD] = lesser(counts[ISA_CNT_LOAD], lesser(load_age, most));
    if (kinds & SPILLED_STORES && waits->store_age != NOT_PENDING)
        counts[ISA_CNT_STORE] = lesser(counts[ISA_CNT_STORE], lesser(waits->store_age, most));
}

static void demand_load(const struct waits *waits, const struct isa_target *target, int64_t number,
                        uint8_t counts[ISA_COUNTERS]) {
    if (number > waits->completed)
        counts[ISA_CNT_LOAD] =
            lesser(counts[ISA_CNT_LOAD], lesser(waits->issued - number, isa_counter_limit(target, ISA_CNT_LOAD) - 1));
}

static void emit_tagged(struct builder *builder, const uint8_t counts[ISA_COUNTERS], const char *tag) {
    const char *outer = builder->tag;
    builder->tag = tag;
    emit_waits(builder, counts);
    builder->tag = outer;
}

// A wait that covers a store may be a release. Spilled stores need to be complete only by the next flag.
void waits_translate(struct waits *waits, struct builder *builder, uint32_t index, int64_t load) {
    const struct isa_inst *inst = &builder->program->instructions[index].isa;
    uint8_t original[ISA_COUNTERS], counts[ISA_COUNTERS];
    if (!isa_wait_counts(inst, original)) {
        emit_original(builder, index);
        return;
    }
    // A count in a register may be zero, and may count on DS instructions that are gone.
    bool counts_in_register = inst->op == OP_s_waitcnt_lgkmcnt && inst->src[0].index != ISA_NULL;
    if (counts_in_register)
        original[ISA_CNT_DS] = 0;
    memcpy(counts, original, sizeof counts);
    if (waits->loads_in_order && counts[ISA_CNT_LOAD] != ISA_NO_WAIT)
        counts[ISA_CNT_LOAD] =
            lesser(waits->own_ages[counts[ISA_CNT_LOAD]], isa_counter_limit(inst->target, ISA_CNT_LOAD) - 1);
    // A full counter holds up the next instruction, and hand-written kernels rely on anything older being complete.
    unsigned full = isa_counter_limit(inst->target, ISA_CNT_DS), latest = lesser(original[ISA_CNT_DS], full);
    bool still_full = latest == full && lds_ops_among(waits, latest) >= full;
    // Before gfx12 a wait for zero covers scalar loads too. On gfx12 it would often cost an instruction of its own.
    counts[ISA_CNT_DS] = latest == 0 && inst->target->generation < ISA_GFX12 ? 0 : ISA_NO_WAIT;
    demand(waits, inst->target, latest, still_full ? SPILLED_LOADS : SPILLED_LOADS | IN_LDS, counts);
    demand_load(waits, inst->target, load, counts);
    waits->released |= latest == 0;
    for (unsigned i = latest; original[ISA_CNT_DS] != ISA_NO_WAIT && i <= COUNTED_OPS; i++)
        waits->released |= waits->ops[i].stores;
    if (counts_in_register || memcmp(counts, original, sizeof counts) != 0)
        emit_tagged(builder, counts, TAG_TRANSLATED);
    else
        emit_original(builder, index);
    complete(waits, inst->target, counts, latest);
}

void waits_for_load(struct waits *waits, struct builder *builder, int64_t number) {
    uint8_t counts[ISA_COUNTERS];
    memset(counts, ISA_NO_WAIT, sizeof counts);
    demand_load(waits, builder->program->target, number, counts);
    emit_tagged(builder, counts, TAG_USE);
    complete(waits, builder->program->target, counts, ISA_NO_WAIT);
}

static void wait_for(struct waits *waits, struct builder *builder, unsigned latest, unsigned kinds, const char *tag) {
    uint8_t counts[ISA_COUNTERS];
    memset(counts, ISA_NO_WAIT, sizeof counts);
    demand(waits, builder->program->target, latest, kinds, counts);
    emit_tagged(builder, counts, tag);
    complete(waits, builder->program->target, counts, kinds & IN_LDS ? latest : ISA_NO_WAIT);
}

void waits_drain(struct waits *waits, struct builder *builder, unsigned kinds, const char *tag) {
    wait_for(waits, builder, 0, kinds, tag);
}

void waits_barrier(struct waits *waits, struct builder *builder) {
    waits_drain(waits, builder, SPILLED_LOADS, TAG_BARRIER);
    waits_drain(waits, builder, SPILLED_STORES, waits->carried ? TAG_CARRIED : TAG_BARRIER);
}

// Later waits count DS instructions as the original issued them, which is true only back to the latest changed one.
void waits_end_block(struct waits *waits, struct builder *builder, bool carries_stores) {
    unsigned latest = 0;
    while (latest <= COUNTED_OPS && waits->ops[latest].lds_ops && waits->ops[latest].load_age == NOT_PENDING)
        latest++;
    wait_for(waits, builder, latest, (carries_stores ? SPILLED_LOADS : SPILLED) | IN_LDS, TAG_BLOCK_END);
}

void emit_drain(struct builder *builder, enum isa_counter counter, const char *tag) {
    uint8_t counts[ISA_COUNTERS];
    memset(counts, ISA_NO_WAIT, sizeof counts);
    counts[counter] = 0;
    emit_tagged(builder, counts, tag);
}
