/* A wave's private memory. As on hardware, it holds dword 0 of every lane, then dword 1, and so on, which makes a
 * register spill one copy. No other wave can reach it, so no cache is modelled. */
#include "sim/memory/transfer.h"

#include <string.h>

static void check_range(const struct transfer *transfer, uint64_t active, const uint32_t *addresses) {
    struct wave *wave = transfer->wave;
    uint32_t size = wave->scratch_lane_bytes, bytes = transfer->format->bytes;
    uint64_t outside = active & ~(size < bytes ? 0 : lanes_within(addresses, wave->lanes, 0, size - bytes));
    if (!outside && transfer->access->kind != ACCESS_ATOMIC)
        return;
    unsigned lane = __builtin_ctzll(outside ? outside : active);
    if (!outside)
        wave_memory_fault(wave, transfer->site, SCRATCH_APERTURE_BASE + addresses[lane],
                          "atomic on private memory, which has none, in lane %u", lane);
    wave_memory_fault(wave, transfer->site, SCRATCH_APERTURE_BASE + addresses[lane],
                      "%s private address 0x%x in lane %u, beyond the %u bytes of a work-item's scratch",
                      transfer_verb(transfer), addresses[lane], lane, size);
}

void private_transfer(const struct transfer *transfer, uint64_t active, uint64_t base, const uint32_t *offsets) {
    if (!active)
        return;
    struct wave *wave = transfer->wave;
    unsigned lanes = wave->lanes, bytes = transfer->format->bytes;
    uint32_t addresses[MAX_LANES];
    lanes_add(addresses, offsets, lanes, (uint32_t)base);
    check_range(transfer, active, addresses);

    if (active == wave->lane_mask && (addresses[0] | bytes) % 4 == 0 &&
        lanes_like_first(addresses, lanes, active) == active) {
        uint8_t *rows = wave->scratch + (size_t)addresses[0] * lanes;
        if (transfer->access->kind == ACCESS_LOAD)
            memcpy(transfer->destination, rows, (size_t)bytes * lanes);
        else
            memcpy(rows, transfer->data, (size_t)bytes * lanes);
        return;
    }

    uint32_t swizzled[MAX_LANES] = {0};
    uint64_t straddling = 0;
    FOR_EACH_LANE (lane, active) {
        swizzled[lane] = (addresses[lane] & ~3U) * lanes + 4 * lane + addresses[lane] % 4;
        straddling |= (uint64_t)(addresses[lane] % 4 + bytes > 4) << lane;
    }
    transfer_move(transfer, active & ~straddling, (uintptr_t)wave->scratch, swizzled);
    if (straddling)
        transfer_split(transfer, straddling, 0, addresses, private_transfer);
}
