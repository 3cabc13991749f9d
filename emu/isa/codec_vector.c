/* The vector ALU encodings: VOP1, VOP2, VOPC, VOP3 and VOP3P, with SDWA and DPP. */
#include "emu/isa/codec.h"

static unsigned source_count(const struct codec *codec) {
    unsigned count = 0;
    while (count < 3 && codec->info->shape[1 + count].dwords)
        count++;
    return count;
}

static bool is_comparison(const struct codec *codec) {
    return codec_quirk(codec, MASK_RESULT) && !codec->info->shape[0].dwords;
}

/* RDNA's v_cmpx writes EXEC alone. */
static bool has_sdst(const struct codec *codec) {
    return codec_quirk(codec, MASK_RESULT) && !(isa_is(codec->inst, ISA_WRITES_EXEC) && codec_in(codec, RDNA));
}

/* ---- Extensions: a code in src[0]'s field announces one more dword, which holds the real source. ---- */

static unsigned extension_code(const struct isa_inst *want) {
    if (want->extension == ISA_DPP8)
        return want->dpp.fetch_inactive ? CODE_DPP8_FETCH : CODE_DPP8;
    return want->extension == ISA_SDWA ? CODE_SDWA : CODE_DPP16;
}

static bool takes_extension(const struct codec *codec, enum isa_extension extension) {
    const struct isa_shape *shape = codec->info->shape;
    bool is_short = isa_is_short_vector(codec->inst->encoding);
    bool narrow = shape[1].dwords == 1 && (shape[0].dwords <= 1 || shape[0].type == ISA_PK_F32) && shape[3].dwords <= 1;
    if (codec_quirk(codec, CONSTANT_LAST | CONSTANT_SECOND) || shape[0].file != ISA_NONE)
        return false;
    if (extension == ISA_SDWA)
        return is_short && narrow && codec_in(codec, BEFORE_11);
    if (codec_in(codec, CDNA))
        return is_short && extension == ISA_DPP16;
    return narrow && (is_short || codec_in(codec, FROM_11));
}

/* Returns src[0]'s code, having set the extension that it stands for, if any. */
static unsigned first_source(struct codec *codec, unsigned position, unsigned offer) {
    struct isa_inst *inst = codec->inst;
    unsigned code = field(codec, position, 9, codec->want->extension ? extension_code(codec->want) : offer);
    if (code != CODE_SDWA && code != CODE_DPP16 && code != CODE_DPP8 && code != CODE_DPP8_FETCH)
        return code;
    inst->extension = code == CODE_SDWA ? ISA_SDWA : code == CODE_DPP16 ? ISA_DPP16 : ISA_DPP8;
    codec_require(codec, takes_extension(codec, inst->extension), "the op takes no such extension here");
    codec->literal_allowed = false;
    unsigned start = inst->size * 8;
    inst->size += 4;
    if (inst->extension == ISA_DPP8) {
        inst->dpp.fetch_inactive = code == CODE_DPP8_FETCH;
        inst->dpp.row_mask = inst->dpp.bank_mask = 15;
        FIELD(dpp.control, start + 8, 24);
    } else if (inst->extension == ISA_DPP16) {
        FIELD(dpp.control, start + 8, 9);
        if (codec_in(codec, RDNA))
            FIELD(dpp.fetch_inactive, start + 18, 1);
        FIELD(dpp.bound_ctrl, start + 19, 1);
        FIELD(dpp.bank_mask, start + 24, 4);
        FIELD(dpp.row_mask, start + 28, 4);
    }
    bool scalar = inst->extension == ISA_SDWA && field(codec, 55, 1, offer < CODE_VGPR);
    return field(codec, start, 8, offer) + (scalar ? 0 : CODE_VGPR);
}

static enum isa_select sdwa_select(struct codec *codec, unsigned position, enum isa_select offer) {
    enum { WHOLE = 6 };
    unsigned code = field(codec, position, 3, offer == ISA_DWORD ? WHOLE : offer - ISA_BYTE0);
    codec_require(codec, code <= WHOLE, "no such SDWA selection");
    return code >= WHOLE ? ISA_DWORD : ISA_BYTE0 + code;
}

static void sdwa_modifiers(struct codec *codec, unsigned sources) {
    struct isa_inst *inst = codec->inst;
    for (unsigned i = 0; i < sources; i++) {
        inst->src[i].select = sdwa_select(codec, 48 + 8 * i, codec->want->src[i].select);
        FIELD(src[i].sext, 51 + 8 * i, 1);
        FIELD(src[i].neg, 52 + 8 * i, 1);
        FIELD(src[i].abs, 53 + 8 * i, 1);
    }
    if (is_comparison(codec)) {
        const struct isa_operand *sdst = &codec->want->sdst;
        if (has_sdst(codec) && field(codec, 47, 1, sdst->index != ISA_VCC))
            codec_operand(codec, &inst->sdst, codec_mask(codec), 40, 7);
    } else if (inst->dst.file) {
        inst->dst.select = sdwa_select(codec, 40, codec->want->dst.select);
        FIELD(dst_unused, 43, 2);
        codec_require(codec, inst->dst_unused <= ISA_UNUSED_PRESERVE, "no such SDWA fill");
        FIELD(clamp, 45, 1);
        FIELD(omod, 46, 2);
    }
}

