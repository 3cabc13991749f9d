/* WMMA and MFMA, whose operand sizes follow from the matrices' shapes. */
#include "emu/isa/codec.h"

/* `format` is the cbsz or blgp of a mixed-format MFMA: fp8, bf8, fp6, bf6 or fp4. */
static unsigned element_bits(enum isa_type type, unsigned format) {
    switch (type) {
    case ISA_F8F6F4: return format == 4 ? 4 : format / 2 == 1 ? 6 : 8;
    case ISA_IU4: return 4;
    case ISA_I8:
    case ISA_FP8 ... ISA_IU8: return 8;
    case ISA_F16:
    case ISA_BF16: return 16;
    case ISA_F64: return 64;
    default: return 32;
    }
}

/* The shapes of A, B and C. gfx11 repeats A and B in each row of 16 lanes, and gives each element of C a dword. */
static void matrix_shapes(const struct codec *codec, struct isa_shape shape[3]) {
    const struct isa_inst *inst = codec->inst;
    const __typeof__(codec->info->matrix) *matrix = &codec->info->matrix;
    bool repeated = codec_in(codec, GFX11S);
    unsigned input_lanes = repeated ? 16 : inst->wave_size;
    unsigned lane_bits[] = {
        (matrix->m * matrix->k * matrix->blocks >> matrix->sparse) * element_bits(matrix->a, inst->cbsz) / input_lanes,
        matrix->n * matrix->k * matrix->blocks * element_bits(matrix->b, inst->blgp) / input_lanes,
        matrix->m * matrix->n * matrix->blocks * (repeated ? 32 : element_bits(matrix->c, 0)) / inst->wave_size,
    };
    const uint8_t types[] = {matrix->a, matrix->b, matrix->c};
    for (unsigned i = 0; i < 3; i++)
        shape[i] = (struct isa_shape){.type = types[i], .dwords = (lane_bits[i] + 31) / 32};
}

static void matrix_operands(struct codec *codec, const struct isa_shape shape[3], unsigned start) {
    struct isa_inst *inst = codec->inst;
    codec_vector(codec, &inst->dst, shape[2], start);
    codec_operand(codec, &inst->src[0], shape[0], start + 32, 9);
    codec_operand(codec, &inst->src[1], shape[1], start + 41, 9);
    if (codec->info->matrix.sparse) {
        codec_operand(codec, &inst->sparse_index, codec_dwords(1), start + 50, 9);
        inst->src[2] = inst->dst;
    } else {
        codec_operand(codec, &inst->src[2], shape[2], start + 50, 9);
    }
}

/* The first eight bytes of a scaled MFMA are a v_mfma_ld_scale_b32, which the MFMA's own follow. */
static void scale_prefix(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    inst->size = 16;
    field(codec, 64 + 16, 16, inst->words[0] >> 16);
    field(codec, 16, 7, isa_form_of(inst->target, OP_v_mfma_ld_scale_b32).opcode);
    field(codec, 50, 9, CODE_VGPR);
    for (unsigned i = 0; i < 2; i++)
        codec_operand(codec, &inst->scale[i], (struct isa_shape){.type = ISA_B32, .dwords = 1}, 32 + 9 * i, 9);
    FIELD(op_sel, 11, 2);
    FIELD(op_sel_hi, 59, 2);
    field(codec, 64 + 11, 4, 1);
}

static void mfma(struct codec *codec) {
    const struct isa_inst *want = codec->want;
    unsigned start = codec_quirk(codec, SCALED) ? 64 : 0;
    if (start)
        scale_prefix(codec);
    else
        FIELD(abid, 11, 4);
    FIELD(cbsz, start + 8, 3);
    FIELD(blgp, start + 61, 3);
    struct isa_shape shape[3];
    matrix_shapes(codec, shape);
    shape[0].file = field(codec, start + 59, 1, want->src[0].file == ISA_AGPR) ? ISA_AGPR : ISA_VGPR;
    shape[1].file = field(codec, start + 60, 1, want->src[1].file == ISA_AGPR) ? ISA_AGPR : ISA_VGPR;
    shape[2].file = field(codec, start + 15, 1, want->dst.file == ISA_AGPR) ? ISA_AGPR : ISA_VGPR;
    matrix_operands(codec, shape, start);
}

static void wmma(struct codec *codec) {
    struct isa_shape shape[3];
    matrix_shapes(codec, shape);
    matrix_operands(codec, shape, 0);
    codec_packed_modifiers(codec, codec->info->matrix.sparse ? 2 : 3);
    /* op_sel_hi means nothing here, and is always all ones. */
    field(codec, 59, 2, 3);
    field(codec, 14, 1, 1);
    codec->inst->op_sel_hi = 0;
}

void codec_matrix_format(struct codec *codec) {
    const struct isa_inst *inst = codec->inst;
    if (codec_in(codec, CDNA))
        mfma(codec);
    else
        wmma(codec);
    codec_require(codec, isa_is_vector(&inst->src[0]) && isa_is_vector(&inst->src[1]),
                  "A and B must be vector registers");
}
