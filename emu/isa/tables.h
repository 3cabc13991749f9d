/* What the rows of ops.def mean to the decoder and the encoder. */
#pragma once

#include "isa.h"

/* Sets of generations. */
enum {
    GFX90A = 1 << ISA_GFX90A,
    GFX942 = 1 << ISA_GFX942,
    GFX950 = 1 << ISA_GFX950,
    GFX10 = 1 << ISA_GFX10,
    GFX11 = 1 << ISA_GFX11,
    GFX115 = 1 << ISA_GFX115,
    GFX12 = 1 << ISA_GFX12,
    GFX94S = GFX942 | GFX950,
    CDNA = GFX90A | GFX94S,
    GFX11S = GFX11 | GFX115,
    GFX10_11 = GFX10 | GFX11S,
    FROM_115 = GFX115 | GFX12,
    FROM_11 = GFX11S | GFX12,
    RDNA = GFX10 | FROM_11,
    BEFORE_11 = CDNA | GFX10,
    BEFORE_12 = BEFORE_11 | GFX11S,
    ALL = CDNA | RDNA,
};

static inline bool isa_in(const struct isa_target *target, unsigned generations) {
    return generations >> target->generation & 1;
}

/* Quirks share a row's flags column with enum isa_flag, above its 32 bits. */
#define QUIRK(bit) (UINT64_C(1) << (32 + (bit)))
#define MASK_RESULT QUIRK(0)     /* has an sdst */
#define CONSTANT_LAST QUIRK(1)   /* the last source is always a literal */
#define CONSTANT_SECOND QUIRK(2) /* src[1] is */
#define SHORT_ONLY QUIRK(3)      /* no VOP3 twin */
#define SHORT_ON_RDNA QUIRK(4)
#define NO_IMMEDIATE QUIRK(5)
#define WRITES_M0 QUIRK(6)
#define MIXED QUIRK(7)       /* op_sel_hi makes a source 16 bits wide */
#define ZEROES_HIGH QUIRK(8) /* a 16-bit VOP3 result that clears the other half */
#define TRUTH_TABLE QUIRK(9) /* the modifier bits hold `imm` */
#define SCALED QUIRK(10)     /* an MFMA behind a v_mfma_ld_scale_b32 */
#define RESOURCE QUIRK(11)   /* an SMEM base of four dwords */
#define DATA_IS_NUMBER QUIRK(12)
#define NO_BASE QUIRK(13)
#define TO_LDS QUIRK(14)
#define WRITES_ADDRESS QUIRK(15)

static inline bool isa_has_quirk(const struct isa_op_info *info, uint64_t any_quirk) {
    return (info->quirks & any_quirk >> 32) != 0;
}

/* A scaled MFMA's row has this added to the opcode of its second half. */
enum { ISA_SCALED_OPCODES = 128 };

struct isa_form {
    enum isa_encoding encoding; /* ISA_ENC_AUTO if the target lacks the op */
    unsigned opcode;
};

struct isa_form isa_form_of(const struct isa_target *target, enum isa_op op);
enum isa_op isa_op_at(const struct isa_target *target, struct isa_form form);

static inline bool isa_is_short_vector(enum isa_encoding encoding) {
    return encoding >= ISA_ENC_VOP1 && encoding <= ISA_ENC_VOPC;
}
