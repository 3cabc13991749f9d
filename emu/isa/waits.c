/* The counters of outstanding memory operations, and the instructions that wait on them. */
#include "emu/isa/tables.h"

#include <string.h>

/* Which counter each wait holds where. isa_make_waits() takes the first op that helps, so joint ones come first. */
// clang-format off
static const struct wait_form {
    uint16_t op;
    uint8_t generations;
    struct part { uint8_t counter, position, width; } parts[3];
} wait_forms[] = {
    {OP_s_waitcnt,             CDNA,     {{ISA_CNT_LOAD, 0, 4}, {ISA_CNT_EXP, 4, 3}, {ISA_CNT_DS, 8, 4}}},
    {OP_s_waitcnt,             GFX10,    {{ISA_CNT_LOAD, 0, 4}, {ISA_CNT_EXP, 4, 3}, {ISA_CNT_DS, 8, 6}}},
    {OP_s_waitcnt,             GFX11S,   {{ISA_CNT_LOAD, 10, 6}, {ISA_CNT_EXP, 0, 3}, {ISA_CNT_DS, 4, 6}}},
    {OP_s_waitcnt_vscnt,       GFX10_11, {{ISA_CNT_STORE, 0, 6}}},
    {OP_s_waitcnt_vmcnt,       GFX10_11, {{ISA_CNT_LOAD, 0, 6}}},
    {OP_s_waitcnt_expcnt,      GFX10_11, {{ISA_CNT_EXP, 0, 3}}},
    {OP_s_waitcnt_lgkmcnt,     GFX10_11, {{ISA_CNT_DS, 0, 6}}},
    {OP_s_wait_loadcnt_dscnt,  GFX12,    {{ISA_CNT_LOAD, 8, 6}, {ISA_CNT_DS, 0, 6}}},
    {OP_s_wait_storecnt_dscnt, GFX12,    {{ISA_CNT_STORE, 8, 6}, {ISA_CNT_DS, 0, 6}}},
    {OP_s_wait_loadcnt,        GFX12,    {{ISA_CNT_LOAD, 0, 6}}},
    {OP_s_wait_storecnt,       GFX12,    {{ISA_CNT_STORE, 0, 6}}},
    {OP_s_wait_dscnt,          GFX12,    {{ISA_CNT_DS, 0, 6}}},
    {OP_s_wait_kmcnt,          GFX12,    {{ISA_CNT_KM, 0, 5}}},
    {OP_s_wait_expcnt,         GFX12,    {{ISA_CNT_EXP, 0, 3}}},
    {OP_s_wait_samplecnt,      GFX12,    {{ISA_CNT_SAMPLE, 0, 6}}},
    {OP_s_wait_bvhcnt,         GFX12,    {{ISA_CNT_BVH, 0, 3}}},
};
// clang-format on
static const struct wait_form *const wait_forms_end = wait_forms + sizeof wait_forms / sizeof *wait_forms;

/* Before gfx11, vmcnt's two high bits lie apart from its four low ones. */
enum { VMCNT_HIGH_POSITION = 14 };
static bool is_split(const struct part *part) { return part->counter == ISA_CNT_LOAD && part->width == 4; }

enum isa_counter isa_fold_counter(const struct isa_target *target, enum isa_counter counter) {
    if (isa_in(target, GFX12))
        return counter;
    if (counter == ISA_CNT_KM)
        return ISA_CNT_DS;
    return counter > ISA_CNT_EXP || (counter == ISA_CNT_STORE && isa_is_cdna(target)) ? ISA_CNT_LOAD : counter;
}

unsigned isa_counter_limit(const struct isa_target *target, enum isa_counter counter) {
    switch (isa_fold_counter(target, counter)) {
    case ISA_CNT_EXP:
    case ISA_CNT_BVH: return 7;
    case ISA_CNT_KM: return 31;
    case ISA_CNT_DS: return isa_is_cdna(target) ? 15 : 63;
    default: return 63;
    }
}

static unsigned bit(const struct isa_inst *inst, enum isa_counter counter) {
    return 1U << isa_fold_counter(inst->target, counter);
}

static unsigned vector_memory_counter(const struct isa_inst *inst) {
    if (isa_is(inst, ISA_LOAD) || inst->dst.file || inst->op == OP_global_inv)
        return bit(inst, ISA_CNT_LOAD);
    bool writes_back = inst->op == OP_global_wb || inst->op == OP_global_wbinv || inst->op == OP_buffer_wbl2;
    return isa_is(inst, ISA_STORE | ISA_ATOMIC) || writes_back ? bit(inst, ISA_CNT_STORE) : 0;
}

