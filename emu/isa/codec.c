/* Tells the encodings apart, finds the op, and runs its format function. */
#include "emu/isa/codec.h"

#include <string.h>

// clang-format off
/* The first match wins. */
static const struct layout {
    uint8_t generations, encoding;
    uint32_t mask, match;
    uint8_t opcode_position, opcode_width, size;
} layouts[] = {
    {ALL,       ISA_ENC_VOP1,    0xfe000000, 0x7e000000, 9,  8,  4},
    {ALL,       ISA_ENC_VOPC,    0xfe000000, 0x7c000000, 17, 8,  4},
    {ALL,       ISA_ENC_VOP2,    0x80000000, 0x00000000, 25, 6,  4},
    {ALL,       ISA_ENC_SOPP,    0xff800000, 0xbf800000, 16, 7,  4},
    {ALL,       ISA_ENC_SOPC,    0xff800000, 0xbf000000, 16, 7,  4},
    {ALL,       ISA_ENC_SOP1,    0xff800000, 0xbe800000, 8,  8,  4},
    {ALL,       ISA_ENC_SOPK,    0xf0000000, 0xb0000000, 23, 5,  4},
    {ALL,       ISA_ENC_SOP2,    0xc0000000, 0x80000000, 23, 7,  4},
    {CDNA,      ISA_ENC_VOP3P,   0xff800000, 0xd3800000, 16, 7,  8},
    {CDNA,      ISA_ENC_VOP3,    0xfc000000, 0xd0000000, 16, 10, 8},
    {RDNA,      ISA_ENC_VOP3,    0xfc000000, 0xd4000000, 16, 10, 8},
    {RDNA,      ISA_ENC_VOP3P,   0xff800000, 0xcc000000, 16, 7,  8},
    {FROM_11,   ISA_ENC_VOPD,    0xfc000000, 0xc8000000, 22, 4,  8},
    {CDNA,      ISA_ENC_DS,      0xfc000000, 0xd8000000, 17, 8,  8},
    {RDNA,      ISA_ENC_DS,      0xfc000000, 0xd8000000, 18, 8,  8},
    {CDNA,      ISA_ENC_SMEM,    0xfc000000, 0xc0000000, 18, 8,  8},
    {GFX10_11,  ISA_ENC_SMEM,    0xfc000000, 0xf4000000, 18, 8,  8},
    {GFX12,     ISA_ENC_SMEM,    0xfc180000, 0xf4000000, 13, 6,  8},
    {BEFORE_11, ISA_ENC_FLAT,    0xfc00c000, 0xdc000000, 18, 7,  8},
    {BEFORE_11, ISA_ENC_SCRATCH, 0xfc00c000, 0xdc004000, 18, 7,  8},
    {BEFORE_11, ISA_ENC_GLOBAL,  0xfc00c000, 0xdc008000, 18, 7,  8},
    {GFX11S,    ISA_ENC_FLAT,    0xfc030000, 0xdc000000, 18, 7,  8},
    {GFX11S,    ISA_ENC_SCRATCH, 0xfc030000, 0xdc010000, 18, 7,  8},
    {GFX11S,    ISA_ENC_GLOBAL,  0xfc030000, 0xdc020000, 18, 7,  8},
    {GFX12,     ISA_ENC_FLAT,    0xff000000, 0xec000000, 14, 8,  12},
    {GFX12,     ISA_ENC_SCRATCH, 0xff000000, 0xed000000, 14, 8,  12},
    {GFX12,     ISA_ENC_GLOBAL,  0xff000000, 0xee000000, 14, 8,  12},
    {CDNA,      ISA_ENC_MUBUF,   0xfc000000, 0xe0000000, 18, 7,  8},
    {GFX10_11,  ISA_ENC_MUBUF,   0xfc000000, 0xe0000000, 18, 8,  8},
    {GFX12,     ISA_ENC_MUBUF,   0xfc200000, 0xc4000000, 14, 7,  12},
    {GFX10,     ISA_ENC_MTBUF,   0xfc000000, 0xe8000000, 16, 3,  8},
    {BEFORE_12, ISA_ENC_MTBUF,   0xfc000000, 0xe8000000, 15, 4,  8},
    {GFX12,     ISA_ENC_MTBUF,   0xfc3c0000, 0xc4200000, 14, 4,  12},
    {BEFORE_11, ISA_ENC_IMAGE,   0xfc000000, 0xf0000000, 18, 7,  8},
    {GFX11S,    ISA_ENC_IMAGE,   0xfc000000, 0xf0000000, 18, 8,  8},
    {GFX12,     ISA_ENC_IMAGE,   0xfc000000, 0xd0000000, 14, 8,  12},
    {GFX12,     ISA_ENC_SAMPLE,  0xfc000000, 0xe4000000, 14, 8,  12},
    {RDNA,      ISA_ENC_EXPORT,  0xfc000000, 0xf8000000, 0,  0,  8},
    {GFX10,     ISA_ENC_INTERP,  0xfc000000, 0xc8000000, 16, 2,  4},
    {FROM_11,   ISA_ENC_INTERP,  0xff000000, 0xcd000000, 16, 5,  8},
    {FROM_11,   ISA_ENC_LDSDIR,  0xff000000, 0xce000000, 20, 2,  4},
};
// clang-format on
static const struct layout *const layouts_end = layouts + sizeof layouts / sizeof *layouts;

/* Where the VOP3 twins of a short encoding's opcodes start. */
static unsigned twin_base(const struct isa_target *target, enum isa_encoding encoding) {
    if (encoding == ISA_ENC_VOP1)
        return isa_is_cdna(target) ? 320 : 384;
    return encoding == ISA_ENC_VOP2 ? 256 : 0;
}

