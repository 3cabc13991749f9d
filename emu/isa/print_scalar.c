/* Disassembly of scalar ALU and control instructions. Hardware registers and most messages are printed by number. */
#include "emu/isa/print.h"

static void waitcnt(struct printer *printer) {
    static const struct {
        char name[8];
        uint8_t counter;
    } parts[] = {{"vmcnt", ISA_CNT_LOAD}, {"expcnt", ISA_CNT_EXP}, {"lgkmcnt", ISA_CNT_DS}};
    uint8_t counts[ISA_COUNTERS];
    isa_wait_counts(printer->inst, counts);
    bool none = (counts[ISA_CNT_LOAD] & counts[ISA_CNT_EXP] & counts[ISA_CNT_DS]) == ISA_NO_WAIT;
    for (unsigned i = 0; i < 3; i++)
        if (none || counts[parts[i].counter] != ISA_NO_WAIT)
            print_text(printer, " %s(%u)", parts[i].name,
                       none ? isa_counter_limit(printer->inst->target, parts[i].counter) : counts[parts[i].counter]);
}

static void depctr(struct printer *printer, unsigned bits) {
    static const struct {
        char name[9];
        uint8_t position, most;
    } parts[] = {{"hold_cnt", 7, 1}, {"sa_sdst", 0, 1}, {"va_vdst", 12, 15}, {"va_sdst", 9, 7},
                 {"va_ssrc", 8, 1},  {"va_vcc", 1, 1},  {"vm_vsrc", 2, 7}};
    enum { NO_WAIT = 0xff9f };
    if (bits & ~NO_WAIT || bits == NO_WAIT) {
        print_text(printer, " 0x%x", bits);
        return;
    }
    for (unsigned i = 0; i < sizeof parts / sizeof *parts; i++)
        if ((bits >> parts[i].position & parts[i].most) != parts[i].most)
            print_text(printer, " depctr_%s(%u)", parts[i].name, bits >> parts[i].position & parts[i].most);
}

static void delay_alu(struct printer *printer, unsigned bits) {
    static const char causes[][18] = {
        "NO_DEP",        "VALU_DEP_1",    "VALU_DEP_2",        "VALU_DEP_3",   "VALU_DEP_4",   "TRANS32_DEP_1",
        "TRANS32_DEP_2", "TRANS32_DEP_3", "FMA_ACCUM_CYCLE_1", "SALU_CYCLE_1", "SALU_CYCLE_2", "SALU_CYCLE_3"};
    static const char skips[][7] = {"SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"};
    unsigned first = bits & 15, skip = bits >> 4 & 7, second = bits >> 7;
    if (!bits || first > 11 || skip > 5 || second > 11) {
        print_text(printer, " %u", bits);
        return;
    }
    if (first)
        print_text(printer, " instid0(%s)", causes[first]);
    if (skip)
        print_text(printer, "%s instskip(%s)", first ? " |" : "", skips[skip]);
    if (second)
        print_text(printer, "%s instid1(%s)", first || skip ? " |" : "", causes[second]);
}

static void hardware_register(struct printer *printer, unsigned bits) {
    print_separator(printer);
    print_text(printer, "hwreg(%u, %u, %u)", bits & 63, bits >> 6 & 31, (bits >> 11) + 1);
}

static void number(struct printer *printer, unsigned bits, bool hexadecimal) {
    print_separator(printer);
    print_text(printer, hexadecimal ? "0x%x" : "%u", bits);
}

static void sopp(struct printer *printer, unsigned bits) {
    enum { DEALLOC_VGPRS = 3 };
    const struct isa_inst *inst = printer->inst;
    if (inst->op == OP_s_waitcnt && isa_in(inst->target, BEFORE_12))
        waitcnt(printer);
    else if (inst->op == OP_s_waitcnt_depctr)
        depctr(printer, bits);
    else if (inst->op == OP_s_delay_alu)
        delay_alu(printer, bits);
    else if (inst->op == OP_s_sendmsg && bits == DEALLOC_VGPRS && isa_in(inst->target, FROM_11))
        print_text(printer, " sendmsg(MSG_DEALLOC_VGPRS)");
    else if (!isa_has_quirk(isa_info(inst), NO_IMMEDIATE) && (inst->op != OP_s_endpgm || bits))
        number(printer, bits,
               isa_is(inst, ISA_WAIT) || inst->op == OP_s_clause || (bits > 64 && !isa_is(inst, ISA_BRANCH)));
}

static void sopk(struct printer *printer, unsigned bits) {
    const struct isa_inst *inst = printer->inst;
    if (inst->op == OP_s_setreg_b32 || inst->op == OP_s_setreg_imm32_b32) {
        hardware_register(printer, bits);
        print_operand(printer, &inst->src[0]);
        return;
    }
    print_operand(printer, inst->dst.file ? &inst->dst : &inst->src[0]);
    if (inst->op == OP_s_getreg_b32)
        hardware_register(printer, bits);
    else
        number(printer, bits, !isa_is(inst, ISA_BRANCH));
}

void print_scalar(struct printer *printer) {
    const struct isa_inst *inst = printer->inst;
    enum isa_encoding encoding = isa_form_of(inst->target, inst->op).encoding;
    unsigned bits = (uint16_t)inst->imm;
    if (encoding == ISA_ENC_SOPP) {
        sopp(printer, bits);
    } else if (encoding == ISA_ENC_SOPK) {
        sopk(printer, bits);
    } else {
        print_operand(printer, &inst->dst);
        for (unsigned i = 0; i < 3U - isa_is(inst, ISA_ACCUMULATES); i++)
            print_operand(printer, &inst->src[i]);
        if (inst->op == OP_s_sendmsg_rtn_b32 || inst->op == OP_s_sendmsg_rtn_b64 || inst->op == OP_s_set_gpr_idx_on)
            number(printer, bits, false);
    }
}
