/* A barrier waits for no memory operation, and LDS serves different waves from different queues. So a store that its
 * wave has not waited for can land after another wave's access from beyond the barrier.
 *
 * Pipelined kernels carry stores over barriers on purpose. It is a fault only where the two accesses meet, on a byte
 * that the store changes. */
#include "sim/memory/late_store.h"

#include "sim/memory/port.h"

void late_store_note_barrier(struct wave *wave) {
    struct workgroup *group = wave->workgroup;
    struct lds_write *store = &wave_memory(wave)->last_lds_store;
    uint32_t bit = UINT32_C(1) << wave->index;
    if (!store->active || group->late_storers & bit)
        return;
    group->late_storers |= bit;
    store->barrier = group->barriers + 1;
    store->lowest = UINT32_MAX;
    store->highest = 0;
    FOR_EACH_LANE (lane, store->active) {
        uint32_t address = store->addresses[lane];
        store->lowest = address < store->lowest ? address : store->lowest;
        store->highest = address > store->highest ? address : store->highest;
    }
}

/* Whether one lane of the store changes a byte in [start, start + bytes). */
static bool changes(const struct wave *storer, const struct lds_write *store, unsigned lane, uint32_t start,
                    unsigned bytes) {
    uint8_t stored[4 * MAX_ACCESS_DWORDS];
    store->format->store(store->data, storer->lanes, UINT64_C(1) << lane, (uintptr_t)stored, zero_per_lane);
    for (uint32_t byte = 0, address = store->addresses[lane]; byte < store->format->bytes; byte++, address++)
        if (address - start < bytes && storer->lds[address] != stored[byte])
            return true;
    return false;
}

static void check_against(const struct transfer *transfer, struct wave *storer, unsigned lane, uint32_t address) {
    const struct lds_write *store = &wave_memory(storer)->last_lds_store;
    unsigned bytes = transfer->format->bytes, reach = store->format->bytes - 1;
    uint64_t meeting =
        store->active & lanes_within(store->addresses, storer->lanes, address - reach, reach + bytes - 1);
    FOR_EACH_LANE (other, meeting) {
        if (!changes(storer, store, other, address, bytes))
            continue;
        char text[ISA_TEXT_BYTES];
        long long distance = (long long)(transfer->site->pc - store->site->pc);
        wave_fault(transfer->wave, transfer->site, FAULT_STRICT,
                   "missing wait: wave %u went to a barrier without waiting for `%s`, %lld bytes %s, which may land "
                   "after this %s LDS address 0x%x in lane %u",
                   storer->index, isa_print(store->site->instruction, text), distance < 0 ? -distance : distance,
                   distance < 0 ? "later" : "earlier", transfer_verb(transfer), address, lane);
    }
}

void late_store_check(const struct transfer *transfer, uint64_t active, uint32_t base, const uint32_t *offsets) {
    const struct workgroup *group = transfer->wave->workgroup;
    FOR_EACH_LANE (index, group->late_storers) {
        struct wave *storer = group->waves[index];
        const struct lds_write *store = &wave_memory(storer)->last_lds_store;
        if (store->barrier > group->barriers)
            continue;
        /* A pipelined kernel is at work on another tile, so most accesses end here. */
        uint32_t first = store->lowest - (transfer->format->bytes - 1),
                 last = store->highest + store->format->bytes - 1;
        FOR_EACH_LANE (lane, active & lanes_within(offsets, storer->lanes, first - base, last - first)) {
            check_against(transfer, storer, lane, base + offsets[lane]);
        }
    }
}
