/* The slow paths that LDS, private and global memory share. */
#include "sim/memory/transfer.h"

void transfer_skip(const struct transfer *transfer, uint64_t lanes) {
    if (lanes && transfer->destination)
        transfer->format->load(transfer->destination, transfer->wave->lanes, lanes, (uintptr_t)zero_per_lane,
                               zero_per_lane);
}

struct transfer transfer_dword(const struct transfer *transfer, unsigned dword) {
    struct transfer part = *transfer;
    size_t skipped = (size_t)dword * transfer->wave->lanes;
    part.format = &dword_format;
    part.destination = transfer->destination ? transfer->destination + skipped : NULL;
    part.data = transfer->data ? transfer->data + skipped : NULL;
    return part;
}

static void transfer_bytes(const struct transfer *transfer, uint64_t active, uint64_t base, const uint32_t *offsets,
                           space_transfer *space) {
    bool loads = transfer->access->kind == ACCESS_LOAD;
    uint8_t staged[MAX_LANES][4] = {0};
    uint32_t one_byte[MAX_LANES] = {0};
    struct transfer part = *transfer;
    part.format = &byte_format;
    part.destination = loads ? one_byte : NULL;
    part.data = one_byte;
    if (!loads)
        transfer_move(transfer, active, (uintptr_t)staged, four_per_lane);
    for (unsigned byte = 0; byte < transfer->format->bytes; byte++) {
        FOR_EACH_LANE (lane, active) {
            one_byte[lane] = staged[lane][byte];
        }
        space(&part, active, base + byte, offsets);
        FOR_EACH_LANE (lane, active) {
            staged[lane][byte] = (uint8_t)one_byte[lane];
        }
    }
    if (loads)
        transfer_move(transfer, active, (uintptr_t)staged, four_per_lane);
}

void transfer_split(const struct transfer *transfer, uint64_t active, uint64_t base, const uint32_t *offsets,
                    space_transfer *space) {
    if (transfer->format->bytes <= 4) {
        transfer_bytes(transfer, active, base, offsets, space);
        return;
    }
    for (unsigned dword = 0; dword < transfer->format->bytes / 4; dword++) {
        struct transfer part = transfer_dword(transfer, dword);
        space(&part, active, base + 4 * dword, offsets);
    }
}

uint64_t transfer_operand(const struct transfer *transfer, const uint32_t *registers, unsigned lane) {
    if (!registers)
        return 0;
    uint64_t high = transfer->format->bytes == 8 ? registers[transfer->wave->lanes + lane] : 0;
    return high << 32 | registers[lane];
}

void transfer_return(const struct transfer *transfer, unsigned lane, uint64_t value) {
    if (!transfer->destination)
        return;
    transfer->destination[lane] = (uint32_t)value;
    if (transfer->format->bytes == 8)
        transfer->destination[transfer->wave->lanes + lane] = (uint32_t)(value >> 32);
}

const char *transfer_verb(const struct transfer *transfer) {
    static const char *const verbs[] = {"load from", "store to", "atomic on"};
    return verbs[transfer->access->kind];
}
