/* VOPD: two vector ops in one instruction. */
#include "emu/isa/codec.h"

// clang-format off
/* By opcode: gfx11's op, and gfx12's where it differs. The first half has the first sixteen. */
static const uint16_t dual_ops[32][2] = {
    {OP_v_fmac_f32}, {OP_v_fmaak_f32}, {OP_v_fmamk_f32}, {OP_v_mul_f32},
    {OP_v_add_f32}, {OP_v_sub_f32}, {OP_v_subrev_f32}, {OP_v_mul_dx9_zero_f32},
    {OP_v_mov_b32}, {OP_v_cndmask_b32}, {OP_v_max_f32, OP_v_max_num_f32}, {OP_v_min_f32, OP_v_min_num_f32},
    {OP_v_dot2acc_f32_f16}, {OP_v_dot2acc_f32_bf16},
    [16] = {OP_v_add_nc_u32}, {OP_v_lshlrev_b32}, {OP_v_and_b32},
};
// clang-format on

static enum isa_op dual_op(const struct codec *codec, unsigned opcode) {
    return dual_ops[opcode][codec_in(codec, GFX12) && dual_ops[opcode][1]];
}

static enum isa_op op_field(struct codec *codec, unsigned position, unsigned width, enum isa_op offer) {
    unsigned opcode = 0;
    while (codec->encoding && opcode < 31 && dual_op(codec, opcode) != offer)
        opcode++;
    enum isa_op op = dual_op(codec, field(codec, position, width, opcode));
    codec_require(codec, op != OP_invalid, "the op cannot be half of a dual instruction");
    return op;
}

static void half(struct codec *codec, enum isa_op op, struct isa_operand *dst, unsigned dst_index,
                 struct isa_operand *src, unsigned position) {
    const struct isa_op_info *info = &isa_ops[op];
    bool constant_second = isa_has_quirk(info, CONSTANT_SECOND);
    codec_set(codec, dst, info->shape[0], CODE_VGPR + dst_index);
    codec_operand(codec, &src[0], info->shape[1], position, 9);
    codec_vector(codec, &src[constant_second ? 2 : 1], info->shape[2], position + 9);
    if (isa_has_quirk(info, CONSTANT_SECOND | CONSTANT_LAST))
        codec_set(codec, &src[constant_second ? 1 : 2], info->shape[3], CODE_LITERAL);
    else if (info->flags & ISA_ACCUMULATES)
        src[2] = *dst;
    else if (info->shape[3].dwords)
        codec_set(codec, &src[2], info->shape[3], ISA_VCC);
}

void codec_dual_format(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    const struct isa_inst *want = codec->want;
    codec->literal_allowed = true;
    inst->op = op_field(codec, 22, 4, want->op);
    inst->dual_op = op_field(codec, 17, 5, want->dual_op);
    codec_require(codec, inst->wave_size == 32, "dual instructions need wave32");
    /* One result is an even register and the other an odd one. */
    unsigned first = field(codec, 56, 8, want->dst.index);
    unsigned second = field(codec, 49, 7, want->dual_dst.index >> 1) << 1 | (~first & 1);
    half(codec, inst->op, &inst->dst, first, inst->src, 0);
    half(codec, inst->dual_op, &inst->dual_dst, second, inst->dual_src, 32);
}

void isa_dual_half(const struct isa_inst *inst, unsigned half, struct isa_inst *out) {
    struct isa_inst result = {.target = inst->target, .wave_size = inst->wave_size, .size = inst->size};
    result.op = half ? inst->dual_op : inst->op;
    result.dst = half ? inst->dual_dst : inst->dst;
    for (unsigned i = 0; i < 3; i++)
        result.src[i] = half ? inst->dual_src[i] : inst->src[i];
    *out = result;
}
