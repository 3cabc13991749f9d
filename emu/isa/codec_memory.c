/* The memory encodings: scalar, DS, flat with global and scratch, and buffer. */
#include "emu/isa/codec.h"

/* Bit positions; 0 where a generation has no such field. */
struct cache_bits {
    uint8_t glc, slc, dlc, sc1, scope, th, th_width;
};

static bool optional_bit(struct codec *codec, unsigned position, bool offer) {
    return position && field(codec, position, 1, offer);
}
#define OPTIONAL(member, position) (codec->inst->member = optional_bit(codec, position, codec->want->member))

/* Returns whether the op has a result. An atomic asks for one with the bit that is glc, or th's lowest, to others. */
static bool cache_fields(struct codec *codec, struct cache_bits bits) {
    struct isa_cache *cache = &codec->inst->cache;
    const struct isa_cache *want = &codec->want->cache;
    bool atomic = isa_is(codec->inst, ISA_ATOMIC), returns = atomic && codec->want->dst.file != ISA_NONE;
    cache->glc = optional_bit(codec, bits.glc, atomic ? returns : want->glc);
    OPTIONAL(cache.slc, bits.slc);
    OPTIONAL(cache.dlc, bits.dlc);
    OPTIONAL(cache.sc1, bits.sc1);
    if (bits.scope) {
        FIELD(cache.scope, bits.scope, 2);
        cache->th = field(codec, bits.th, bits.th_width, atomic ? (want->th & ~1U) | returns : want->th);
    }
    if (!atomic)
        return codec->info->shape[0].dwords;
    returns = cache->glc || cache->th & 1;
    cache->glc = false;
    cache->th &= ~1U;
    return returns;
}

/* CDNA has one bit that moves an op's data and result to the AGPRs. */
static enum isa_file data_file(struct codec *codec, unsigned position) {
    bool offer =
        codec->want->dst.file == ISA_AGPR || codec->want->data.file == ISA_AGPR || codec->want->addr.file == ISA_AGPR;
    return codec_in(codec, CDNA) && field(codec, position, 1, offer) ? ISA_AGPR : ISA_VGPR;
}

static struct isa_shape data_shape(const struct codec *codec, unsigned slot, enum isa_file file) {
    return (struct isa_shape){.type = codec->info->type, .dwords = codec->info->shape[slot].dwords, .file = file};
}

/* An aligned scalar tuple whose field leaves out the low bits. */
static void scalar_tuple(struct codec *codec, unsigned dwords, unsigned position, unsigned shift) {
    unsigned code = field(codec, position, 7 - shift, codec_code_of(codec, &codec->want->base) >> shift) << shift;
    codec_set(codec, &codec->inst->base, codec_dwords(dwords), code);
}

static unsigned null_code(const struct codec *codec) {
    struct isa_operand null = isa_special(ISA_NULL, 1);
    return codec_code_of(codec, &null);
}

/* A scalar register, or none where the field holds `off`. */
static unsigned register_or_off(struct codec *codec, struct isa_operand *operand, unsigned dwords, unsigned position,
                                unsigned off) {
    const struct isa_operand *want = codec_wanted(codec, operand);
    unsigned code = field(codec, position, 7,
                          want->file == ISA_SGPR || want->file == ISA_SPECIAL ? codec_code_of(codec, want) : off);
    bool other_off =
        codec->inst->encoding == ISA_ENC_SCRATCH && codec_in(codec, GFX10) && (code == ISA_EXEC_HI || code == ISA_NULL);
    if (code != off && !other_off)
        codec_set(codec, operand, codec_dwords(dwords), code);
    return code;
}

/* ---- Scalar memory ---- */

static void smem_immediate(struct codec *codec) {
    unsigned width = codec_in(codec, GFX12) ? 24 : 21;
    if (codec_quirk(codec, RESOURCE) && codec_in(codec, BEFORE_12))
        FIELD(offset, 32, width - 1);
    else
        codec->inst->offset = signed_field(codec, 32, width, codec->want->offset);
}

/* CDNA's offset field holds a number, or a register's code where the instruction has no number. */
static void smem_offsets(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    const struct isa_inst *want = codec->want;
    if (codec_in(codec, RDNA)) {
        smem_immediate(codec);
        register_or_off(codec, &inst->soffset, 1, 57, null_code(codec));
        return;
    }
    bool has_number = field(codec, 17, 1, want->offset || !want->soffset.file);
    bool has_both = field(codec, 14, 1, want->offset && want->soffset.file);
    if (has_number)
        smem_immediate(codec);
    if (has_both || !has_number)
        codec_operand(codec, &inst->soffset, codec_dwords(1), has_both ? 57 : 32, 7);
}

