/* Disassembly of vector ALU and matrix instructions. */
#include "emu/isa/print.h"

static unsigned written_sources(const struct isa_inst *inst) {
    unsigned count = 0;
    while (count < 3 && inst->src[count].file)
        count++;
    return count == 3 && isa_is(inst, ISA_ACCUMULATES) ? 2 : count;
}

/* " name:[1,0,1]", unless the bits are the usual ones. */
static void bit_list(struct printer *printer, const char *name, unsigned bits, unsigned count, unsigned usual) {
    if (((bits ^ usual) & ((1U << count) - 1)) == 0)
        return;
    print_text(printer, " %s:[", name);
    for (unsigned i = 0; i < count; i++)
        print_text(printer, "%u%c", bits >> i & 1, i + 1 < count ? ',' : ']');
}

static void dual(struct printer *printer) {
    for (unsigned i = 0; i < 2; i++) {
        struct isa_inst half;
        isa_dual_half(printer->inst, i, &half);
        print_text(printer, "%sv_dual_%s", i ? " :: " : "", isa_info(&half)->name + 2);
        printer->operands = 0;
        print_operand(printer, &half.dst);
        for (unsigned source = 0; source < written_sources(&half) && half.src[source].type != ISA_MASK; source++)
            print_operand(printer, &half.src[source]);
    }
}

static const char *suffix(const struct isa_inst *inst) {
    bool is_long = inst->encoding == ISA_ENC_VOP3 || inst->encoding == ISA_ENC_VOP3P;
    if (inst->extension == ISA_SDWA)
        return "_sdwa";
    if (inst->extension)
        return is_long ? "_e64_dpp"
               : isa_has_quirk(isa_info(inst), MASK_RESULT) && !inst->dst.file && isa_in(inst->target, RDNA) ? ""
                                                                                                             : "_dpp";
    if (!isa_is_short_vector(isa_form_of(inst->target, inst->op).encoding))
        return "";
    if (is_long)
        return "_e64";
    bool single = isa_has_quirk(isa_info(inst), isa_is_cdna(inst->target) ? SHORT_ONLY : SHORT_ONLY | SHORT_ON_RDNA);
    return single || !inst->src[0].file ? "" : "_e32";
}

static void dpp_control(struct printer *printer, unsigned control) {
    static const struct {
        uint16_t first, last, origin;
        char name[16];
    } kinds[] = {{0x101, 0x10f, 0x100, "row_shl"},        {0x111, 0x11f, 0x110, "row_shr"},
                 {0x121, 0x12f, 0x120, "row_ror"},        {0x130, 0x130, 0x12f, "wave_shl"},
                 {0x134, 0x134, 0x133, "wave_rol"},       {0x138, 0x138, 0x137, "wave_shr"},
                 {0x13c, 0x13c, 0x13b, "wave_ror"},       {0x140, 0x140, 0, "row_mirror"},
                 {0x141, 0x141, 0, "row_half_mirror"},    {0x142, 0x142, 0x142 - 15, "row_bcast"},
                 {0x143, 0x143, 0x143 - 31, "row_bcast"}, {0x150, 0x15f, 0x150, "row_share"},
                 {0x160, 0x16f, 0x160, "row_xmask"}};
    if (control < 0x100) {
        print_text(printer, " quad_perm:[%u,%u,%u,%u]", control & 3, control >> 2 & 3, control >> 4 & 3, control >> 6);
        return;
    }
    for (unsigned i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (control < kinds[i].first || control > kinds[i].last)
            continue;
        print_text(printer, " %s",
                   kinds[i].first == 0x150 && isa_is_cdna(printer->inst->target) ? "row_newbcast" : kinds[i].name);
        if (kinds[i].origin)
            print_text(printer, ":%u", control - kinds[i].origin);
        return;
    }
    print_text(printer, " dpp_ctrl:0x%x", control);
}

static void extension(struct printer *printer) {
    static const char selects[][7] = {"DWORD", "BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1"};
    static const char fills[][9] = {"PAD", "SEXT", "PRESERVE"};
    const struct isa_inst *inst = printer->inst;
    if (inst->extension == ISA_SDWA) {
        if (inst->dst.dwords == 1)
            print_text(printer, " dst_sel:%s dst_unused:UNUSED_%s", selects[inst->dst.select], fills[inst->dst_unused]);
        for (unsigned i = 0; i < 2 && inst->src[i].file; i++)
            print_text(printer, " src%u_sel:%s", i, selects[inst->src[i].select]);
    } else if (inst->extension == ISA_DPP16) {
        dpp_control(printer, inst->dpp.control);
        print_text(printer, " row_mask:0x%x bank_mask:0x%x", inst->dpp.row_mask, inst->dpp.bank_mask);
        print_number(printer, "bound_ctrl", inst->dpp.bound_ctrl);
    } else if (inst->extension == ISA_DPP8) {
        for (unsigned lane = 0; lane < 8; lane++)
            print_text(printer, "%s%u%c", lane ? "" : " dpp8:[", inst->dpp.control >> 3 * lane & 7,
                       lane < 7 ? ',' : ']');
    }
    print_number(printer, "fi", inst->dpp.fetch_inactive);
}

