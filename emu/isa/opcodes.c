/* Op to opcode and back, and each generation's mnemonics, from the forms of ops.def. The tables hold no pointers, so
 * loading the library relocates nothing here. */
#include "emu/isa/tables.h"

#include <string.h>

/* Calls `apply(extra, generations, encoding, opcode[, mnemonic])` for each of a row's forms. */
#define UNWRAP(...) __VA_ARGS__
#define CALL(apply, ...) apply(__VA_ARGS__)
#define EACH1(apply, extra, form) CALL(apply, extra, UNWRAP form)
#define EACH2(apply, extra, form, ...) EACH1(apply, extra, form) EACH1(apply, extra, __VA_ARGS__)
#define EACH3(apply, extra, form, ...) EACH1(apply, extra, form) EACH2(apply, extra, __VA_ARGS__)
#define EACH4(apply, extra, form, ...) EACH1(apply, extra, form) EACH3(apply, extra, __VA_ARGS__)
#define EACH5(apply, extra, form, ...) EACH1(apply, extra, form) EACH4(apply, extra, __VA_ARGS__)
#define SIXTH(a, b, c, d, e, f, ...) f
#define EACH(apply, extra, ...) SIXTH(__VA_ARGS__, EACH5, EACH4, EACH3, EACH2, EACH1, )(apply, extra, __VA_ARGS__)

enum { MAX_FORMS = 5 };

static const struct form {
    uint8_t generations, encoding;
    uint16_t opcode;
} forms[ISA_OP_COUNT][MAX_FORMS] = {
    {{0}},
#define FORM(op, generations, encoding, opcode, ...) {generations, ISA_ENC_##encoding, opcode},
#define OP(op, shape, flags, ...) {EACH(FORM, op, __VA_ARGS__)},
#include "emu/isa/ops.def"
#undef OP
};

/* VOP3's opcodes have ten bits and all others at most eight. */
#define SLOT(encoding, opcode) (((encoding) == ISA_ENC_VOP3 ? ISA_ENCODINGS : (encoding)) * 256 + (opcode))

/* Each op is stored under the first generation of its form's set, beside that set; no two sets at one slot overlap. */
static const struct slot {
    uint16_t op;
    uint8_t generations;
} __attribute__((packed)) slots[SLOT(ISA_ENC_VOP3, 1024)][ISA_GENERATIONS] = {
#define PLACE(op, generations, encoding, opcode, ...)                                                                  \
    [SLOT(ISA_ENC_##encoding, opcode)][__builtin_ctz(generations)] = {op, generations},
#define OP(op, shape, flags, ...) EACH(PLACE, OP_##op, __VA_ARGS__)
#include "emu/isa/ops.def"
#undef OP
};

/* The generic CDNA target is what gfx942 and gfx950 agree on: their 8-bit floats differ, and only gfx942 has TF32. */
static bool left_out(const struct isa_target *target, enum isa_op op) {
    if (!(target->features & ISA_IS_GENERIC) || !isa_is_cdna(target))
        return false;
    return isa_ops[op].matrix.a == ISA_XF32 || strstr(isa_ops[op].name, "fp8") || strstr(isa_ops[op].name, "bf8");
}

struct isa_form isa_form_of(const struct isa_target *target, enum isa_op op) {
    if (op < ISA_OP_COUNT && !left_out(target, op))
        for (const struct form *form = forms[op]; form < forms[op] + MAX_FORMS; form++)
            if (isa_in(target, form->generations))
                return (struct isa_form){form->encoding, form->opcode};
    return (struct isa_form){ISA_ENC_AUTO, 0};
}

enum isa_op isa_op_at(const struct isa_target *target, struct isa_form form) {
    const struct slot *slot = slots[SLOT(form.encoding, form.opcode)];
    for (unsigned first = 0; first <= target->generation; first++)
        if (isa_in(target, slot[first].generations))
            return left_out(target, slot[first].op) ? OP_invalid : slot[first].op;
    return OP_invalid;
}

bool isa_has_op(const struct isa_target *target, enum isa_op op) {
    return isa_form_of(target, op).encoding != ISA_ENC_AUTO;
}

static const struct alias {
    uint16_t op;
    uint8_t generations;
    char name[37];
} aliases[] = {
#define ALIAS(op, generations, encoding, opcode, ...) __VA_OPT__({op, generations, #__VA_ARGS__}, )
#define OP(op, shape, flags, ...) EACH(ALIAS, OP_##op, __VA_ARGS__)
#include "emu/isa/ops.def"
#undef OP
};

const char *isa_op_name(const struct isa_target *target, enum isa_op op) {
    for (const struct alias *alias = aliases; alias < aliases + sizeof aliases / sizeof *aliases && alias->op <= op;
         alias++)
        if (alias->op == op && isa_in(target, alias->generations))
            return alias->name;
    return isa_ops[op].name;
}
