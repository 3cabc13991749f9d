/* Runs forms one lane at a time, with every modifier and under any MODE. This is the definition of the vector ALU:
 * the routines must give its bits, and hand over to it what they do not cover. */
#include "sim/memory/lanes.h"
#include "sim/vector/dpp.h"
#include "sim/vector/form.h"
#include "sim/vector/prepare.h"

#include <fenv.h>
#include <math.h>

struct result {
    union number value[MAX_LANES];
    uint64_t active, flags;
};

static void fetch(struct wave *wave, const struct place *place, union number *values) {
    unsigned lanes = wave->lanes;
    bool wide = type_bits(place->type) == 64;
    if (place->kind == PLACE_ROW) {
        const uint32_t *row = wave_at(wave, place->value);
        for (unsigned lane = 0; lane < lanes; lane++)
            values[lane].u = row[lane] | (wide ? (uint64_t)row[lanes + lane] << 32 : 0);
        return;
    }
    uint64_t value = wide ? place->value : (uint32_t)place->value;
    if (place->kind == PLACE_SCALAR)
        value = *wave_at(wave, value) | (wide ? (uint64_t)wave_at(wave, value)[1] << 32 : 0);
    for (unsigned lane = 0; lane < lanes; lane++)
        values[lane].u = value;
}

/* Returns the lanes that go on to write. */
static uint64_t apply_dpp(const struct wave *wave, const struct isa_inst *inst, union number *values) {
    union number before[MAX_LANES];
    __builtin_memcpy(before, values, sizeof before[0] * wave->lanes);
    uint64_t exec = wave_exec(wave), active = exec & dpp_enabled_lanes(inst);
    FOR_EACH_LANE (lane, active) {
        int source = dpp_source_lane(inst, lane);
        bool present = source >= 0 && (inst->dpp.fetch_inactive || exec >> source & 1);
        values[lane].u = present ? before[source].u : 0;
        if (!present && !dpp_reads_zero(inst))
            active &= ~(UINT64_C(1) << lane);
    }
    return active;
}

/* A dot product's source, with its halves picked and negated. */
static uint64_t arrange_pair(const struct form *form, unsigned source, uint64_t bits) {
    bits &= form->src[source].abs ? 0x7fff7fff : UINT32_MAX;
    uint32_t low = (uint16_t)(bits >> 16 * (form->op_sel >> source & 1));
    uint32_t high = (uint16_t)(bits >> 16 * (form->op_sel_hi >> source & 1));
    return (low ^ (uint32_t)form->src[source].neg << 15) | (high ^ (uint32_t)form->src[source].neg_hi << 15) << 16;
}

static void select_and_modify(const struct form *form, unsigned source, uint64_t active, union number *values) {
    const struct place place = form->src[source];
    unsigned bits = type_bits(place.type), shift = select_shift(place.select), width = select_bits(place.select);
    uint64_t sign = UINT64_C(1) << (bits - 1), keep = place.abs ? sign - 1 : 2 * sign - 1;
    uint64_t flip = place.neg && !(form->row->flags & ROW_NEG_IS_SIGNED) ? sign : 0;
    uint64_t extension = type_is_signed(place.type) ? sign : 0, field_sign = (uint64_t)place.sext << (width - 1);
    if (width < 32)
        FOR_EACH_LANE (lane, active)
            values[lane].u = ((values[lane].u >> shift & ((1U << width) - 1)) ^ field_sign) - field_sign;
    if (type_is_pair(place.type))
        FOR_EACH_LANE (lane, active)
            values[lane].u = arrange_pair(form, source, values[lane].u);
    else if (width < 32 || bits < 32 || place.abs || flip || extension)
        FOR_EACH_LANE (lane, active)
            values[lane].u = ((values[lane].u & keep) ^ flip ^ extension) - extension;
}

static bool flushes(const struct form *form, unsigned type, uint32_t mode, bool output) {
    uint32_t kept = (type == ISA_F32 ? MODE_DENORM_32_IN : MODE_DENORM_16_64_IN) << output;
    return form->row->flags & ROW_ALWAYS_FLUSHES || (type != ISA_BF16 && !(mode & kept));
}

static void widen(const struct form *form, unsigned type, uint32_t mode, uint64_t active, union number *values) {
    const struct float_format *format = type_format(type);
    bool flush = flushes(form, type, mode, false) && !(form->row->flags & ROW_KEEPS_DENORMALS);
    double threshold = flush ? smallest_normal(type) : 0;
    FOR_EACH_LANE (lane, active) {
        if (format)
            values[lane].f = float_decode(format, values[lane].u);
        if (fabs(values[lane].f) < threshold)
            values[lane].u &= DOUBLE_SIGN;
    }
}

/* Before gfx12, the hardware ignores an output modifier in IEEE mode and while it keeps denormal results. */
static double output_scale(struct wave *wave, const struct site *site, const struct form *form) {
    bool flush = flushes(form, form->dst.type, wave->mode, true);
    if (form->omod && !flush && form->generation >= ISA_GFX12)
        wave_fault(wave, site, FAULT_INSTRUCTION, "an output modifier with denormals on is not simulated");
    if (!form->omod || !flush || wave->mode & MODE_IEEE)
        return 1;
    return form->omod == 3 ? 0.5 : 2.0 * form->omod;
}

