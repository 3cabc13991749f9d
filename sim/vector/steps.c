/* Turns forms into steps:
 *
 *     v_add_f16 v0.h, -v1.l, v2.h    ->    t0 = widen(v1, low);  t0 = set_sign(t0);  t1 = widen(v2, high)
 *                                          t6 = add_f32(t0, t1);  v0 = narrow(t6, v0, high)
 *
 * What has no routine, or needs a step that does not exist, is left to the portable path. */
#include "sim/vector/dpp.h"
#include "sim/vector/prepare.h"
#include "sim/vector/step.h"

/* Rows 0 to 5 stage the inputs. */
enum { TEMPORARY_RESULT = STEP_INPUTS, TEMPORARY_COPY, MAX_STEPS = 32 };
_Static_assert(TEMPORARY_COPY < VECTOR_TEMPORARIES, "the wave has too few temporary rows");

struct plan {
    struct prepare_context *context;
    const struct site *site;
    instruction_handler *const *routines;
    struct prepared steps[MAX_STEPS];
    unsigned count;
    uint32_t mode_bits;
    uint8_t exec_slot;
    bool flushing; /* f32 denormals are likely to be flushed, so steps do it when MODE says so */
};

static struct place constant(uint32_t value) { return (struct place){.kind = PLACE_CONSTANT, .value = value}; }

static struct place temporary(const struct plan *plan, unsigned row) {
    size_t offset = offsetof(struct wave, temporaries) + sizeof(uint32_t) * row * plan->context->lanes;
    return (struct place){.kind = PLACE_ROW, .value = offset};
}

static void set_input(struct step *step, enum step_input input, struct place place) {
    step->input[input] = place.value;
    step->rows = (step->rows & ~(1U << input)) | (place.kind == PLACE_ROW) << input;
    step->constants = (step->constants & ~(1U << input)) | (place.kind != PLACE_ROW && place.kind != PLACE_SCALAR)
                                                               << input;
}

static struct step *add_step(struct plan *plan, enum routine routine, struct place dst, struct place a) {
    struct prepared *prepared = &plan->steps[plan->count++];
    *prepared = (struct prepared){.run = plan->routines[routine], .site = plan->site};
    struct step *step = PREPARED_OPERANDS(struct step, prepared);
    *step = (struct step){
        .dst = dst.value,
        .first_agpr = plan->context->first_agpr,
        .constants = UINT8_MAX,
        .exec_slot = plan->exec_slot,
        .all_lanes = dst.value < offsetof(struct wave, vgpr) && dst.kind == PLACE_ROW,
        .mask_slot = SLOT_SINK,
        .exec_copy_slot = SLOT_SINK,
    };
    set_input(step, INPUT_A, a);
    return step;
}

static struct step *add_with_constants(struct plan *plan, enum routine routine, struct place dst, struct place a,
                                       uint32_t b, uint32_t c) {
    struct step *step = add_step(plan, routine, dst, a);
    step->input[INPUT_B] = b;
    step->input[INPUT_C] = c;
    return step;
}

static struct step *last_step(struct plan *plan) {
    return PREPARED_OPERANDS(struct step, &plan->steps[plan->count - 1]);
}

static struct place high_dword(const struct plan *plan, struct place place) {
    if (place.kind == PLACE_CONSTANT)
        return constant(place.value >> 32);
    place.value += sizeof(uint32_t) * (place.kind == PLACE_ROW ? plan->context->lanes : 1);
    return place;
}

/* ---- Before the routine ---- */

/* False for a pattern in which a row reads from two rows. */
static bool stage_dpp(struct plan *plan, const struct isa_inst *inst, struct place *source) {
    uint64_t selectors = 0, present = 0, enabled = dpp_enabled_lanes(inst);
    uint32_t rows = 0, banks = 0;
    for (unsigned lane = 0; lane < plan->context->lanes; lane++) {
        int from = dpp_source_lane(inst, lane);
        banks |= (enabled >> lane & 1) << lane / 4;
        if (from >= 0) {
            selectors |= (uint64_t)(from % ROW_LANES) << 4 * (lane % ROW_LANES);
            rows |= from / ROW_LANES << 2 * (lane / ROW_LANES);
            present |= UINT64_C(1) << lane;
        }
    }
    for (unsigned lane = 0; lane < plan->context->lanes; lane++) {
        unsigned from = (rows >> 2 * (lane / ROW_LANES) & 3) * ROW_LANES + (selectors >> 4 * (lane % ROW_LANES) & 15);
        if (present >> lane & 1 && (int)from != dpp_source_lane(inst, lane))
            return false;
    }
    struct step *step =
        add_with_constants(plan, ROUTINE_permute_rows, temporary(plan, 0), *source, selectors, selectors >> 32);
    step->input[INPUT_A_HIGH] = present;
    step->input[INPUT_B_HIGH] = present >> 32;
    step->input[INPUT_C_HIGH] = banks;
    step->immediate = rows | (inst->dpp.fetch_inactive ? PERMUTE_FETCHES_INACTIVE : 0) |
                      (dpp_reads_zero(inst) ? PERMUTE_READS_ZERO : 0);
    plan->exec_slot = SLOT_DPP_EXEC;
    source->value = step->dst;
    return true;
}

