/* Picks an encoding, and refuses unless the bytes say exactly what was asked and the hardware allows it. */
#include "emu/isa/codec.h"

#include <string.h>

static bool is_null(const struct isa_operand *operand) {
    return operand->file == ISA_SPECIAL && operand->index == ISA_NULL;
}

static bool adds_nothing(const struct isa_operand *operand) {
    return operand->file == ISA_NONE || is_null(operand) || (isa_is_immediate(operand) && operand->value == 0);
}

static bool same_value(const struct isa_operand *want, const struct isa_operand *got) {
    if (want->file == ISA_CONSTANT && got->file == ISA_CONSTANT)
        return want->index == got->index;
    if (isa_is_immediate(want) && isa_is_immediate(got))
        return want->value == got->value || (got->dwords == 1 && want->value == (uint64_t)(int32_t)got->value);
    return want->file == got->file && want->index == got->index && (want->dwords == got->dwords || is_null(want));
}

static bool same_operand(const struct isa_operand *want, const struct isa_operand *got) {
    if (want->file == ISA_NONE || got->file == ISA_NONE)
        return want->file == got->file;
    bool low_half = want->select == ISA_DWORD && got->select == ISA_WORD0 && isa_is_16_bit(got->type);
    return same_value(want, got) && (want->select == got->select || low_half) && want->neg == got->neg &&
           want->abs == got->abs && want->sext == got->sext && want->neg_hi == got->neg_hi;
}

/* A source that only repeats the result may be left out, and there are several ways to say "no scalar offset". */
static bool is_implied(const struct isa_inst *want, const struct isa_inst *got, const struct isa_operand *operand) {
    const struct isa_operand *wanted = &want->operand[operand - got->operand];
    if (operand == &got->soffset)
        return adds_nothing(wanted) && adds_nothing(operand);
    if (wanted->file != ISA_NONE)
        return false;
    if (operand == &got->src[0])
        return got->op == OP_s_addk_i32 || got->op == OP_s_mulk_i32;
    return (operand == &got->src[2] && isa_is(got, ISA_ACCUMULATES)) ||
           (operand == &got->dual_src[2] && isa_ops[got->dual_op].flags & ISA_ACCUMULATES);
}

static bool same_immediate(const struct isa_inst *want, const struct isa_inst *got) {
    bool in_operand = got->encoding == ISA_ENC_SOPK && (got->src[1].file || (got->dst.file && got->src[0].file));
    bool negative_bits = !isa_is(got, ISA_BRANCH) && want->imm == (int16_t)got->imm;
    return want->imm == got->imm || in_operand || negative_bits;
}

static bool same_modifiers(const struct isa_inst *want, const struct isa_inst *got) {
    unsigned absent = 0;
    for (unsigned i = 0; i < 3 && got->encoding == ISA_ENC_VOP3P; i++)
        absent |= (got->src[i].file == ISA_NONE) << i;
    return want->offen == got->offen && want->idxen == got->idxen && want->tfe == got->tfe && want->gds == got->gds &&
           (want->lds == got->lds || isa_has_quirk(isa_info(got), TO_LDS)) && want->clamp == got->clamp &&
           want->omod == got->omod && want->op_sel == got->op_sel &&
           (want->op_sel_hi | absent) == (got->op_sel_hi | absent) && want->cbsz == got->cbsz &&
           want->abid == got->abid && want->blgp == got->blgp;
}

static bool same_extension(const struct isa_inst *want, const struct isa_inst *got) {
    if (want->extension != got->extension)
        return false;
    if (got->extension == ISA_SDWA)
        return want->dst_unused == got->dst_unused;
    bool masks = want->dpp.row_mask == got->dpp.row_mask && want->dpp.bank_mask == got->dpp.bank_mask;
    return got->extension == ISA_PLAIN ||
           (want->dpp.control == got->dpp.control && want->dpp.bound_ctrl == got->dpp.bound_ctrl &&
            want->dpp.fetch_inactive == got->dpp.fetch_inactive && (masks || got->extension == ISA_DPP8));
}

static bool same_cache(struct isa_cache want, struct isa_cache got) {
    return want.glc == got.glc && want.slc == got.slc && want.dlc == got.dlc && want.sc1 == got.sc1 &&
           want.scope == got.scope && want.th == got.th;
}

static const char *difference(const struct isa_inst *want, const struct isa_inst *got) {
    static const char misfits[ISA_OPERANDS][32] = {"dst does not fit",
                                                   "sdst does not fit",
                                                   "src[0] does not fit",
                                                   "src[1] does not fit",
                                                   "src[2] does not fit",
                                                   "addr does not fit",
                                                   "data does not fit",
                                                   "data2 does not fit",
                                                   "base does not fit",
                                                   "soffset does not fit",
                                                   "an extra operand does not fit",
                                                   "an extra operand does not fit",
                                                   "an extra operand does not fit",
                                                   "an extra operand does not fit"};
    if (want->op != got->op || want->dual_op != got->dual_op)
        return "the op has no such encoding";
    for (unsigned i = 0; i < ISA_OPERANDS; i++)
        if (!same_operand(&want->operand[i], &got->operand[i]) && !is_implied(want, got, &got->operand[i]))
            return misfits[i];
    if (want->offset != got->offset || want->offset2 != got->offset2)
        return "the offset does not fit";
    if (!same_immediate(want, got))
        return "the immediate does not fit";
    if (!same_cache(want->cache, got->cache))
        return "the target has no such cache bits for this op";
    return same_modifiers(want, got) && same_extension(want, got) ? NULL : "a modifier does not fit";
}

