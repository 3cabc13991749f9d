/* Global memory: one translation serves all the lanes that fall into a region. */
#include "sim/memory/coherence.h"
#include "sim/memory/port.h"
#include "sim/memory/transfer.h"

/* While the wave has an earlier write that is still hidden, the worse order is the atomic first. */
static bool may_come_late(const struct transfer *transfer) {
    const struct wave_memory *memory = transfer->wave->memory;
    bool overtakes = memory && (memory->oldest_store || memory->last_lds_store.active);
    return !transfer->destination && !transfer->access->cu_is_ordered && !overtakes;
}

static void run_atomics(const struct transfer *transfer, uint64_t active, uint64_t base, const uint32_t *offsets) {
    struct wave *wave = transfer->wave;
    struct atomic atomic = transfer->access->atomic;
    unsigned bytes = transfer->format->bytes;
    bool lost_a_race = false;
    FOR_EACH_LANE (lane, active) {
        uint64_t address = base + offsets[lane], old = 0;
        const struct memory_region *region =
            port_require(wave, transfer->site, address, true, transfer_verb(transfer), (int)lane);
        if (address & (bytes - 1))
            wave_memory_fault(wave, transfer->site, address, "atomic on misaligned address 0x%llx in lane %u",
                              (unsigned long long)address, (unsigned)lane);
        uint8_t *host = region->host + (address - region->base);
        if (may_come_late(transfer) && coherence_applies(wave, region)) {
            coherence_hold_atomic(transfer, lane, host);
            continue;
        }
        uint64_t second = transfer_operand(transfer, transfer->data2, lane);
        if (coherence_applies(wave, region))
            coherence_before_atomic(wave, (uintptr_t)host, transfer->access->cu_is_ordered);
        else if (wave->strict)
            coherence_before_uncached(wave, transfer->access->cu_is_ordered);
        if (!atomic_is_dropped(atomic, wave->dispatch->gpu, region->flags))
            old = atomic_update(atomic, wave->mode, host, bytes, transfer_operand(transfer, transfer->data, lane),
                                second);
        lost_a_race |= atomic.kind == ISA_ATOMIC_CMPSWAP && old != second && lane == (unsigned)__builtin_ctzll(active);
        transfer_return(transfer, lane, old);
    }
    if (lost_a_race)
        wave_yield(wave);
}

/* The lanes whose whole access lies in the region, which holds the first byte of at least one of them. */
static uint64_t lanes_in_region(const struct transfer *transfer, const struct memory_region *region, uint64_t base,
                                const uint32_t *offsets) {
    int64_t first = (int64_t)(region->base - base), last = first + (int64_t)(region->size - transfer->format->bytes);
    first = first < 0 ? 0 : first;
    last = last > UINT32_MAX ? UINT32_MAX : last;
    return last < first ? 0 : lanes_within(offsets, transfer->wave->lanes, (uint32_t)first, (uint32_t)(last - first));
}

void global_transfer(const struct transfer *transfer, uint64_t active, uint64_t base, const uint32_t *offsets) {
    struct wave *wave = transfer->wave;
    if (wave->memory)
        coherence_settle_atomic(wave);
    if (transfer->access->kind == ACCESS_ATOMIC) {
        run_atomics(transfer, active, base, offsets);
        return;
    }
    bool stores = transfer->access->kind == ACCESS_STORE;
    while (active) {
        int first = __builtin_ctzll(active);
        const struct memory_region *region =
            port_require(wave, transfer->site, base + offsets[first], stores, transfer_verb(transfer), first);
        uint64_t inside = active & lanes_in_region(transfer, region, base, offsets);
        uint64_t straddling = ~inside & UINT64_C(1) << first;
        uintptr_t host = (uintptr_t)region->host + (base - region->base);
        if (coherence_applies(wave, region)) {
            straddling |= coherence_transfer(transfer, inside, host, offsets);
        } else {
            if (stores && wave->strict)
                coherence_before_uncached(wave, transfer->access->cu_is_ordered);
            transfer_move(transfer, inside, host, offsets);
        }
        if (straddling)
            transfer_split(transfer, straddling, base, offsets, global_transfer);
        active &= ~(inside | straddling);
    }
}