static void smem(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    const struct isa_shape *shape = codec->info->shape;
    struct cache_bits bits = codec_in(codec, CDNA)    ? (struct cache_bits){.glc = 16}
                             : codec_in(codec, GFX10) ? (struct cache_bits){.glc = 16, .dlc = 14}
                             : codec_in(codec, GFX12) ? (struct cache_bits){.scope = 21, .th = 23, .th_width = 2}
                                                      : (struct cache_bits){.glc = 14, .dlc = 13};
    bool returns = cache_fields(codec, bits);
    if (codec_quirk(codec, DATA_IS_NUMBER))
        FIELD(imm, 6, 7);
    codec_operand(codec, &inst->data, shape[2], 6, 7);
    if (returns)
        codec_operand(codec, &inst->dst, shape[0], 6, 7);
    codec_require(codec, !returns || !inst->data.file || inst->data.index == inst->dst.index,
                  "an atomic returns in its data registers");
    if (!shape[1].dwords)
        return;
    if (!codec_quirk(codec, NO_BASE))
        scalar_tuple(codec, codec_quirk(codec, RESOURCE) ? 4 : 2, 0, 1);
    smem_offsets(codec);
}

/* ---- DS ---- */

static void ds(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    const struct isa_op_info *info = codec->info;
    if (info->stride) {
        inst->offset = (int32_t)field(codec, 0, 8, codec->want->offset / info->stride) * info->stride;
        inst->offset2 = (int32_t)field(codec, 8, 8, codec->want->offset2 / info->stride) * info->stride;
    } else {
        FIELD(offset, 0, 16);
    }
    OPTIONAL(gds, codec_in(codec, CDNA) ? 16 : codec_in(codec, GFX12) ? 0 : 17);
    enum isa_file file = data_file(codec, 25);
    if (!isa_is(inst, ISA_ADDTID))
        codec_vector(codec, &inst->addr,
                     isa_is(inst, ISA_GWS) && !info->atomic ? data_shape(codec, 1, file) : info->shape[1], 32);
    /* Before gfx11 the value to compare with comes first. */
    bool reversed = info->atomic == ISA_ATOMIC_CMPSWAP && codec_in(codec, BEFORE_11);
    codec_vector(codec, &inst->data, data_shape(codec, 2, file), reversed ? 48 : 40);
    codec_vector(codec, &inst->data2, data_shape(codec, 3, file), reversed ? 40 : 48);
    codec_vector(codec, &inst->dst, data_shape(codec, 0, file), 56);
}

/* ---- Flat, global, scratch ---- */

static const struct flat_layout {
    struct cache_bits cache;
    uint8_t offset, offset_width, lds, addr, data, saddr, dst, uses_addr;
} flat_gfx90a = {{.glc = 16, .slc = 17, .sc1 = 25}, 0, 13, 13, 32, 40, 48, 56, 0},
  flat_gfx942 = {{.glc = 16, .slc = 17, .sc1 = 25}, 0, 13, 0, 32, 40, 48, 56, 13},
  flat_gfx10 = {{.glc = 16, .slc = 17, .dlc = 12}, 0, 12, 13, 32, 40, 48, 56, 0},
  flat_gfx11 = {{.glc = 14, .slc = 15, .dlc = 13}, 0, 13, 0, 32, 40, 48, 56, 55},
  flat_gfx12 = {{.scope = 50, .th = 52, .th_width = 3}, 72, 24, 0, 64, 55, 0, 32, 49};

/* Returns the dwords of the vector address. */
static unsigned flat_base(struct codec *codec, const struct flat_layout *layout) {
    struct isa_inst *inst = codec->inst;
    bool wants_addr = codec->want->addr.file != ISA_NONE;
    unsigned off = codec_in(codec, CDNA) ? ISA_EXEC_HI : null_code(codec);
    if (inst->encoding == ISA_ENC_FLAT) {
        field(codec, layout->saddr, 7, codec_in(codec, CDNA) ? 0 : off);
        return 2;
    }
    if (inst->encoding == ISA_ENC_GLOBAL) {
        register_or_off(codec, &inst->base, 2, layout->saddr, off);
        return isa_is(inst, ISA_ADDTID) || !codec->info->shape[1].dwords ? 0 : inst->base.file ? 1 : 2;
    }
    /* gfx10 has a second `off` for scratch with neither register. */
    unsigned code = register_or_off(codec, &inst->base, 1, layout->saddr,
                                    codec_in(codec, GFX10) && !wants_addr ? ISA_EXEC_HI : off);
    return layout->uses_addr ? field(codec, layout->uses_addr, 1, wants_addr) : code == off;
}