static bool has_twin(const struct isa_target *target, enum isa_op op) {
    return !isa_has_quirk(&isa_ops[op], isa_is_cdna(target) ? SHORT_ONLY : SHORT_ONLY | SHORT_ON_RDNA);
}

static enum isa_op twin_at(const struct isa_target *target, unsigned opcode) {
    enum isa_encoding encoding = opcode < 256 ? ISA_ENC_VOPC : opcode < 320 ? ISA_ENC_VOP2 : ISA_ENC_VOP1;
    unsigned within = opcode - twin_base(target, encoding);
    enum isa_op op = within < 256 ? isa_op_at(target, (struct isa_form){encoding, within}) : OP_invalid;
    return has_twin(target, op) ? op : OP_invalid;
}

static unsigned opcode_field(struct codec *codec, const struct layout *layout, unsigned offer) {
    unsigned width = layout->opcode_width, opcode = width ? field(codec, layout->opcode_position, width, offer) : 0;
    if (codec_in(codec, GFX10) && (layout->encoding == ISA_ENC_MTBUF || layout->encoding == ISA_ENC_IMAGE))
        opcode |= field(codec, layout->encoding == ISA_ENC_MTBUF ? 53 : 0, 1, offer >> width) << width;
    return opcode;
}

/* A v_mfma_ld_scale_b32 and the MFMA behind it are one instruction. */
static enum isa_op join_scale(const struct isa_inst *inst, size_t available) {
    uint32_t next = inst->words[2];
    if (available < 16 || next >> 23 != inst->words[0] >> 23)
        return inst->op;
    enum isa_op op = isa_op_at(inst->target, (struct isa_form){ISA_ENC_VOP3P, ISA_SCALED_OPCODES + (next >> 16 & 127)});
    return op == OP_invalid ? inst->op : op;
}

/* Extra address registers of an image op follow it. */
static void graphics_format(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    codec_require(codec, !codec->encoding, "graphics instructions cannot be built or edited");
    if (inst->encoding == ISA_ENC_IMAGE && codec_in(codec, GFX10_11))
        inst->size += 4 * (codec_in(codec, GFX10) ? inst->words[0] >> 1 & 3 : inst->words[0] & 1);
}

static void run_format(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    codec->info = isa_info(inst);
    if (inst->encoding == ISA_ENC_VOPD)
        codec_dual_format(codec);
    else if (codec->info->op_class == ISA_CLASS_GRAPHICS)
        graphics_format(codec);
    else if (codec->info->op_class == ISA_CLASS_MATRIX)
        codec_matrix_format(codec);
    else if (codec->info->op_class == ISA_CLASS_VALU)
        codec_vector_format(codec);
    else if (codec->info->op_class <= ISA_CLASS_CONTROL)
        codec_scalar_format(codec);
    else
        codec_memory_format(codec);
    inst->size += 4 * codec->has_literal;
}

static void decode(struct codec *codec, size_t available) {
    struct isa_inst *inst = codec->inst;
    const struct layout *layout = layouts;
    while (layout < layouts_end &&
           !((inst->words[0] & layout->mask) == layout->match && codec_in(codec, layout->generations)))
        layout++;
    if (layout == layouts_end)
        return;
    inst->encoding = layout->encoding;
    inst->size = layout->size;
    unsigned opcode = opcode_field(codec, layout, 0);
    inst->op = isa_op_at(inst->target, (struct isa_form){layout->encoding, opcode});
    if (inst->op == OP_invalid && layout->encoding == ISA_ENC_VOP3)
        inst->op = twin_at(inst->target, opcode);
    if (inst->op == OP_v_mfma_ld_scale_b32)
        inst->op = join_scale(inst, available);
    if (inst->op != OP_invalid || layout->encoding == ISA_ENC_VOPD)
        run_format(codec);
}

size_t isa_decode(const struct isa_target *target, unsigned wave_size, const void *bytes, size_t available,
                  struct isa_inst *inst) {
    static const struct isa_inst nothing;
    struct codec codec = {.want = &nothing, .inst = inst};
    *inst = (struct isa_inst){.target = target, .wave_size = (uint8_t)wave_size};
    if (available < 4)
        return 0;
    memcpy(inst->words, bytes, available < ISA_MAX_BYTES ? available : ISA_MAX_BYTES);
    decode(&codec, available);
    if (inst->op == OP_invalid || codec.error || inst->size > available) {
        *inst = (struct isa_inst){.target = target, .wave_size = (uint8_t)wave_size};
        return 0;
    }
    for (unsigned word = inst->size / 4; word < ISA_MAX_BYTES / 4; word++)
        inst->words[word] = 0;
    return inst->size;
}

const char *codec_encode(const struct isa_inst *want, enum isa_encoding encoding, struct isa_inst *inst) {
    const struct isa_target *target = want->target;
    struct isa_form form = isa_form_of(target, want->op);
    if (encoding == ISA_ENC_VOP3 && isa_is_short_vector(form.encoding) && has_twin(target, want->op))
        form = (struct isa_form){ISA_ENC_VOP3, twin_base(target, form.encoding) + form.opcode};
    const struct layout *layout = layouts;
    while (layout < layouts_end && !(layout->encoding == encoding && isa_in(target, layout->generations)))
        layout++;
    if (layout == layouts_end || (form.encoding != encoding && encoding != ISA_ENC_VOPD))
        return "the op has no such encoding";
    *inst = (struct isa_inst){.target = target,
                              .wave_size = want->wave_size,
                              .op = want->op,
                              .encoding = encoding,
                              .size = layout->size,
                              .words = {layout->match}};
    struct codec codec = {.want = want, .inst = inst, .encoding = true};
    opcode_field(&codec, layout, form.opcode);
    run_format(&codec);
    return codec.error;
}