/* ---- What the fields can say but the hardware cannot do ---- */

static unsigned scalar_values_read(const struct isa_inst *inst) {
    struct isa_operand vcc =
        isa_is(inst, ISA_READS_VCC) ? isa_special(ISA_VCC, inst->wave_size / 32) : (struct isa_operand){0};
    const struct isa_operand *sources[] = {&inst->src[0],      &inst->src[1],      &inst->src[2], &inst->dual_src[0],
                                           &inst->dual_src[1], &inst->dual_src[2], &vcc};
    unsigned count = 0;
    for (unsigned i = 0; i < sizeof sources / sizeof *sources; i++) {
        const struct isa_operand *source = sources[i];
        bool counts = (source->file == ISA_SGPR || source->file == ISA_SPECIAL || source->file == ISA_LITERAL) &&
                      !is_null(source);
        for (unsigned j = 0; j < i && counts; j++)
            counts = sources[j]->file != source->file || sources[j]->index != source->index ||
                     sources[j]->dwords != source->dwords;
        count += counts;
    }
    return count;
}

static unsigned scalar_values_allowed(const struct isa_inst *inst) {
    if (inst->op == OP_v_writelane_b32 && inst->src[1].file == ISA_SPECIAL && inst->src[1].index == ISA_M0)
        return 2;
    bool long_shift = inst->op == OP_v_lshlrev_b64 || inst->op == OP_v_lshrrev_b64 || inst->op == OP_v_ashrrev_i64;
    return isa_is_cdna(inst->target) || long_shift ? 1 : 2;
}

static bool lanes_named_rightly(const struct isa_inst *inst) {
    switch (inst->op) {
    case OP_v_readfirstlane_b32: return isa_is_vector(&inst->src[0]);
    case OP_v_readlane_b32: return isa_is_vector(&inst->src[0]) && !isa_is_vector(&inst->src[1]);
    case OP_v_writelane_b32: return !isa_is_vector(&inst->src[0]) && !isa_is_vector(&inst->src[1]);
    default: return inst->src[2].type != ISA_MASK || inst->src[2].file == ISA_SGPR || inst->src[2].file == ISA_SPECIAL;
    }
}

/* On gfx12 the halves may share a register. */
static bool banks_collide(const struct isa_inst *inst) {
    bool may_share = inst->target->generation >= ISA_GFX12;
    if (inst->op == OP_v_mov_b32 && inst->dual_op == OP_v_mov_b32 && may_share)
        return false;
    for (unsigned i = 0; i < 3; i++)
        if (isa_is_vector(&inst->src[i]) && isa_is_vector(&inst->dual_src[i]) &&
            !(may_share && i < 2 && inst->src[i].index == inst->dual_src[i].index) &&
            (inst->src[i].index - inst->dual_src[i].index) % (i < 2 ? 4 : 2) == 0)
            return true;
    return false;
}

static const char *illegal(const struct isa_inst *inst) {
    if (isa_info(inst)->op_class != ISA_CLASS_VALU)
        return NULL;
    if (scalar_values_read(inst) > scalar_values_allowed(inst))
        return "too many scalar sources for one vector op";
    if (inst->dual_op && banks_collide(inst))
        return "the halves of a dual instruction read the same register bank";
    return lanes_named_rightly(inst) ? NULL : "a source is in the wrong register file";
}

static const char *try_encoding(const struct isa_inst *want, enum isa_encoding encoding, struct isa_inst *got) {
    const char *error = codec_encode(want, encoding, got);
    error = error ? error : difference(want, got);
    return error ? error : illegal(got);
}

static bool is_unchanged(const struct isa_inst *want, struct isa_inst *got) {
    return want->size && want->encoding &&
           isa_decode(want->target, want->wave_size, want->words, sizeof want->words, got) &&
           got->encoding == want->encoding && !difference(want, got);
}

static const char *encode(const struct isa_inst *want, struct isa_inst *got) {
    if (want->wave_size != 64 && (want->wave_size != 32 || isa_is_cdna(want->target)))
        return "the target has no such wave size";
    if (is_unchanged(want, got))
        return NULL;
    if (want->dual_op)
        return try_encoding(want, ISA_ENC_VOPD, got);
    enum isa_encoding own = isa_form_of(want->target, want->op).encoding;
    if (own == ISA_ENC_AUTO)
        return "the target has no such op";
    if (want->encoding != ISA_ENC_AUTO)
        return try_encoding(want, want->encoding, got);
    const char *error = try_encoding(want, own, got);
    if (error && isa_is_short_vector(own) && !want->extension && !isa_has_quirk(isa_info(want), SHORT_ONLY))
        return try_encoding(want, ISA_ENC_VOP3, got);
    return error;
}

bool isa_complete(struct isa_inst *inst, const char **why) {
    struct isa_inst got;
    const char *error = encode(inst, &got);
    if (why)
        *why = error;
    if (!error)
        *inst = got;
    return !error;
}

size_t isa_encode(const struct isa_inst *inst, uint8_t bytes[ISA_MAX_BYTES], const char **why) {
    struct isa_inst complete = *inst;
    if (!isa_complete(&complete, why))
        return 0;
    memcpy(bytes, complete.words, complete.size);
    return complete.size;
}