/* The selected part of a source, extended to 32 bits or widened to f32. */
static struct place stage_field(struct plan *plan, const struct form *form, struct place source, struct place staged) {
    unsigned shift = select_shift(source.select), width = select_bits(source.select), bits = type_bits(source.type);
    bool extend_sign = width < bits ? source.sext : type_is_signed(source.type);
    width = width < bits ? width : bits;
    if (source.type == ISA_F16) {
        struct step *step = add_step(plan, ROUTINE_widen, staged, source);
        step->immediate = shift | (form->row->flags & ROW_SEES_SIGNALS ? WIDEN_KEEPS_SIGNALS : 0);
        return staged;
    }
    if (width >= 32 || (width == bits && !shift && form->row->flags & ROW_LOW_BITS))
        return source;
    add_with_constants(plan, extend_sign ? ROUTINE_extract_signed : ROUTINE_extract, staged, source, shift, width);
    return staged;
}

static struct place stage_sign(struct plan *plan, const struct place *source, struct place value, struct place staged) {
    if (!source->neg && !source->abs)
        return value;
    uint32_t sign = source->type == ISA_B16 ? 0x8000 : 0x80000000;
    uint32_t keep = source->abs ? ~sign : UINT32_MAX, flip = source->neg ? sign : 0;
    if (value.kind == PLACE_CONSTANT)
        return constant((value.value & keep) ^ flip);
    add_with_constants(plan, ROUTINE_set_sign, staged, value, keep, flip);
    return staged;
}

static bool flushes_by_mode(const struct plan *plan, const struct form *form, unsigned type) {
    return plan->flushing && type == ISA_F32 && !(form->row->flags & ROW_ALWAYS_FLUSHES);
}

static void stage_source(struct plan *plan, const struct form *form, unsigned i, struct place inputs[STEP_INPUTS]) {
    const struct place *source = &form->src[i];
    struct place staged = temporary(plan, i);
    inputs[i] = *source;
    if (source->kind == PLACE_NONE || form->row->flags & ROW_NEG_IS_SIGNED)
        return;
    if (type_bits(source->type) == 64) {
        inputs[INPUT_A_HIGH + i] =
            stage_sign(plan, source, high_dword(plan, *source), temporary(plan, INPUT_A_HIGH + i));
        return;
    }
    inputs[i] = stage_sign(plan, source, stage_field(plan, form, *source, staged), staged);
    if (flushes_by_mode(plan, form, source->type) && !(form->row->flags & ROW_KEEPS_DENORMALS)) {
        add_step(plan, ROUTINE_flush, staged, inputs[i])->immediate = MODE_DENORM_32_IN;
        inputs[i] = staged;
    }
}

/* ---- The routine, and after it ---- */

/* These routines hand unusual operands to the portable path, and so must be their instruction's last step. */
static bool may_hand_over(enum routine routine) {
    return routine == ROUTINE_scale_f64 || routine >= ROUTINE_divide_scale;
}

static uint32_t immediate_for(const struct form *form) {
    if (form->row->routine != ROUTINE_dot_bytes)
        return form->immediate;
    bool is_signed = type_is_signed(form->dst.type), by_neg = form->row->flags & ROW_NEG_IS_SIGNED;
    return ((by_neg ? form->src[0].neg : is_signed) ? DOT_SIGNED_A : 0) |
           ((by_neg ? form->src[1].neg : is_signed) ? DOT_SIGNED_B : 0) |
           (!form->clamp ? 0
            : is_signed  ? DOT_CLAMPS_SIGNED
                         : DOT_CLAMPS_UNSIGNED);
}

