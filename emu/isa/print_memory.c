/* Disassembly of memory instructions. Swizzle patterns and buffer formats are printed by number. */
#include "emu/isa/print.h"

#include <stdlib.h>

static void operand_or_off(struct printer *printer, const struct isa_operand *operand) {
    if (operand->file) {
        print_operand(printer, operand);
    } else {
        print_separator(printer);
        print_text(printer, "off");
    }
}

static void temporal_hint(struct printer *printer, unsigned th) {
    static const char hints[3][8][20] = {
        {"", "LOAD_NT", "LOAD_HT", "LOAD_LU", "LOAD_NT_RT", "LOAD_RT_NT", "LOAD_NT_HT", "LOAD_7"},
        {"", "STORE_NT", "STORE_HT", "STORE_WB", "STORE_NT_RT", "STORE_RT_NT", "STORE_NT_HT", "STORE_NT_WB"},
        {"", "ATOMIC_RETURN", "ATOMIC_NT", "ATOMIC_NT_RETURN", "ATOMIC_CASCADE_RT", "ATOMIC_5", "ATOMIC_CASCADE_NT",
         "ATOMIC_7"}};
    const struct isa_inst *inst = printer->inst;
    unsigned kind = isa_is(inst, ISA_ATOMIC) ? 2 : isa_is(inst, ISA_STORE);
    if (th == 3 && kind < 2 && inst->cache.scope == ISA_SCOPE_SYSTEM)
        print_text(printer, " th:TH_%s_BYPASS", kind ? "STORE" : "LOAD");
    else if (th)
        print_text(printer, " th:TH_%s", hints[kind][th]);
}

static void cache_bits(struct printer *printer) {
    static const char scopes[][16] = {"", "scope:SCOPE_SE", "scope:SCOPE_DEV", "scope:SCOPE_SYS"};
    const struct isa_inst *inst = printer->inst;
    bool returns = isa_is(inst, ISA_ATOMIC) && inst->dst.file;
    bool renamed = isa_in(inst->target, GFX94S) && isa_info(inst)->op_class != ISA_CLASS_SMEM;
    if (isa_in(inst->target, GFX12)) {
        temporal_hint(printer, inst->cache.th | returns);
        print_flag(printer, inst->cache.scope, scopes[inst->cache.scope]);
        return;
    }
    print_flag(printer, inst->cache.glc || returns, renamed ? "sc0" : "glc");
    print_flag(printer, inst->cache.slc, renamed ? "nt" : "slc");
    print_flag(printer, inst->cache.dlc, "dlc");
    print_flag(printer, inst->cache.sc1, renamed ? "sc1" : "scc");
}

static void signed_hexadecimal(struct printer *printer, int32_t value) {
    print_text(printer, "%s0x%lx", value < 0 ? "-" : "", labs(value));
}

static void prefetch(struct printer *printer) {
    const struct isa_inst *inst = printer->inst;
    struct isa_operand null = isa_special(ISA_NULL, 1);
    print_operand(printer, &inst->base);
    print_separator(printer);
    signed_hexadecimal(printer, inst->offset);
    print_operand(printer, inst->soffset.file ? &inst->soffset : &null);
    print_text(printer, ", %d", inst->imm);
}

static void smem(struct printer *printer) {
    const struct isa_inst *inst = printer->inst;
    if (isa_has_quirk(isa_info(inst), DATA_IS_NUMBER)) {
        if (inst->op != OP_s_atc_probe && inst->op != OP_s_atc_probe_buffer) {
            prefetch(printer);
            return;
        }
        print_separator(printer);
        print_text(printer, "%d", inst->imm);
    }
    print_operand(printer, inst->data.file ? &inst->data : &inst->dst);
    print_operand(printer, &inst->base);
    print_operand(printer, &inst->soffset);
    if (inst->base.file && (inst->offset || !inst->soffset.file)) {
        print_text(printer, inst->soffset.file ? " offset:" : ", ");
        signed_hexadecimal(printer, inst->offset);
    }
    cache_bits(printer);
}

static void ds(struct printer *printer) {
    const struct isa_inst *inst = printer->inst;
    int stride = isa_info(inst)->stride;
    bool reversed = isa_info(inst)->atomic == ISA_ATOMIC_CMPSWAP && isa_in(inst->target, BEFORE_11);
    print_operand(printer, &inst->dst);
    print_operand(printer, &inst->addr);
    print_operand(printer, reversed ? &inst->data2 : &inst->data);
    print_operand(printer, reversed ? &inst->data : &inst->data2);
    if (stride) {
        print_number(printer, "offset0", inst->offset / stride);
        print_number(printer, "offset1", inst->offset2 / stride);
    } else {
        print_number(printer, "offset", inst->offset);
    }
    print_flag(printer, inst->gds, "gds");
}

static void flat(struct printer *printer) {
    const struct isa_inst *inst = printer->inst;
    print_operand(printer, &inst->dst);
    if (!isa_is(inst, ISA_ADDTID))
        operand_or_off(printer, &inst->addr);
    print_operand(printer, &inst->data);
    if (isa_info(inst)->op_class != ISA_CLASS_FLAT)
        operand_or_off(printer, &inst->base);
    print_number(printer, "offset", inst->offset);
    cache_bits(printer);
    print_flag(printer, inst->lds && !isa_has_quirk(isa_info(inst), TO_LDS), "lds");
}

static void buffer(struct printer *printer) {
    const struct isa_inst *inst = printer->inst;
    bool stores_lds = isa_has_quirk(isa_info(inst), TO_LDS);
    print_operand(printer, inst->data.file ? &inst->data : &inst->dst);
    if (!stores_lds)
        operand_or_off(printer, &inst->addr);
    print_operand(printer, &inst->base);
    print_operand(printer, &inst->soffset);
    if (inst->encoding == ISA_ENC_MTBUF)
        print_text(printer, " format:%d", inst->imm);
    print_flag(printer, inst->idxen, "idxen");
    print_flag(printer, inst->offen, "offen");
    print_number(printer, "offset", inst->offset);
    print_flag(printer, stores_lds, "lds");
    cache_bits(printer);
    print_flag(printer, inst->lds && !stores_lds, "lds");
    print_flag(printer, inst->tfe, "tfe");
}

void print_memory(struct printer *printer) {
    const struct isa_op_info *info = isa_info(printer->inst);
    if (info->op_class == ISA_CLASS_SMEM)
        smem(printer);
    else if (info->op_class == ISA_CLASS_DS)
        ds(printer);
    else if (!info->bytes)
        cache_bits(printer);
    else if (info->op_class == ISA_CLASS_BUFFER)
        buffer(printer);
    else
        flat(printer);
}
