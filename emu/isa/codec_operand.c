/* Operands and their codes. */
#include "emu/isa/codec.h"

enum {
    CODE_ZERO = 128,
    CODE_SIXTY_FOUR = 192,
    CODE_MINUS_SIXTEEN = 208,
    CODE_FIRST_FLOAT = 240,
    CODE_LAST_FLOAT = 248
};

struct isa_operand isa_imm(int64_t value) {
    struct isa_operand operand = {.file = ISA_LITERAL, .dwords = 1, .value = (uint64_t)value};
    if (value >= -16 && value <= 64) {
        operand.file = ISA_CONSTANT;
        operand.index = value >= 0 ? CODE_ZERO + value : CODE_SIXTY_FOUR - value;
    }
    return operand;
}

/* gfx11 exchanged the codes of M0 and NULL. */
static unsigned exchange_m0(const struct codec *codec, unsigned code) {
    return codec_in(codec, FROM_11) && (code == ISA_M0 || code == ISA_NULL) ? code ^ 1 : code;
}

unsigned codec_code_of(const struct codec *codec, const struct isa_operand *operand) {
    if (isa_is_vector(operand))
        return CODE_VGPR + operand->index;
    return operand->file == ISA_LITERAL ? CODE_LITERAL : exchange_m0(codec, operand->index);
}

static uint64_t float_constant(unsigned code, enum isa_type type) {
    /* 0.5, 1, 2, 4 and 1/(2 pi); odd codes are the negatives. */
    static const struct {
        uint16_t half;
        uint32_t single;
        uint64_t twice;
    } values[] = {{0x3800, 0x3f000000, 0x3fe0000000000000},
                  {0x3c00, 0x3f800000, 0x3ff0000000000000},
                  {0x4000, 0x40000000, 0x4000000000000000},
                  {0x4400, 0x40800000, 0x4010000000000000},
                  {0x3118, 0x3e22f983, 0x3fc45f306dc9c882}};
    unsigned row = (code - CODE_FIRST_FLOAT) / 2;
    uint64_t negative = code & 1;
    switch (type) {
    case ISA_F16:
    case ISA_PK_F16: return values[row].half | negative << 15;
    case ISA_BF16:
    case ISA_PK_BF16: return values[row].single >> 16 | negative << 15;
    case ISA_B64 ... ISA_F64: return values[row].twice | negative << 63;
    default: return values[row].single | negative << 31;
    }
}

static bool is_64_bit(const struct isa_operand *operand) {
    return (operand->type >= ISA_B64 && operand->type <= ISA_F64) ||
           (operand->type == ISA_MASK && operand->dwords == 2);
}

static void set_constant(struct isa_operand *operand, unsigned code) {
    int64_t integer = code <= CODE_SIXTY_FOUR ? (int)code - CODE_ZERO : CODE_SIXTY_FOUR - (int)code;
    operand->file = ISA_CONSTANT;
    if (code >= CODE_FIRST_FLOAT)
        operand->value = float_constant(code, operand->type);
    else
        operand->value = is_64_bit(operand) ? (uint64_t)integer : (uint32_t)integer;
}

/* All literals of an instruction are one dword, which is the high half of a double. */
static void set_literal(struct codec *codec, struct isa_operand *operand) {
    unsigned shift = operand->type == ISA_F64 ? 32 : 0, position = codec->inst->size * 8;
    uint32_t offer =
        codec->has_literal ? codec->inst->words[position / 32] : codec_wanted(codec, operand)->value >> shift;
    uint32_t bits = field(codec, position, 32, offer);
    codec_require(codec, codec->literal_allowed, "this encoding takes no literal");
    codec->has_literal = true;
    operand->file = ISA_LITERAL;
    operand->index = 0;
    operand->value = operand->type == ISA_I64 ? (uint64_t)(int32_t)bits : (uint64_t)bits << shift;
}

static void set_scalar_register(struct codec *codec, struct isa_operand *operand, unsigned code) {
    unsigned index = exchange_m0(codec, code), sgprs = codec->inst->target->sgprs;
    operand->index = index;
    operand->file = index < sgprs ? ISA_SGPR : ISA_SPECIAL;
    if (index == ISA_NULL) {
        codec_require(codec, codec_in(codec, RDNA), "the target has no null register");
        return;
    }
    unsigned alignment = operand->dwords > 2 ? 4 : operand->dwords;
    unsigned end = index < sgprs                          ? sgprs
                   : index >= ISA_TTMP0 && index < ISA_M0 ? ISA_M0
                   : index == ISA_M0                      ? index + 1
                                                          : (index | 1) + 1;
    codec_require(codec, index % alignment == 0, "a scalar register tuple is misaligned");
    codec_require(codec, index + operand->dwords <= end, "a scalar register tuple runs past the last register");
}

static void set_vector_register(struct codec *codec, struct isa_operand *operand, enum isa_file file) {
    operand->file = file == ISA_AGPR ? ISA_AGPR : ISA_VGPR;
    bool aligned = operand->dwords == 1 || operand->index % 2 == 0 || codec->inst->op == OP_ds_read_b96_tr_b6;
    codec_require(codec, aligned || codec_in(codec, RDNA), "a vector register tuple must start at an even register");
    codec_require(codec, operand->index + operand->dwords <= 256,
                  "a vector register tuple runs past the last register");
}

void codec_set(struct codec *codec, struct isa_operand *operand, struct isa_shape shape, unsigned code) {
    if (shape.type == ISA_MASK)
        shape = codec_mask(codec);
    operand->type = shape.type;
    operand->dwords = shape.dwords;
    operand->index = (uint8_t)code;
    switch (code) {
    case 0 ... ISA_EXEC_HI: set_scalar_register(codec, operand, code); break;
    case CODE_ZERO ... CODE_MINUS_SIXTEEN:
    case CODE_FIRST_FLOAT ... CODE_LAST_FLOAT: set_constant(operand, code); break;
    case ISA_SHARED_BASE ... ISA_POPS_WAVE_ID:
    case ISA_VCCZ ... ISA_LDS_DIRECT: operand->file = ISA_SPECIAL; break;
    case CODE_LITERAL: set_literal(codec, operand); break;
    case CODE_VGPR ... CODE_VGPR + 255: set_vector_register(codec, operand, shape.file); break;
    default: codec_require(codec, false, "no operand has this code");
    }
}

void codec_operand(struct codec *codec, struct isa_operand *operand, struct isa_shape shape, unsigned position,
                   unsigned width) {
    if (shape.dwords)
        codec_set(codec, operand, shape,
                  field(codec, position, width, codec_code_of(codec, codec_wanted(codec, operand))));
}

void codec_vector(struct codec *codec, struct isa_operand *operand, struct isa_shape shape, unsigned position) {
    if (shape.dwords)
        codec_set(codec, operand, shape, CODE_VGPR + field(codec, position, 8, codec_wanted(codec, operand)->index));
}