static void add_store(struct plan *plan, const struct form *form, struct place value) {
    unsigned shift = select_shift(form->dst.select), width = select_bits(form->dst.select);
    uint32_t field = UINT32_MAX >> (32 - width);
    enum routine routine = form->dst.type == ISA_F16 ? ROUTINE_narrow : ROUTINE_place_field;
    struct step *step = add_step(plan, routine, form->dst, value);
    set_input(step, INPUT_B, form->dst);
    step->input[INPUT_C] = form->dst_unused == ISA_UNUSED_PRESERVE ? ~(field << shift) : 0;
    step->input[INPUT_A_HIGH] = type_bits(form->dst.type) == 16 ? field & 0xffff : field;
    step->immediate = shift;
}

static void add_form(struct plan *plan, const struct form *form) {
    struct place inputs[STEP_INPUTS] = {0}, result = temporary(plan, TEMPORARY_RESULT);
    unsigned first = plan->count;
    for (unsigned i = 0; i < 3; i++)
        stage_source(plan, form, i, inputs);

    bool has_result = form->dst.kind != PLACE_NONE, clamps = form->clamp && type_is_float(form->dst.type);
    bool flushes = flushes_by_mode(plan, form, form->dst.type) && !may_hand_over(form->row->routine);
    bool stores = has_result && (type_bits(form->dst.type) == 16 || form->dst.select != ISA_DWORD);
    struct place value = inputs[INPUT_A];
    if (form->row->routine != ROUTINE_move || (plan->count == first && !stores)) {
        struct step *step = add_step(plan, form->row->routine, value = result, inputs[INPUT_A]);
        for (unsigned i = 0; i < STEP_INPUTS; i++)
            set_input(step, i, inputs[i]);
        step->immediate = immediate_for(form);
        step->condition_slot = form->condition_slot;
        step->mask_slot = form->mask_slot;
        step->exec_copy_slot = form->exec_copy_slot;
        step->all_lanes = false;
    }
    if (clamps) {
        add_step(plan, ROUTINE_clamp, result, value)->immediate = form->generation >= ISA_GFX12 ? MODE_DX10_CLAMP : 0;
        value = result;
    }
    if (flushes) {
        add_step(plan, ROUTINE_flush, result, value)->immediate = MODE_DENORM_32_OUT;
        value = result;
    }
    if (stores) {
        add_store(plan, form, value);
    } else {
        last_step(plan)->dst = form->dst.value;
        last_step(plan)->all_lanes = false;
    }
}

/* ---- Whole instructions ---- */

static bool can_stage(const struct form *form, unsigned i) {
    const struct place *source = &form->src[i];
    if (type_is_pair(source->type))
        return !source->abs && !source->neg && !source->neg_hi && !(form->op_sel >> i & 1) && form->op_sel_hi >> i & 1;
    return select_bits(source->select) != 8 || type_bits(source->type) == 32 ||
           (source->type != ISA_F16 && !source->sext);
}

static bool has_steps(const struct form *form) {
    enum routine routine = form->row->routine;
    if (routine == ROUTINE_none || form->dst.kind == PLACE_SCALAR || form->omod || form->dst_unused == ISA_UNUSED_SEXT)
        return false;
    if (form->clamp && form->dst.kind != PLACE_NONE && routine != ROUTINE_dot_bytes &&
        (may_hand_over(routine) || (form->dst.type != ISA_F32 && form->dst.type != ISA_F16)))
        return false;
    /* The next step would read a mask that this one has replaced. */
    if (form->dst.select != ISA_DWORD && form->mask_slot == SLOT_EXEC)
        return false;
    if (routine == ROUTINE_dot_f16 && form->generation == ISA_GFX90A)
        return false;
    return can_stage(form, 0) && can_stage(form, 1) && can_stage(form, 2);
}

static uint32_t mode_bits_for(const struct plan *plan, const struct form *form) {
    const uint32_t single = 3 << MODE_ROUND_32_SHIFT | (plan->flushing ? 0 : MODE_DENORM_32_IN | MODE_DENORM_32_OUT);
    const uint32_t other =
        3 << MODE_ROUND_16_64_SHIFT | MODE_DENORM_16_64_IN | MODE_DENORM_16_64_OUT | MODE_FP16_OVERFLOW;
    const unsigned types[] = {form->dst.type, form->src[0].type, form->src[1].type, form->src[2].type};
    uint32_t bits = form->row->routine == ROUTINE_to_f16_pair ? other : 0;
    for (unsigned i = 0; i < 4; i++)
        bits |= types[i] == ISA_F32 ? single : type_is_float(types[i]) ? other : 0;
    return form->row->routine == ROUTINE_fma_f32 ? bits | single : bits;
}

