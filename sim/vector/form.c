/* From a decoded instruction to its forms: finds the row, splits VOPD and packed instructions in two, and refuses the
 * modifiers that the row does not define. */
#include "sim/vector/form.h"

#include <pthread.h>

static const struct lane_row *rows_by_op[ISA_OP_COUNT];

static void index_rows(void) {
    const struct lane_row *const tables[] = {integer_rows, float_rows, division_rows, conversion_rows, dot_rows};
    for (size_t table = 0; table < sizeof tables / sizeof tables[0]; table++)
        for (const struct lane_row *row = tables[table]; row->function; row++)
            rows_by_op[row->op] = row;
}

const struct lane_row *lane_row_for(const struct isa_inst *inst) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_rows);
    return isa_info(inst)->compares ? comparison_row(inst->src[0].type) : rows_by_op[inst->op];
}

struct place source_place(const struct prepare_context *context, const struct isa_operand *operand) {
    if (operand->file == ISA_NONE || operand->type == ISA_MASK)
        return (struct place){.kind = PLACE_NONE};
    return (struct place){
        .value = isa_is_immediate(operand) ? operand->value : source_offset(context, operand),
        .kind = isa_is_immediate(operand) ? PLACE_CONSTANT
                : isa_is_vector(operand)  ? PLACE_ROW
                                          : PLACE_SCALAR,
        .type = operand->type,
        .select = operand->select,
        .neg = operand->neg,
        .abs = operand->abs,
        .sext = operand->sext,
        .neg_hi = operand->neg_hi,
    };
}

static unsigned condition_slot(const struct isa_inst *inst) {
    if (inst->src[2].file != ISA_NONE && inst->src[2].type == ISA_MASK)
        return source_slot(&inst->src[2]);
    return isa_is(inst, ISA_READS_VCC) ? SLOT_VCC : SLOT_ZERO;
}

/* From gfx11, these see an inline constant in both halves of a pair. Other ops see it as a 32-bit value. */
static bool repeats_constants(const struct isa_inst *inst) {
    return inst->target->generation >= ISA_GFX11 && (inst->encoding != ISA_ENC_VOP3P || inst->op == OP_v_dot2_f32_bf16);
}

static struct place form_source(const struct prepare_context *context, const struct isa_inst *inst, unsigned i) {
    const struct lane_row *row = lane_row_for(inst);
    struct place source = source_place(context, &inst->src[i]);
    if (row && row->flags & ROW_RAW && source.type == ISA_F16)
        source.type = ISA_B16;
    if (type_is_pair(source.type) && inst->src[i].file == ISA_CONSTANT && repeats_constants(inst))
        source.value = (source.value & 0xffff) * 0x10001;
    /* An encoding with one set of modifiers applies it to both halves. */
    if (type_is_pair(source.type) && inst->encoding != ISA_ENC_VOP3P)
        source.neg_hi = source.neg;
    /* The sum of an 8-bit float dot product has its `abs` in place of neg_hi. */
    if (source.neg_hi && source.type == ISA_F32 && inst->src[0].type == ISA_B32) {
        source.abs = true;
        source.neg_hi = false;
    }
    return source;
}

static struct form whole_form(const struct prepare_context *context, const struct isa_inst *inst) {
    bool has_halves = inst->encoding == ISA_ENC_VOP3P;
    struct form form = {
        .row = lane_row_for(inst),
        .dst = source_place(context, &inst->dst),
        .condition_slot = condition_slot(inst),
        .mask_slot = destination_slot(&inst->sdst),
        .exec_copy_slot = isa_is(inst, ISA_WRITES_EXEC) ? SLOT_EXEC : SLOT_SINK,
        .generation = inst->target->generation,
        .dst_unused = inst->dst_unused,
        .omod = inst->omod,
        .op_sel = inst->op_sel,
        .op_sel_hi = has_halves ? inst->op_sel_hi : 7,
        .immediate = isa_info(inst)->compares ? isa_info(inst)->relation : inst->imm,
        .clamp = inst->clamp,
    };
    for (unsigned i = 0; i < 3; i++)
        form.src[i] = form_source(context, inst, i);
    if (form.dst.kind == PLACE_SCALAR) {
        form.dst.value = destination_offset(context, &inst->dst);
        form.dst.type = form.src[0].type;
        form.dst.select = ISA_DWORD;
    }
    return form;
}

/* The low or high element of a packed operand. */
static struct place element_of(const struct prepare_context *context, struct place place, bool high) {
    if (place.type != ISA_PK_F32) {
        static const uint8_t elements[] = {ISA_I16, ISA_U16, ISA_F16, ISA_BF16};
        place.type = elements[place.type - ISA_PK_I16];
        place.select = high ? ISA_WORD1 : ISA_WORD0;
        return place;
    }
    place.type = ISA_F32;
    if (place.kind == PLACE_CONSTANT)
        place.value = (uint32_t)(place.value >> 32 * high);
    else if (high)
        place.value += sizeof(uint32_t) * (place.kind == PLACE_ROW ? context->lanes : 1);
    return place;
}