unsigned isa_counters(const struct isa_inst *inst) {
    switch (isa_info(inst)->op_class) {
    case ISA_CLASS_SMEM: return isa_has_quirk(isa_info(inst), DATA_IS_NUMBER) ? 0 : bit(inst, ISA_CNT_KM);
    case ISA_CLASS_DS: return inst->op == OP_ds_nop ? 0 : bit(inst, ISA_CNT_DS);
    case ISA_CLASS_FLAT: return bit(inst, ISA_CNT_DS) | vector_memory_counter(inst);
    case ISA_CLASS_GLOBAL ... ISA_CLASS_BUFFER: return vector_memory_counter(inst);
    case ISA_CLASS_GRAPHICS: /* which of them is not modelled */
        return bit(inst, ISA_CNT_LOAD) | bit(inst, ISA_CNT_STORE) | bit(inst, ISA_CNT_SAMPLE) | bit(inst, ISA_CNT_BVH);
    }
    switch (inst->op) {
    case OP_s_sendmsg:
    case OP_s_sendmsghalt:
    case OP_s_sendmsg_rtn_b32:
    case OP_s_sendmsg_rtn_b64:
    case OP_s_get_barrier_state:
    case OP_s_barrier_signal_isfirst: return bit(inst, ISA_CNT_KM);
    default: return 0;
    }
}

bool isa_wait_counts(const struct isa_inst *inst, uint8_t counts[ISA_COUNTERS]) {
    memset(counts, ISA_NO_WAIT, ISA_COUNTERS);
    if (!isa_is(inst, ISA_WAIT))
        return false;
    /* A count in a register is not known here, so nothing is promised. */
    if (inst->src[0].file && inst->src[0].index != ISA_NULL)
        return true;
    const struct wait_form *form = wait_forms;
    while (form < wait_forms_end && !(form->op == inst->op && isa_in(inst->target, form->generations)))
        form++;
    if (form == wait_forms_end) { /* s_wait_idle, and gfx12's s_waitcnt, which means the same */
        for (unsigned counter = 0; counter < ISA_COUNTERS; counter++)
            counts[isa_fold_counter(inst->target, counter)] = 0;
        return true;
    }
    for (const struct part *part = form->parts; part < form->parts + 3 && part->width; part++) {
        unsigned count = inst->imm >> part->position & ((1U << part->width) - 1);
        if (is_split(part))
            count |= (inst->imm >> VMCNT_HIGH_POSITION & 3) << 4;
        if (count < isa_counter_limit(inst->target, part->counter))
            counts[part->counter] = count;
    }
    return true;
}

/* s_waitcnt serves any of its counters; gfx12's joint waits are used only for both of theirs. */
static bool helps(const struct wait_form *form, const uint8_t counts[ISA_COUNTERS]) {
    unsigned parts = 0, wanted = 0;
    for (; parts < 3 && form->parts[parts].width; parts++)
        wanted += counts[form->parts[parts].counter] != ISA_NO_WAIT;
    return form->op == OP_s_waitcnt ? wanted > 0 : wanted == parts;
}

unsigned isa_make_waits(const struct isa_target *target, unsigned wave_size, const uint8_t counts[ISA_COUNTERS],
                        struct isa_inst waits[ISA_MAX_WAITS]) {
    uint8_t left[ISA_COUNTERS];
    memset(left, ISA_NO_WAIT, sizeof left);
    for (unsigned counter = 0; counter < ISA_COUNTERS; counter++) {
        unsigned folded = isa_fold_counter(target, counter), most = isa_counter_limit(target, counter) - 1;
        if (counts[counter] < left[folded])
            left[folded] = counts[counter] < most ? counts[counter] : most;
    }
    unsigned made = 0;
    for (const struct wait_form *form = wait_forms; form < wait_forms_end; form++) {
        if (!isa_in(target, form->generations) || !helps(form, left))
            continue;
        struct isa_inst *wait = &waits[made++];
        *wait = (struct isa_inst){.target = target, .wave_size = (uint8_t)wave_size, .op = form->op};
        if (isa_info(wait)->shape[1].dwords)
            wait->src[0] = isa_special(ISA_NULL, 1);
        for (const struct part *part = form->parts; part < form->parts + 3 && part->width; part++) {
            wait->imm |= (left[part->counter] & ((1 << part->width) - 1)) << part->position;
            if (is_split(part))
                wait->imm |= (left[part->counter] >> 4 & 3) << VMCNT_HIGH_POSITION;
            left[part->counter] = ISA_NO_WAIT;
        }
        isa_complete(wait, NULL);
    }
    return made;
}
