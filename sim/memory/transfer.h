/* The data side of a vector memory instruction. Handlers work out addresses and hand them to one of three spaces. */
#pragma once

#include "sim/memory/atomic.h"
#include "sim/memory/lanes.h"

enum access_kind { ACCESS_LOAD, ACCESS_STORE, ACCESS_ATOMIC };

/* How many cache levels an access goes past. */
enum bypass { BYPASS_NONE, BYPASS_INNER, BYPASS_ALL };

/* The prepared operands of every DS, flat, global, scratch and buffer access. */
struct access {
    const struct lane_format *format;
    uint32_t address, data, data2, destination; /* for wave_at(); 0 when absent */
    int32_t offset;
    int32_t offset2;       /* a DS op's second address, or a buffer's constant scalar offset */
    uint8_t base, soffset; /* scalar slots; SLOT_ZERO when absent */
    uint8_t kind;          /* enum access_kind */
    uint8_t bypass;        /* enum bypass */
    struct atomic atomic;
    bool to_lds : 1;
    bool transposes : 1;
    bool offen : 1, idxen : 1;
    bool cu_is_ordered : 1; /* a workgroup's waves share one cache, and rely on it to keep their accesses in order */
};

struct transfer {
    struct wave *wave;
    const struct site *site;
    const struct access *access;
    const struct lane_format *format;
    uint32_t *destination; /* NULL for a store, and for an atomic that returns nothing */
    const uint32_t *data, *data2;
};

/* Lane l's address is `base + offsets[l]`, modulo 2^32 but in global memory. `offsets` is no register of the wave. */
typedef void space_transfer(const struct transfer *transfer, uint64_t active, uint64_t base, const uint32_t *offsets);

space_transfer global_transfer;
space_transfer lds_transfer, private_transfer; /* for these, `offsets` may be a register */

static inline uint32_t *optional_register(struct wave *wave, uint32_t offset) {
    return offset ? wave_at(wave, offset) : NULL;
}

static inline struct transfer transfer_of(struct wave *wave, const struct prepared *prepared) {
    const struct access *access = PREPARED_OPERANDS(const struct access, prepared);
    return (struct transfer){
        .wave = wave,
        .site = prepared->site,
        .access = access,
        .format = access->format,
        .destination = optional_register(wave, access->destination),
        .data = optional_register(wave, access->data),
        .data2 = optional_register(wave, access->data2),
    };
}

/* Loads or stores these lanes at host addresses. */
static inline void transfer_move(const struct transfer *transfer, uint64_t active, uintptr_t base,
                                 const uint32_t *offsets) {
    if (transfer->access->kind == ACCESS_LOAD)
        transfer->format->load(transfer->destination, transfer->wave->lanes, active, base, offsets);
    else
        transfer->format->store(transfer->data, transfer->wave->lanes, active, base, offsets);
}

/* For lanes that are out of range: they read zero and write nothing. */
void transfer_skip(const struct transfer *transfer, uint64_t lanes);

/* The part of a load or store that concerns one of its registers. */
struct transfer transfer_dword(const struct transfer *transfer, unsigned dword);

/* For loads and stores that straddle a boundary: repeats them by dwords, or by bytes if they are no wider than one. */
void transfer_split(const struct transfer *transfer, uint64_t active, uint64_t base, const uint32_t *offsets,
                    space_transfer *space);

/* One lane's operand or result of an atomic. */
uint64_t transfer_operand(const struct transfer *transfer, const uint32_t *registers, unsigned lane);
void transfer_return(const struct transfer *transfer, unsigned lane, uint64_t value);

const char *transfer_verb(const struct transfer *transfer); /* "load from" and so on, for faults */