static struct form packed_half(const struct prepare_context *context, const struct form *whole, bool high) {
    struct form form = *whole;
    form.dst = element_of(context, whole->dst, high);
    form.dst_unused = ISA_UNUSED_PRESERVE;
    form.op_sel = 0;
    for (unsigned i = 0; i < 3 && form.src[i].kind != PLACE_NONE; i++) {
        form.src[i] = element_of(context, whole->src[i], (high ? whole->op_sel_hi : whole->op_sel) >> i & 1);
        form.src[i].neg = high ? whole->src[i].neg_hi : whole->src[i].neg;
        form.src[i].neg_hi = false;
    }
    if (whole->row->op == OP_v_pk_mov_b32) {
        form.src[0] = element_of(context, whole->src[high], whole->op_sel >> high & 1);
        form.src[1] = (struct place){.kind = PLACE_NONE};
        form.src[0].type = form.dst.type = ISA_U32;
    }
    return form;
}

/* v_fma_mix: op_sel_hi makes a source f16, and op_sel then picks its half. */
static void resolve_mixed(struct form *form) {
    for (unsigned i = 0; i < 3; i++) {
        if (form->op_sel_hi >> i & 1) {
            form->src[i].type = ISA_F16;
            form->src[i].select = form->op_sel >> i & 1 ? ISA_WORD1 : ISA_WORD0;
        }
    }
    form->op_sel = 0;
    if (form->row->op != OP_v_fma_mix_f32) {
        form->dst.select = form->row->op == OP_v_fma_mixhi_f16 ? ISA_WORD1 : ISA_WORD0;
        form->dst_unused = ISA_UNUSED_PRESERVE;
    }
}

static bool has_sign_bit(unsigned type) { return type_is_float(type) || type == ISA_B16 || type == ISA_B32; }

static const char *source_refusal(const struct place *source) {
    if (source->type == ISA_PK_F16 || source->type == ISA_PK_BF16)
        return NULL;
    if ((source->neg || source->abs || source->neg_hi) && !has_sign_bit(source->type))
        return "neg or abs on an integer is not simulated";
    /* Compilers set both bits to negate a dot product's sum. */
    return source->neg_hi && !source->neg ? "neg_hi on a single value is not simulated" : NULL;
}

static const char *refusal_of(const struct form *form) {
    bool float_result = type_is_float(form->dst.type);
    if (form->omod && !float_result)
        return "an output modifier on this result is not simulated";
    /* On a comparison, and on a conversion to an integer, `clamp` only enables an exception. */
    if (form->clamp && !float_result && !(form->row->flags & ROW_SATURATES) && form->dst.kind != PLACE_NONE &&
        !(type_is_float(form->src[0].type) && form->src[1].kind == PLACE_NONE))
        return "clamp on this result is not simulated";
    for (unsigned i = 0; i < 4; i++)
        if (form->op_sel >> i & 1 && !(form->row->flags & ROW_OWN_OP_SEL) &&
            !(i < 3 && type_is_pair(form->src[i].type)))
            return "op_sel on this operand is not simulated";
    const char *refusal = NULL;
    for (unsigned i = 0; i < 3 && !refusal; i++)
        refusal = source_refusal(&form->src[i]);
    return refusal;
}

static unsigned split(const struct prepare_context *context, const struct isa_inst *inst, struct form *forms) {
    if (inst->dual_op != OP_invalid) {
        for (unsigned i = 0; i < 2; i++) {
            struct isa_inst half;
            isa_dual_half(inst, i, &half);
            forms[i] = whole_form(context, &half);
        }
        return forms[0].row && forms[1].row ? 2 : 0;
    }
    struct form whole = whole_form(context, inst);
    if (!whole.row)
        return 0;
    if (whole.dst.type == whole.src[0].type && (type_is_pair(whole.dst.type) || whole.dst.type == ISA_PK_F32)) {
        forms[0] = packed_half(context, &whole, false);
        forms[1] = packed_half(context, &whole, true);
        return 2;
    }
    if (inst->op == OP_v_fma_mix_f32 || inst->op == OP_v_fma_mixlo_f16 || inst->op == OP_v_fma_mixhi_f16)
        resolve_mixed(&whole);
    forms[0] = whole;
    return 1;
}

unsigned make_forms(struct prepare_context *context, const struct isa_inst *inst, struct form forms[MAX_FORMS]) {
    unsigned count = split(context, inst, forms);
    for (unsigned i = 0; i < count; i++)
        if ((context->refusal = refusal_of(&forms[i])))
            return 0;
    return count;
}
