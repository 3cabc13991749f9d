/* What the scalar unit's files share: prepared operands, and each file's part of scalar_prepare(). */
#pragma once

#include "sim/wave.h"

/* A source is its slot ORed with its constant: one of the two is zero, so reading it needs no branch. */
struct scalar_operands {
    uint64_t constant[3];
    uint64_t extra; /* the handler's own: a branch target, a relation, an immediate */
    uint8_t slot[3];
    uint8_t destination;
};

static inline const struct scalar_operands *scalar_operands(const struct prepared *prepared) {
    return PREPARED_OPERANDS(const struct scalar_operands, prepared);
}

static inline uint32_t scalar_source32(const struct wave *wave, const struct prepared *prepared, unsigned source) {
    return wave->sgpr[scalar_operands(prepared)->slot[source]] | (uint32_t)scalar_operands(prepared)->constant[source];
}

static inline uint64_t scalar_source64(const struct wave *wave, const struct prepared *prepared, unsigned source) {
    return wave_sgpr64(wave, scalar_operands(prepared)->slot[source]) | scalar_operands(prepared)->constant[source];
}

static inline void scalar_set32(struct wave *wave, unsigned slot, uint32_t value) { wave->sgpr[slot] = value; }
static inline void scalar_set64(struct wave *wave, unsigned slot, uint64_t value) {
    wave_set_sgpr64(wave, slot, value);
}

static inline void scalar_result32(struct wave *wave, const struct prepared *prepared, uint32_t value) {
    scalar_set32(wave, scalar_operands(prepared)->destination, value);
}

static inline void scalar_result64(struct wave *wave, const struct prepared *prepared, uint64_t value) {
    scalar_set64(wave, scalar_operands(prepared)->destination, value);
}

#define SCALAR_HANDLER(name)                                                                                           \
    static void name(struct wave *wave, __attribute__((unused)) const struct prepared *prepared)

/* Each returns its handler for the instruction, or NULL. `extra` starts as the instruction's immediate. */
instruction_handler *scalar_integer_handler(const struct isa_inst *instruction, uint64_t *extra);
instruction_handler *scalar_float_handler(const struct isa_inst *instruction);
instruction_handler *scalar_flow_handler(const struct site *site, uint64_t *extra);
instruction_handler *scalar_state_handler(const struct isa_inst *instruction);