static double clamped(const struct form *form, uint32_t mode, double value) {
    if (isnan(value) && !(mode & MODE_DX10_CLAMP) && form->generation < ISA_GFX12)
        return value;
    return value > 1 ? 1 : value > 0 ? value : 0;
}

static void narrow(const struct form *form, uint32_t mode, double scale, struct result *result) {
    const struct float_format *format = type_format(form->dst.type);
    struct narrowing how = {form_rounding(form, mode), form->dst.type == ISA_F16 && mode & MODE_FP16_OVERFLOW, 0};
    uint64_t sign = UINT64_C(1) << (type_bits(form->dst.type) - 1);
    uint64_t normal = UINT64_C(1) << (format ? format->mantissa_bits : 52);
    bool flush = flushes(form, form->dst.type, mode, true);
    FOR_EACH_LANE (lane, result->active) {
        double value = result->value[lane].f;
        if (scale != 1 && !isnan(value))
            value = value == 0 ? 0 : value * scale;
        if (form->clamp)
            value = clamped(form, mode, value);
        uint64_t bits = format ? float_encode(format, value, how) : double_bits(value);
        result->value[lane].u = flush && (bits & ~sign) < normal ? bits & sign : bits;
    }
}

static void saturate(unsigned type, struct result *result) {
    int64_t high = (INT64_C(1) << (type_bits(type) - type_is_signed(type))) - 1;
    FOR_EACH_LANE (lane, result->active)
        result->value[lane].i = limit(result->value[lane].i, type_is_signed(type) ? -high - 1 : 0, high);
}

static void call_function(struct wave *wave, const struct form *form, union number sources[3][MAX_LANES],
                          struct result *result) {
    static const int host_rounding[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    enum rounding rounding = type_is_float(form->dst.type) ? form_rounding(form, wave->mode) : ROUND_NEAREST;
    const uint32_t *old = form->dst.kind == PLACE_ROW ? wave_at(wave, form->dst.value) : NULL;
    uint64_t condition = wave_mask(wave, form->condition_slot), flags = 0;
    struct lane state = {.mode = wave->mode, .form = form};
    if (rounding != ROUND_NEAREST)
        fesetround(host_rounding[rounding]);
    FOR_EACH_LANE (lane, result->active) {
        state.a = sources[0][lane];
        state.b = sources[1][lane];
        state.c = sources[2][lane];
        state.old = old ? old[lane] : 0;
        state.index = lane;
        state.flag = condition >> lane & 1;
        result->value[lane] = form->row->function(&state);
        flags |= (uint64_t)state.flag << lane;
    }
    if (rounding != ROUND_NEAREST)
        fesetround(FE_TONEAREST);
    result->flags = flags;
}

static void compute(struct wave *wave, const struct site *site, const struct form *form, struct result *result) {
    union number sources[3][MAX_LANES];
    result->active = form->dst.kind == PLACE_SCALAR ? 1 : wave_exec(wave);
    for (unsigned i = 0; i < 3; i++) {
        fetch(wave, &form->src[i], sources[i]);
        if (form->src[i].kind == PLACE_NONE)
            continue;
        if (i == 0 && has_dpp(site->instruction))
            result->active = apply_dpp(wave, site->instruction, sources[0]);
        select_and_modify(form, i, result->active, sources[i]);
        if (type_is_float(form->src[i].type))
            widen(form, form->src[i].type, wave->mode, result->active, sources[i]);
    }
    call_function(wave, form, sources, result);
    if (type_is_float(form->dst.type))
        narrow(form, wave->mode, output_scale(wave, site, form), result);
    else if (form->clamp && form->row->flags & ROW_SATURATES)
        saturate(form->dst.type, result);
}

static void store(struct wave *wave, const struct form *form, const struct result *result) {
    uint32_t *row = wave_at(wave, form->dst.value);
    unsigned bits = type_bits(form->dst.type), shift = select_shift(form->dst.select);
    unsigned width = select_bits(form->dst.select);
    uint32_t field = UINT32_MAX >> (32 - width), keep = form->dst_unused == ISA_UNUSED_PRESERVE ? ~(field << shift) : 0;
    if (bits == 32 && width == 32) {
        FOR_EACH_LANE (lane, result->active)
            row[lane] = result->value[lane].u;
        return;
    }
    FOR_EACH_LANE (lane, result->active) {
        uint64_t value = result->value[lane].u;
        uint32_t low = (bits == 16 ? (uint16_t)value : value) & field;
        if (form->dst_unused == ISA_UNUSED_SEXT)
            low = sign_extend(low, width);
        row[lane] = (row[lane] & keep) | low << shift;
        if (bits == 64)
            row[wave->lanes + lane] = value >> 32;
    }
}

void run_forms(struct wave *wave, const struct site *site, const struct form *forms, unsigned count) {
    struct result results[MAX_FORMS];
    for (unsigned i = 0; i < count; i++)
        compute(wave, site, &forms[i], &results[i]);
    for (unsigned i = 0; i < count; i++) {
        if (forms[i].dst.kind != PLACE_NONE)
            store(wave, &forms[i], &results[i]);
        wave_set_mask(wave, forms[i].mask_slot, results[i].flags);
        wave_set_mask(wave, forms[i].exec_copy_slot, results[i].flags);
    }
}
