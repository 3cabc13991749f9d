/* A step is one run of a routine. A plain instruction is one step; selects, modifiers and DPP add steps before and
 * after it, which pass values through the wave's temporary rows. */
#pragma once

#include "sim/vector/form.h"

/* The sources' low dwords, then their high ones. */
enum step_input { INPUT_A, INPUT_B, INPUT_C, INPUT_A_HIGH, INPUT_B_HIGH, INPUT_C_HIGH, STEP_INPUTS };

/* Rounding to nearest, with denormals kept. */
#define USUAL_MODE (MODE_DENORM_32_IN | MODE_DENORM_32_OUT | MODE_DENORM_16_64_IN | MODE_DENORM_16_64_OUT)

/* Where ROUTINE_permute_rows leaves the lanes that go on to write. */
enum { SLOT_DPP_EXEC = SLOT_SINK + 8 };

struct step {
    uint32_t dst;                /* a byte offset for wave_at(); a 64-bit result's high dword is the next row */
    uint32_t input[STEP_INPUTS]; /* offsets, or the values of constants */
    uint32_t mode_bits;          /* unless these bits of MODE are as usual, the instruction runs portably */
    uint32_t immediate;          /* the routine's own */
    uint16_t first_agpr;
    uint8_t rows, constants; /* a bit for each input; the rest are SGPRs */
    uint8_t exec_slot, condition_slot, mask_slot, exec_copy_slot;
    bool all_lanes; /* a temporary is written whole */
};

/* ROUTINE_permute_rows: B and C hold four bits for each lane of a row, which pick its source lane. A_HIGH and B_HIGH
 * are the lanes that have a source. The low byte of `immediate` has two bits for each row, which pick its source row,
 * and C_HIGH one bit for each four lanes that may write. */
enum { PERMUTE_FETCHES_INACTIVE = 1 << 8, PERMUTE_READS_ZERO = 1 << 9 };

/* ROUTINE_widen: the low bits of `immediate` are the half's position. */
enum { WIDEN_KEEPS_SIGNALS = 1 << 8 };

/* ROUTINE_dot_bytes's `immediate`. */
enum { DOT_SIGNED_A = 1, DOT_SIGNED_B = 2, DOT_CLAMPS_SIGNED = 4, DOT_CLAMPS_UNSIGNED = 8 };

static inline const struct step *step_of(const struct prepared *prepared) {
    return PREPARED_OPERANDS(const struct step, prepared);
}

/* Runs the whole instruction that the step belongs to. No step may have written a register yet. */
void run_instruction_portably(struct wave *wave, const struct prepared *prepared);