/* ---- VOP1, VOP2, VOPC ---- */

/* From gfx11, bit 7 of a 16-bit VGPR's number picks its high half. */
static bool has_half_bit(const struct codec *codec, struct isa_shape shape) {
    return isa_is_16_bit(shape.type) && codec_in(codec, FROM_11);
}

static unsigned short_code(const struct codec *codec, const struct isa_operand *operand, struct isa_shape shape) {
    const struct isa_operand *want = codec_wanted(codec, operand);
    return codec_code_of(codec, want) | (has_half_bit(codec, shape) && isa_is_vector(want) && want->select == ISA_WORD1)
                                            << 7;
}

static void set_short(struct codec *codec, struct isa_operand *operand, struct isa_shape shape, unsigned code) {
    bool high = has_half_bit(codec, shape) && code >= CODE_VGPR + 128;
    codec_set(codec, operand, shape, high ? code - 128 : code);
    if (isa_is_16_bit(shape.type))
        operand->select = high ? ISA_WORD1 : ISA_WORD0;
}

static void short_register(struct codec *codec, struct isa_operand *operand, struct isa_shape shape, unsigned position,
                           bool scalar) {
    unsigned code = field(codec, position, 8, short_code(codec, operand, shape));
    set_short(codec, operand, shape, scalar ? code : CODE_VGPR + code);
}

static void short_form(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    const struct isa_shape *shape = codec->info->shape;
    unsigned sources = source_count(codec), encoded = sources < 2 ? sources : 2;
    codec->literal_allowed = true;
    if (shape[0].dwords)
        short_register(codec, &inst->dst, shape[0], 17, shape[0].file == ISA_SGPR);
    if (has_sdst(codec))
        codec_set(codec, &inst->sdst, codec_mask(codec), ISA_VCC);
    if (sources > 0)
        set_short(codec, &inst->src[0], shape[1], first_source(codec, 0, short_code(codec, &inst->src[0], shape[1])));
    if (sources > 1) {
        struct isa_operand *second = &inst->src[codec_quirk(codec, CONSTANT_SECOND) ? 2 : 1];
        bool scalar = inst->extension == ISA_SDWA && field(codec, 63, 1, !isa_is_vector(&codec->want->src[1]));
        short_register(codec, second, shape[2], 9, scalar);
    }
    if (codec_quirk(codec, CONSTANT_SECOND | CONSTANT_LAST))
        set_short(codec, &inst->src[codec_quirk(codec, CONSTANT_SECOND) ? 1 : 2], shape[3], CODE_LITERAL);
    if (shape[3].type == ISA_MASK)
        codec_set(codec, &inst->src[2], shape[3], ISA_VCC);
    if (inst->extension == ISA_SDWA)
        sdwa_modifiers(codec, encoded);
    for (unsigned i = 0; i < encoded && inst->extension == ISA_DPP16; i++) {
        FIELD(src[i].neg, 52 + 2 * i, 1);
        FIELD(src[i].abs, 53 + 2 * i, 1);
    }
}

/* ---- VOP3, VOP3P ---- */

/* Returns how many sources have a field. */
static unsigned long_operands(struct codec *codec, const struct isa_shape shape[4]) {
    struct isa_inst *inst = codec->inst;
    unsigned sources = source_count(codec) - isa_is(inst, ISA_ACCUMULATES);
    codec->literal_allowed = codec_in(codec, RDNA);
    if (shape[0].file == ISA_SGPR)
        codec_operand(codec, &inst->dst, shape[0], 0, 8);
    else
        codec_vector(codec, &inst->dst, shape[0], 0);
    if (sources)
        codec_set(codec, &inst->src[0], shape[1], first_source(codec, 32, codec_code_of(codec, &codec->want->src[0])));
    for (unsigned i = 1; i < sources; i++)
        codec_operand(codec, &inst->src[i], shape[1 + i], 32 + 9 * i, 9);
    return sources;
}

