/* The global wave sync unit's barriers, which cooperative kernels use for a grid-wide sync on older chips. */
#include "sim/engine/control.h"

enum { GWS_RESOURCES = 64 };

/* The low half counts the arrivals still awaited, less one; the high half counts completed barriers. */
static _Atomic uint64_t resources[MAX_GPUS][GWS_RESOURCES];

struct gws_operands {
    uint32_t value, resource;
};

static _Atomic uint64_t *resource_of(struct wave *wave, const struct prepared *prepared, uint32_t *value) {
    const struct gws_operands *operands = PREPARED_OPERANDS(struct gws_operands, prepared);
    uint64_t exec = wave_exec(wave);
    *value = wave_at(wave, operands->value)[exec ? __builtin_ctzll(exec) : 0];
    return &resources[wave->dispatch->gpu->index][((wave->sgpr[SLOT_M0] >> 16) + operands->resource) % GWS_RESOURCES];
}

static void run_init(struct wave *wave, const struct prepared *prepared) {
    uint32_t value;
    _Atomic uint64_t *resource = resource_of(wave, prepared, &value);
    *resource = (*resource & ~(uint64_t)UINT32_MAX) | value;
}

static void run_barrier(struct wave *wave, const struct prepared *prepared) {
    uint32_t value;
    _Atomic uint64_t *resource = resource_of(wave, prepared, &value);
    uint64_t old = *resource;
    while (!atomic_compare_exchange_weak(resource, &old, (uint32_t)old ? old - 1 : old + (UINT64_C(1) << 32) + value))
        continue;
    wave->control->state = WAVE_AT_GWS;
    wave->control->gws_round = resource;
    wave->control->gws_entered = old >> 32;
}

void gws_poll(struct wave *wave) {
    if (*wave->control->gws_round >> 32 != wave->control->gws_entered)
        wave->control->state = WAVE_RUNNING;
}

bool gws_prepare(struct prepare_context *context, const struct isa_inst *instruction, struct prepared *prepared) {
    const struct isa_operand *value = isa_is_vector(&instruction->data) ? &instruction->data : &instruction->addr;
    *PREPARED_OPERANDS(struct gws_operands, prepared) =
        (struct gws_operands){source_offset(context, value), (uint32_t)instruction->offset};
    prepared->run = instruction->op == OP_ds_gws_init ? run_init : run_barrier;
    return instruction->op == OP_ds_gws_init || instruction->op == OP_ds_gws_barrier;
}
