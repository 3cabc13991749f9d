/* The scalar ALU and program control encodings. */
#include "emu/isa/codec.h"

static void immediate(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    if (isa_is(inst, ISA_BRANCH))
        inst->imm = signed_field(codec, 0, 16, codec->want->imm);
    else if (!codec_quirk(codec, NO_IMMEDIATE))
        FIELD(imm, 0, 16);
}

static void two_sources(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    const struct isa_shape *shape = codec->info->shape;
    codec_operand(codec, &inst->dst, shape[0], 16, 7);
    if (inst->op == OP_s_sendmsg_rtn_b32 || inst->op == OP_s_sendmsg_rtn_b64)
        FIELD(imm, 0, 8);
    if (inst->op == OP_s_set_gpr_idx_on)
        FIELD(imm, 8, 8);
    codec_operand(codec, &inst->src[0], shape[1], 0, 8);
    codec_operand(codec, &inst->src[codec_quirk(codec, CONSTANT_SECOND) ? 2 : 1], shape[2], 8, 8);
    if (codec_quirk(codec, CONSTANT_SECOND | CONSTANT_LAST))
        codec_set(codec, &inst->src[codec_quirk(codec, CONSTANT_SECOND) ? 1 : 2], shape[3], CODE_LITERAL);
    if (isa_is(inst, ISA_ACCUMULATES))
        inst->src[2] = inst->dst;
}

static void short_constant(struct codec *codec, struct isa_operand *operand, enum isa_type type) {
    uint32_t bits = field(codec, 0, 16, codec_wanted(codec, operand)->value);
    codec->inst->imm = (int32_t)bits;
    *operand = (struct isa_operand){.file = ISA_LITERAL, .dwords = 1, .type = type};
    operand->value = type == ISA_I32 ? (uint32_t)(int16_t)bits : bits;
}

/* The register field is the result, the first source, or both. */
static void sopk(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    const struct isa_shape *shape = codec->info->shape;
    if (codec_quirk(codec, CONSTANT_LAST))
        codec_set(codec, &inst->src[0], shape[1], CODE_LITERAL);
    else if (shape[0].dwords)
        codec_operand(codec, &inst->dst, shape[0], 16, 7);
    else
        codec_operand(codec, &inst->src[0], shape[1], 16, 7);

    if (shape[2].dwords) {
        if (shape[0].dwords)
            inst->src[0] = inst->dst;
        short_constant(codec, &inst->src[1], shape[2].type);
    } else if (shape[0].dwords && shape[1].dwords) {
        short_constant(codec, &inst->src[0], shape[1].type);
    } else {
        immediate(codec);
    }
}

void codec_scalar_format(struct codec *codec) {
    codec->literal_allowed = true;
    if (codec->inst->encoding == ISA_ENC_SOPP)
        immediate(codec);
    else if (codec->inst->encoding == ISA_ENC_SOPK)
        sopk(codec);
    else
        two_sources(codec);
}