static void flat(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    const struct flat_layout *layout = codec_in(codec, GFX90A)   ? &flat_gfx90a
                                       : codec_in(codec, CDNA)   ? &flat_gfx942
                                       : codec_in(codec, GFX10)  ? &flat_gfx10
                                       : codec_in(codec, GFX11S) ? &flat_gfx11
                                                                 : &flat_gfx12;
    bool returns = cache_fields(codec, layout->cache);
    if (inst->encoding == ISA_ENC_FLAT && codec_in(codec, BEFORE_12))
        FIELD(offset, 0, layout->offset_width - 1);
    else
        inst->offset = signed_field(codec, layout->offset, layout->offset_width, codec->want->offset);
    bool may_load_lds = inst->encoding != ISA_ENC_FLAT && isa_is(inst, ISA_LOAD);
    inst->lds = codec_quirk(codec, TO_LDS) || optional_bit(codec, may_load_lds ? layout->lds : 0, codec->want->lds);
    codec_vector(codec, &inst->addr, codec_dwords(flat_base(codec, layout)), layout->addr);
    enum isa_file file = data_file(codec, 55);
    codec_vector(codec, &inst->data, data_shape(codec, 2, file), layout->data);
    struct isa_shape result = data_shape(codec, 0, file);
    if (isa_is(inst, ISA_TRANSPOSE))
        result.dwords /= inst->wave_size / 32;
    if (returns && !inst->lds)
        codec_vector(codec, &inst->dst, result, layout->dst);
}

/* ---- Buffer ---- */

static const struct buffer_layout {
    struct cache_bits cache;
    uint8_t offset, offset_width, offen, idxen, lds, tfe, format, addr, data, resource, soffset;
} buffer_cdna = {{.glc = 14, .slc = 17, .sc1 = 15}, 0, 12, 12, 13, 16, 0, 0, 32, 40, 48, 56},
  typed_cdna = {{.glc = 14, .slc = 54, .sc1 = 53}, 0, 12, 12, 13, 0, 0, 19, 32, 40, 48, 56},
  buffer_gfx10 = {{.glc = 14, .slc = 54, .dlc = 15}, 0, 12, 12, 13, 16, 55, 19, 32, 40, 48, 56},
  buffer_gfx11 = {{.glc = 14, .slc = 12, .dlc = 13}, 0, 12, 54, 55, 0, 53, 19, 32, 40, 48, 56},
  buffer_gfx12 = {{.scope = 50, .th = 52, .th_width = 3}, 72, 23, 62, 63, 0, 22, 55, 64, 32, 43, 0};

/* No offset is the constant 0, or on gfx12, which takes only registers, NULL. */
static void buffer_soffset(struct codec *codec, unsigned position) {
    struct isa_operand want = codec->want->soffset;
    if (want.file == ISA_NONE || (isa_is_immediate(&want) && want.value == 0))
        want = codec_in(codec, GFX12) ? isa_special(ISA_NULL, 1) : isa_imm(0);
    unsigned code = field(codec, position, codec_in(codec, GFX12) ? 7 : 8, codec_code_of(codec, &want));
    codec_set(codec, &codec->inst->soffset, codec_dwords(1), code);
}

static void buffer_data(struct codec *codec, const struct buffer_layout *layout, bool returns) {
    struct isa_inst *inst = codec->inst;
    enum isa_file file = data_file(codec, 55);
    struct isa_shape result = data_shape(codec, 0, file);
    result.dwords += inst->tfe;
    codec_vector(codec, &inst->data, data_shape(codec, 2, file), layout->data);
    if (returns)
        codec_vector(codec, &inst->dst, result, layout->data);
    codec_require(codec, !returns || !inst->data.file || inst->data.index == inst->dst.index,
                  "an atomic returns in its data registers");
}

static void buffer(struct codec *codec) {
    struct isa_inst *inst = codec->inst;
    bool typed = inst->encoding == ISA_ENC_MTBUF;
    const struct buffer_layout *layout = codec_in(codec, CDNA)     ? (typed ? &typed_cdna : &buffer_cdna)
                                         : codec_in(codec, GFX10)  ? &buffer_gfx10
                                         : codec_in(codec, GFX11S) ? &buffer_gfx11
                                                                   : &buffer_gfx12;
    bool returns = cache_fields(codec, layout->cache);
    if (!codec->info->bytes)
        return;
    if (typed)
        FIELD(imm, layout->format, 7);
    else if (codec_in(codec, GFX12))
        field(codec, layout->format, 7, 1);
    FIELD(offset, layout->offset, layout->offset_width);
    FIELD(offen, layout->offen, 1);
    FIELD(idxen, layout->idxen, 1);
    OPTIONAL(tfe, isa_is(inst, ISA_LOAD) ? layout->tfe : 0);
    if (!typed && (isa_is(inst, ISA_LOAD) || codec_quirk(codec, TO_LDS)))
        OPTIONAL(lds, layout->lds);
    codec_vector(codec, &inst->addr, codec_dwords(inst->offen + inst->idxen), layout->addr);
    scalar_tuple(codec, 4, layout->resource, 2);
    buffer_soffset(codec, layout->soffset);
    if (!inst->lds)
        buffer_data(codec, layout, returns);
}

void codec_memory_format(struct codec *codec) {
    switch (codec->info->op_class) {
    case ISA_CLASS_SMEM: smem(codec); break;
    case ISA_CLASS_DS: ds(codec); break;
    case ISA_CLASS_BUFFER: buffer(codec); break;
    default: flat(codec);
    }
}