/* A 16-bit operand's op_sel bit becomes its `select`; the other bits stay in op_sel. */
static void half_selects(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    struct isa_operand *operands[] = {&inst->src[0], &inst->src[1], &inst->src[2], &inst->dst};
    for (unsigned i = 0; i < 4; i++) {
        bool half = isa_is_16_bit(operands[i]->type);
        bool offer = half ? codec_wanted(codec, operands[i])->select == ISA_WORD1 : codec->want->op_sel >> i & 1;
        bool bit = field(codec, 11 + i, 1, offer);
        if (half)
            operands[i]->select = bit ? ISA_WORD1 : ISA_WORD0;
        else
            inst->op_sel |= bit << i;
    }
    if (codec_in(codec, BEFORE_11) && inst->words[0] >> 11 & 15 && !isa_is(inst, ISA_WRITES_SRC0))
        codec_require(codec, !isa_is_short_vector(isa_form_of(inst->target, inst->op).encoding),
                      "the op has no op_sel");
}

static void truth_table(struct codec *codec) {
    uint32_t offer = (uint32_t)codec->want->imm;
    codec->inst->imm = (int32_t)(field(codec, 61, 3, offer) | field(codec, 8, 3, offer >> 3) << 3 |
                                 field(codec, 59, 2, offer >> 6) << 6);
}

static void vop3(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    unsigned sources = long_operands(codec, codec->info->shape);
    bool carries = codec_quirk(codec, MASK_RESULT) && !is_comparison(codec);
    if (has_sdst(codec))
        codec_operand(codec, &inst->sdst, codec_mask(codec), carries ? 8 : 0, carries ? 7 : 8);
    else if (is_comparison(codec))
        field(codec, 0, 8, ISA_EXEC);
    if (!carries)
        half_selects(codec);
    FIELD(clamp, 15, 1);
    if (codec_quirk(codec, TRUTH_TABLE)) {
        truth_table(codec);
        return;
    }
    FIELD(omod, 59, 2);
    for (unsigned i = 0; i < sources; i++) {
        FIELD(src[i].neg, 61 + i, 1);
        if (!carries)
            FIELD(src[i].abs, 8 + i, 1);
    }
}

static unsigned high_selects(struct codec *codec, unsigned offer) {
    return field(codec, 59, 2, offer) | field(codec, 14, 1, offer >> 2) << 2;
}

void codec_packed_modifiers(struct codec *codec, unsigned sources) {
    unsigned absent = 7 >> sources << sources;
    FIELD(op_sel, 11, 3);
    FIELD(clamp, 15, 1);
    codec->inst->op_sel_hi = high_selects(codec, codec->want->op_sel_hi | absent) | absent;
    for (unsigned i = 0; i < sources; i++) {
        FIELD(src[i].neg, 61 + i, 1);
        if (codec_quirk(codec, MIXED))
            FIELD(src[i].abs, 8 + i, 1);
        else
            FIELD(src[i].neg_hi, 8 + i, 1);
    }
}

static void vop3p(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    struct isa_shape shape[4] = {codec->info->shape[0], codec->info->shape[1], codec->info->shape[2],
                                 codec->info->shape[3]};
    codec_packed_modifiers(codec, source_count(codec));
    for (unsigned i = 0; i < 3 && codec_quirk(codec, MIXED); i++)
        if (inst->op_sel_hi >> i & 1)
            shape[1 + i].type = ISA_F16;
    long_operands(codec, shape);
    if (isa_is_16_bit(inst->dst.type))
        inst->dst.select = inst->op == OP_v_fma_mixhi_f16 ? ISA_WORD1 : ISA_WORD0;
}

/* CDNA's older 16-bit ops clear the high half of their result's register. All others keep the other half. */
static bool clears_high_half(const struct codec *codec) {
    const struct isa_inst *inst = codec->inst;
    if (codec_in(codec, RDNA) || isa_is(inst, ISA_ACCUMULATES) || codec_quirk(codec, CONSTANT_LAST | CONSTANT_SECOND))
        return false;
    return codec_quirk(codec, ZEROES_HIGH) || isa_is_short_vector(isa_form_of(inst->target, inst->op).encoding);
}

void codec_vector_format(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    if (inst->encoding == ISA_ENC_VOP3)
        vop3(codec);
    else if (inst->encoding == ISA_ENC_VOP3P)
        vop3p(codec);
    else
        short_form(codec);
    if (inst->dst.select != ISA_DWORD && inst->extension != ISA_SDWA)
        inst->dst_unused = clears_high_half(codec) ? ISA_UNUSED_ZERO : ISA_UNUSED_PRESERVE;
    if (isa_is(inst, ISA_ACCUMULATES))
        inst->src[2] = inst->dst;
    codec_require(codec, !isa_is_immediate(&inst->dst) && !isa_is_immediate(&inst->sdst), "a result needs a register");
    if (isa_is(inst, ISA_WRITES_SRC0) || codec->info->shape[1].file == ISA_AGPR)
        codec_require(codec, isa_is_vector(&inst->src[0]), "the source must be a vector register");
}
