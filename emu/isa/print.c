/* Disassembly in LLVM's syntax: operands, and the choice among the classes. */
#include "emu/isa/print.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void print_text(struct printer *printer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t room = ISA_TEXT_BYTES - printer->length;
    size_t length = (size_t)vsnprintf(printer->text + printer->length, room, format, arguments);
    va_end(arguments);
    printer->length += length < room ? length : room - 1;
}

void print_separator(struct printer *printer) { print_text(printer, printer->operands++ ? ", " : " "); }

void print_flag(struct printer *printer, bool set, const char *name) {
    if (set)
        print_text(printer, " %s", name);
}

void print_number(struct printer *printer, const char *name, int value) {
    if (value)
        print_text(printer, " %s:%d", name, value);
}

static void tuple(struct printer *printer, const char *file, unsigned first, unsigned dwords) {
    if (dwords > 1)
        print_text(printer, "%s[%u:%u]", file, first, first + dwords - 1);
    else
        print_text(printer, "%s%u", file, first);
}

static const char *special_name(unsigned index) {
    switch (index) {
    case ISA_FLAT_SCRATCH_LO ... ISA_FLAT_SCRATCH_HI: return "flat_scratch";
    case ISA_XNACK_MASK_LO ... ISA_XNACK_MASK_HI: return "xnack_mask";
    case ISA_VCC ... ISA_VCC_HI: return "vcc";
    case ISA_EXEC ... ISA_EXEC_HI: return "exec";
    case ISA_M0: return "m0";
    case ISA_NULL: return "null";
    case ISA_SHARED_BASE: return "src_shared_base";
    case ISA_SHARED_LIMIT: return "src_shared_limit";
    case ISA_PRIVATE_BASE: return "src_private_base";
    case ISA_PRIVATE_LIMIT: return "src_private_limit";
    case ISA_POPS_WAVE_ID: return "src_pops_exiting_wave_id";
    case ISA_VCCZ: return "src_vccz";
    case ISA_EXECZ: return "src_execz";
    case ISA_SCC: return "src_scc";
    default: return "src_lds_direct";
    }
}

static void special(struct printer *printer, const struct isa_operand *operand) {
    unsigned index = operand->index;
    bool half_of_pair = operand->dwords == 1 && (index < ISA_TTMP0 || index == ISA_EXEC || index == ISA_EXEC_HI);
    if (index >= ISA_TTMP0 && index < ISA_M0)
        tuple(printer, "ttmp", index - ISA_TTMP0, operand->dwords);
    else
        print_text(printer, "%s%s", special_name(index), !half_of_pair ? "" : index % 2 ? "_hi" : "_lo");
}

static void constant(struct printer *printer, const struct isa_operand *operand) {
    static const char floats[][12] = {"0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"};
    int code = operand->index;
    bool is_double = operand->type >= ISA_B64 && operand->type <= ISA_F64;
    if (code < 240 || code > 248)
        print_text(printer, "%d", code <= 192 ? code - 128 : 192 - code);
    else
        print_text(printer, "%s%s", floats[code - 240], code == 248 && is_double ? "309189532" : "");
}

static void bare_operand(struct printer *printer, const struct isa_operand *operand) {
    switch (operand->file) {
    case ISA_SGPR: tuple(printer, "s", operand->index, operand->dwords); break;
    case ISA_VGPR: tuple(printer, "v", operand->index, operand->dwords); break;
    case ISA_AGPR: tuple(printer, "a", operand->index, operand->dwords); break;
    case ISA_SPECIAL: special(printer, operand); break;
    case ISA_CONSTANT: constant(printer, operand); break;
    default: print_text(printer, "0x%" PRIx32, (uint32_t)(operand->value >> (operand->type == ISA_F64 ? 32 : 0)));
    }
    if (operand->file == ISA_VGPR && operand->select >= ISA_WORD0 && isa_in(printer->inst->target, FROM_11) &&
        printer->inst->encoding != ISA_ENC_VOP3P)
        print_text(printer, operand->select == ISA_WORD1 ? ".h" : ".l");
}

void print_operand(struct printer *printer, const struct isa_operand *operand) {
    if (operand->file == ISA_NONE)
        return;
    const struct isa_inst *inst = printer->inst;
    /* Packed ops list their negations at the end. LLVM calls the same bit of an integer source sext. */
    bool listed = inst->encoding == ISA_ENC_VOP3P && !isa_has_quirk(isa_info(inst), MIXED);
    bool integer =
        operand->type == ISA_I16 || operand->type == ISA_U16 || operand->type == ISA_I32 || operand->type == ISA_U32;
    if (operand->type == ISA_U16 && inst->src[0].type == ISA_F16 && isa_in(inst->target, FROM_11))
        integer = false; /* v_cmp_class_f16's mask */
    bool neg = operand->neg && !listed && !integer, sext = operand->sext || (operand->neg && !listed && integer);
    bool call = sext || (neg && !operand->abs && isa_is_immediate(operand));
    print_separator(printer);
    print_text(printer, "%s%s", sext ? "sext(" : call ? "neg(" : neg ? "-" : "", operand->abs ? "|" : "");
    bare_operand(printer, operand);
    print_text(printer, "%s%s", operand->abs ? "|" : "", call ? ")" : "");
}

char *isa_print(const struct isa_inst *inst, char text[ISA_TEXT_BYTES]) {
    struct printer printer = {.inst = inst, .text = text};
    enum isa_class op_class = isa_info(inst)->op_class;
    if (op_class == ISA_CLASS_VALU || op_class == ISA_CLASS_MATRIX) {
        print_vector(&printer);
        return text;
    }
    print_text(&printer, "%s", isa_op_name(inst->target, inst->op));
    if (op_class <= ISA_CLASS_CONTROL)
        print_scalar(&printer);
    else if (op_class != ISA_CLASS_GRAPHICS)
        print_memory(&printer);
    return text;
}
