/* One description of each encoding serves both directions.
 *
 * A format function passes every field through field(), offering the value that `want` has for it, and builds `inst`
 * from what comes back. Decoding ignores the offer. Encoding stores it first, cut to the field's width, so `inst` is
 * always what the bytes say: the encoder refuses when that is not what was wanted. */
#pragma once

#include "emu/isa/tables.h"

struct codec {
    const struct isa_inst *want; /* all zero when decoding */
    struct isa_inst *inst;       /* holds the bytes too */
    const struct isa_op_info *info;
    bool encoding;
    bool literal_allowed, has_literal; /* the literal follows the `size` bytes of the instruction */
    const char *error;
};

static inline bool codec_in(const struct codec *codec, unsigned generations) {
    return isa_in(codec->inst->target, generations);
}
static inline bool codec_quirk(const struct codec *codec, uint64_t any_quirk) {
    return isa_has_quirk(codec->info, any_quirk);
}

static inline void codec_require(struct codec *codec, bool holds, const char *error) {
    if (!holds && !codec->error)
        codec->error = error;
}

/* `position` counts bits from the instruction's start. No field crosses a dword. */
static inline uint32_t field(struct codec *codec, unsigned position, unsigned width, uint32_t offer) {
    uint32_t *word = &codec->inst->words[position / 32], mask = UINT32_MAX >> (32 - width);
    unsigned shift = position % 32;
    if (codec->encoding)
        *word = (*word & ~(mask << shift)) | (offer & mask) << shift;
    return *word >> shift & mask;
}

static inline int32_t signed_field(struct codec *codec, unsigned position, unsigned width, int32_t offer) {
    return (int32_t)(field(codec, position, width, (uint32_t)offer) << (32 - width)) >> (32 - width);
}

/* The member of the instruction that a field holds as it is. */
#define FIELD(member, position, width) (codec->inst->member = field(codec, position, width, codec->want->member))

static inline struct isa_shape codec_dwords(unsigned dwords) { return (struct isa_shape){.dwords = (uint8_t)dwords}; }
static inline struct isa_shape codec_mask(const struct codec *codec) {
    return (struct isa_shape){.type = ISA_MASK, .dwords = codec->inst->wave_size / 32};
}

/* What `want` has in the place of one of `inst`'s operands. */
static inline const struct isa_operand *codec_wanted(const struct codec *codec, const struct isa_operand *operand) {
    return &codec->want->operand[operand - codec->inst->operand];
}

/* Source codes: scalar registers, constants, the literal, and from 256 the vector registers. */
enum { CODE_DPP8 = 233, CODE_DPP8_FETCH = 234, CODE_SDWA = 249, CODE_DPP16 = 250, CODE_LITERAL = 255, CODE_VGPR = 256 };

unsigned codec_code_of(const struct codec *codec, const struct isa_operand *operand);
/* Sets an operand from its code. A vector register is in shape.file, or else a VGPR. */
void codec_set(struct codec *codec, struct isa_operand *operand, struct isa_shape shape, unsigned code);
/* An operand in a field of 7 bits (a scalar register), 8 (any scalar source) or 9 (any source); none if it has no
 * dwords. */
void codec_operand(struct codec *codec, struct isa_operand *operand, struct isa_shape shape, unsigned position,
                   unsigned width);
/* A vector register in a field of 8 bits; none if it has no dwords. */
void codec_vector(struct codec *codec, struct isa_operand *operand, struct isa_shape shape, unsigned position);

void codec_scalar_format(struct codec *codec);
void codec_vector_format(struct codec *codec);
void codec_matrix_format(struct codec *codec);
void codec_dual_format(struct codec *codec);
void codec_memory_format(struct codec *codec);

/* The modifier fields that packed arithmetic and WMMA share. */
void codec_packed_modifiers(struct codec *codec, unsigned sources);

/* Encodes `want` in exactly this form, leaving in `inst` what the bytes say. Returns NULL or the error. */
const char *codec_encode(const struct isa_inst *want, enum isa_encoding encoding, struct isa_inst *inst);