/* The second form must see the register that the first one writes as it was. */
static void protect_sources(struct plan *plan, const struct form *first, struct form *second) {
    struct place copy = temporary(plan, TEMPORARY_COPY);
    bool copied = false;
    for (unsigned i = 0; i < 3; i++) {
        struct place *source = &second->src[i];
        bool other_half = first->dst.select == ISA_WORD0 && source->select == ISA_WORD1;
        if (source->kind != PLACE_ROW || source->value != first->dst.value || other_half)
            continue;
        if (!copied)
            add_step(plan, ROUTINE_move, copy, *source);
        copied = true;
        source->value = copy.value;
    }
}

struct sequence {
    const struct prepared *first, *end;
};

/* Its operands are a step, whose inputs hold a struct sequence. */
static void run_sequence(struct wave *wave, const struct prepared *prepared) {
    const struct step *step = step_of(prepared);
    if (__builtin_expect((wave->mode ^ USUAL_MODE) & step->mode_bits, 0)) {
        run_instruction_portably(wave, prepared);
        return;
    }
    struct sequence sequence;
    __builtin_memcpy(&sequence, step->input, sizeof sequence);
    for (const struct prepared *next = sequence.first; next < sequence.end; next++)
        next->run(wave, next);
}

static void finish(struct plan *plan, struct prepared *prepared) {
    struct step *step = PREPARED_OPERANDS(struct step, prepared);
    *prepared = plan->steps[0];
    step->mode_bits = plan->mode_bits;
    if (plan->count == 1)
        return;
    struct prepared *steps = prepare_allocate(plan->context, plan->count * sizeof *steps);
    __builtin_memcpy(steps, plan->steps, plan->count * sizeof *steps);
    __builtin_memcpy(step->input, &(struct sequence){steps, steps + plan->count}, sizeof(struct sequence));
    prepared->run = run_sequence;
}

static bool start(struct plan *plan, struct prepare_context *context, const struct prepared *prepared) {
    plan->context = context;
    plan->site = prepared->site;
    plan->routines = context->simd == SIMD_AVX512 ? avx512_routines : avx2_routines;
    plan->count = plan->mode_bits = 0;
    plan->exec_slot = SLOT_EXEC;
    plan->flushing = ~context->mode & (MODE_DENORM_32_IN | MODE_DENORM_32_OUT);
    return context->simd != SIMD_PORTABLE && plan->routines[ROUTINE_move];
}

bool prepare_steps(struct prepare_context *context, const struct form *forms, unsigned count,
                   struct prepared *prepared) {
    const struct isa_inst *inst = prepared->site->instruction;
    struct form first = forms[0], second = forms[count - 1];
    struct plan plan;
    if (!start(&plan, context, prepared) || !has_steps(&first) || !has_steps(&second))
        return false;
    if (has_dpp(inst) && (count > 1 || type_bits(first.src[0].type) == 64 || !stage_dpp(&plan, inst, &first.src[0])))
        return false;
    plan.mode_bits = mode_bits_for(&plan, &first) | mode_bits_for(&plan, &second);
    if (count > 1)
        protect_sources(&plan, &first, &second);
    add_form(&plan, &first);
    if (count > 1)
        add_form(&plan, &second);
    finish(&plan, prepared);
    return true;
}

void speed_up_row_permute(struct prepare_context *context, const struct isa_inst *inst, struct prepared *prepared) {
    enum { SAME_ROWS = 0xe4, CROSSED_ROWS = 0xb1 };
    struct plan plan;
    if ((inst->op != OP_v_permlane16_b32 && inst->op != OP_v_permlanex16_b32) || !isa_is_vector(&inst->src[0]) ||
        isa_is_vector(&inst->src[1]) || isa_is_vector(&inst->src[2]) || !start(&plan, context, prepared))
        return;
    struct step *step =
        add_step(&plan, ROUTINE_permute_rows, temporary(&plan, 0), source_place(context, &inst->src[0]));
    set_input(step, INPUT_B, source_place(context, &inst->src[1]));
    set_input(step, INPUT_C, source_place(context, &inst->src[2]));
    step->input[INPUT_A_HIGH] = step->input[INPUT_B_HIGH] = step->input[INPUT_C_HIGH] = UINT32_MAX;
    step->immediate = (inst->op == OP_v_permlane16_b32 ? SAME_ROWS : CROSSED_ROWS) |
                      (inst->op_sel & 1 ? PERMUTE_FETCHES_INACTIVE : 0) | (inst->op_sel & 2 ? PERMUTE_READS_ZERO : 0);
    plan.exec_slot = SLOT_DPP_EXEC;
    add_step(&plan, ROUTINE_move, source_place(context, &inst->dst), temporary(&plan, 0));
    finish(&plan, prepared);
}