/* The list has an entry for each source and then the result's, but for the ops that give the bits another meaning. */
static void vop3_selects(struct printer *printer) {
    const struct isa_inst *inst = printer->inst;
    unsigned bits = inst->op_sel | (inst->dst.select == ISA_WORD1) << 3, count = 0;
    for (; count < 3 && inst->src[count].file; count++)
        bits |= (inst->src[count].select == ISA_WORD1) << count;
    switch (inst->op) {
    case OP_v_permlane16_swap_b32:
    case OP_v_permlane32_swap_b32:
        print_number(printer, "bound_ctrl", bits >> 1 & 1);
        print_number(printer, "fi", bits & 1);
        return;
    case OP_v_permlane16_b32:
    case OP_v_permlanex16_b32:
    case OP_v_permlane16_var_b32:
    case OP_v_permlanex16_var_b32: bit_list(printer, "op_sel", bits, 2, 0); return;
    case OP_v_cndmask_b16: return;
    case OP_v_cvt_f32_fp8:
    case OP_v_cvt_f32_bf8: print_number(printer, "byte_sel", (bits & 1) << 1 | (bits >> 1 & 1)); return;
    case OP_v_cvt_sr_fp8_f32:
    case OP_v_cvt_sr_bf8_f32:
        if (isa_in(inst->target, GFX12)) {
            print_number(printer, "byte_sel", bits >> 2);
            return;
        }
    }
    if (isa_is(inst, ISA_READS_DST))
        count = 3;
    bit_list(printer, "op_sel", (bits & ~(~0U << count)) | (bits >> 3) << count, count + (inst->dst.file != ISA_NONE),
             0);
}

static void packed_selects(struct printer *printer) {
    const struct isa_inst *inst = printer->inst;
    const struct isa_op_info *info = isa_info(inst);
    bool mixed = isa_has_quirk(info, MIXED);
    unsigned count = info->matrix.sparse ? 3 : written_sources(inst), low = 0, high = 0;
    if (info->matrix.sparse)
        print_number(printer, "index_key", inst->op_sel);
    else
        bit_list(printer, "op_sel", inst->op_sel, count, 0);
    if (info->op_class == ISA_CLASS_VALU)
        bit_list(printer, "op_sel_hi", inst->op_sel_hi, count, mixed ? 0 : 7);
    for (unsigned i = 0; i < count && !mixed; i++) {
        low |= inst->src[i].neg << i;
        high |= inst->src[i].neg_hi << i;
    }
    bit_list(printer, "neg_lo", low, count, 0);
    bit_list(printer, "neg_hi", high, count, 0);
}

static void mfma_modifiers(struct printer *printer) {
    const struct isa_inst *inst = printer->inst;
    if (isa_has_quirk(isa_info(inst), SCALED)) {
        bit_list(printer, "op_sel", inst->op_sel, 3, 0);
        bit_list(printer, "op_sel_hi", inst->op_sel_hi, 3, 7);
    }
    print_number(printer, "cbsz", inst->cbsz);
    print_number(printer, "abid", inst->abid);
    if (isa_info(inst)->matrix.a == ISA_F64 && isa_in(inst->target, GFX94S))
        bit_list(printer, "neg", inst->blgp, 3, 0);
    else
        print_number(printer, "blgp", inst->blgp);
}

void print_vector(struct printer *printer) {
    static const char output_modifiers[][6] = {"", "mul:2", "mul:4", "div:2"};
    const struct isa_inst *inst = printer->inst;
    if (inst->dual_op) {
        dual(printer);
        return;
    }
    print_text(printer, "%s%s", isa_op_name(inst->target, inst->op), suffix(inst));
    print_operand(printer, &inst->dst);
    print_operand(printer, &inst->sdst);
    for (unsigned i = 0; i < written_sources(inst); i++)
        print_operand(printer, &inst->src[i]);
    print_operand(printer, &inst->sparse_index);
    print_operand(printer, &inst->scale[0]);
    print_operand(printer, &inst->scale[1]);
    if (isa_has_quirk(isa_info(inst), TRUTH_TABLE) && inst->imm)
        print_text(printer, " bitop3:0x%x", inst->imm);
    if (isa_info(inst)->op_class == ISA_CLASS_MATRIX && isa_is_cdna(inst->target))
        mfma_modifiers(printer);
    else if (inst->encoding == ISA_ENC_VOP3P)
        packed_selects(printer);
    else if (inst->encoding == ISA_ENC_VOP3)
        vop3_selects(printer);
    print_flag(printer, inst->clamp, "clamp");
    print_flag(printer, inst->omod, output_modifiers[inst->omod & 3]);
    extension(printer);
}
