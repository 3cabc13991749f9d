/* How each class of memory instruction picks its handler. Each returns NULL or false for what it does not simulate. */
#pragma once

#include "sim/memory/transfer.h"

/* For loads, stores and atomics, whose struct access is filled in already. */
instruction_handler *ds_handler(const struct isa_inst *instruction);
instruction_handler *flat_handler(const struct isa_inst *instruction);
instruction_handler *buffer_handler(const struct isa_inst *instruction);

/* For the DS ops that move data between lanes and use no storage. They read a struct access too. */
instruction_handler *permute_handler(const struct isa_inst *instruction);

bool smem_prepare(struct prepare_context *context, const struct isa_inst *instruction, struct prepared *prepared);
bool cache_control_prepare(const struct isa_inst *instruction, struct prepared *prepared);

enum bypass bypass_of(const struct isa_inst *instruction);

/* Works out an instruction's addresses and runs the transfer. */
typedef void addressing(const struct transfer *transfer, uint64_t active);

/* Runs a load into spare registers, and then passes its data on to LDS, or across the lanes. */
void load_to_lds(const struct transfer *transfer, uint64_t active, addressing *load);
void load_transposed(const struct transfer *transfer, uint64_t active, addressing *load);

static inline void run_addressing(struct wave *wave, const struct prepared *prepared, addressing *address) {
    struct transfer transfer = transfer_of(wave, prepared);
    if (transfer.access->to_lds)
        load_to_lds(&transfer, wave_exec(wave), address);
    else if (transfer.access->transposes)
        load_transposed(&transfer, wave_exec(wave), address);
    else
        address(&transfer, wave_exec(wave));
}

static inline void count_lds(struct wave *wave, uint64_t active, unsigned bytes) {
    wave->counts->lds_instructions++;
    wave->counts->lds_bytes += (uint64_t)bytes * lanes_count(wave, active);
}

/* Scratch counts as global memory, where hardware keeps it. */
static inline void count_global(struct wave *wave, uint64_t active, unsigned bytes) {
    wave->counts->global_instructions++;
    wave->counts->global_bytes += (uint64_t)bytes * lanes_count(wave, active);
}
