/* A workgroup's LDS. An access with any byte past its end reads zero, or writes nothing; but gfx12 loads the
 * dwords and stores the bytes that are in range.
 *
 * LDS keeps one wave's operations in order, but not those of different waves. So in strict mode a wave's latest store
 * stays hidden until the wave waits for it, uses LDS again or starts another time slice. */
#include "sim/memory/lds.h"

#include "sim/memory/late_store.h"
#include "sim/memory/port.h"
#include "sim/memory/transfer.h"

#include <string.h>

static void perform(struct wave *wave, struct lds_write *write) {
    write->format->store(write->data, wave->lanes, write->active, (uintptr_t)wave->lds, write->addresses);
    write->active = 0;
}

void lds_settle(struct wave *wave) {
    struct lds_write *write = &((struct wave_memory *)wave->memory)->last_lds_store;
    if (!write->active)
        return;
    perform(wave, write);
    wave->workgroup->late_storers &= ~(UINT32_C(1) << wave->index);
}

static void perform_direct_loads(struct wave *wave, uint64_t last_ticket) {
    struct wave_memory *memory = wave->memory;
    while (memory->direct_count && memory->direct[memory->direct_first].ticket <= last_ticket) {
        lds_settle(wave);
        perform(wave, &memory->direct[memory->direct_first]);
        memory->direct_first = (memory->direct_first + 1) % MAX_DIRECT_LOADS;
        memory->direct_count--;
    }
}

void lds_waited(struct wave *wave) {
    const struct wave_memory *memory = wave->memory;
    /* A load from memory takes far longer than an LDS store. That saves LLVM's code where it leaves out the wait before
     * a barrier at the head of a loop. */
    if (memory->last_lds_store.ticket <= wave->counters.retired[COUNTER_LDS] ||
        memory->last_lds_store.earlier_loads < wave->counters.retired[COUNTER_LOAD])
        lds_settle(wave);
    perform_direct_loads(wave, wave->counters.retired[COUNTER_LOAD]);
}

void lds_drain(struct wave *wave) {
    lds_settle(wave);
    perform_direct_loads(wave, UINT64_MAX);
}

static void record(struct lds_write *write, const struct wave *wave, const struct lane_format *format, uint64_t active,
                   const uint32_t *data, enum wait_counter counter) {
    write->format = format;
    write->active = active;
    write->ticket = wave->counters.issued[counter];
    write->earlier_loads = wave->counters.issued[COUNTER_LOAD];
    memcpy(write->data, data, sizeof *data * wave->lanes * ((format->bytes + 3) / 4));
}

static uint64_t lanes_in_range(const struct wave *wave, const uint32_t *addresses, unsigned bytes) {
    return wave->lds_bytes < bytes ? 0 : lanes_within(addresses, wave->lanes, 0, wave->lds_bytes - bytes);
}

uint64_t lds_lanes_past_end(const struct wave *wave, uint32_t base, const uint32_t *offsets, unsigned bytes) {
    uint32_t first = wave->lds_bytes < bytes ? 0 : wave->lds_bytes - bytes + 1;
    return lanes_within(offsets, wave->lanes, first - base, INT32_MAX - first);
}

/* An access counts in the bin of its first byte. Neighbouring lanes often share one, and then one atomic. */
static void count_in_bins(const struct wave *wave, uint64_t active, uint32_t base, const uint32_t *offsets,
                          unsigned bytes) {
    _Atomic uint64_t *bins = wave->dispatch->lds_bins;
    uint32_t bin = 0, sum = 0;
    FOR_EACH_LANE (lane, active & lanes_within(offsets, wave->lanes, -base, wave->dispatch->group_segment_size - 1)) {
        uint32_t own = (base + offsets[lane]) / LDS_BIN_BYTES;
        if (own != bin && sum) {
            atomic_fetch_add_explicit(&bins[bin], sum, memory_order_relaxed);
            sum = 0;
        }
        bin = own;
        sum += bytes;
    }
    atomic_fetch_add_explicit(&bins[bin], sum, memory_order_relaxed);
}

static inline void count_by_address(struct wave *wave, uint64_t active, uint32_t base, const uint32_t *offsets,
                                    unsigned bytes) {
    enum { SMALLEST_CHIP = 64 << 10 };
    if (wave->lds_bytes <= SMALLEST_CHIP)
        return;
    if (wave->dispatch->lds_bins)
        count_in_bins(wave, active, base, offsets, bytes);
    uint32_t chip = wave->target->lds_bytes;
    active &=
        wave->lds_bytes > chip ? lanes_within(offsets, wave->lanes, chip - base, wave->lds_bytes - chip - bytes) : 0;
    wave->counts->lds_bytes_beyond_chip += (uint64_t)bytes * lanes_count(wave, active);
}

void lds_deliver(struct wave *wave, uint64_t active, uint32_t base, unsigned stride, const uint32_t *data,
                 unsigned dwords) {
    struct lds_write now, *write = &now;
    if (wave->strict) {
        struct wave_memory *memory = wave_memory(wave);
        memory->lds_load.active = 0;
        if (!memory->direct)
            memory->direct = memory_allocate(sizeof *memory->direct * MAX_DIRECT_LOADS);
        if (memory->direct_count == MAX_DIRECT_LOADS)
            perform_direct_loads(wave, memory->direct[memory->direct_first].ticket);
        write = &memory->direct[(memory->direct_first + memory->direct_count++) % MAX_DIRECT_LOADS];
    }
    for (unsigned lane = 0; lane < MAX_LANES; lane++)
        write->addresses[lane] = base + lane * stride;
    active &= lanes_in_range(wave, write->addresses, 4 * dwords);
    count_by_address(wave, active, 0, write->addresses, 4 * dwords);
    record(write, wave, lane_format_for(4 * dwords, 0, false), active, data, COUNTER_LOAD);
    if (!wave->strict)
        perform(wave, write);
}

static void run_atomics(const struct transfer *transfer, uint64_t active, const uint32_t *addresses) {
    struct wave *wave = transfer->wave;
    struct atomic atomic = transfer->access->atomic;
    unsigned bytes = transfer->format->bytes;
    atomic.denormals = DENORMALS_BY_MODE;
    FOR_EACH_LANE (lane, active) {
        if (addresses[lane] & (bytes - 1))
            wave_memory_fault(wave, transfer->site, LDS_APERTURE_BASE + addresses[lane],
                              "atomic on misaligned LDS address 0x%x in lane %u", addresses[lane], (unsigned)lane);
        void *word = wave->lds + addresses[lane];
        uint64_t old = bytes == 8 ? *(uint64_t *)word : *(uint32_t *)word;
        uint64_t result = atomic_result(atomic, wave->mode, old, transfer_operand(transfer, transfer->data, lane),
                                        transfer_operand(transfer, transfer->data2, lane));
        if (bytes == 8)
            *(uint64_t *)word = result;
        else
            *(uint32_t *)word = (uint32_t)result;
        transfer_return(transfer, lane, old);
    }
}

static void transfer_any(const struct transfer *transfer, uint64_t active, uint32_t base, const uint32_t *offsets) {
    struct wave *wave = transfer->wave;
    enum access_kind kind = transfer->access->kind;
    uint32_t addresses[MAX_LANES];
    lanes_add(addresses, offsets, wave->lanes, base);
    uint64_t inside = active & lanes_in_range(wave, addresses, transfer->format->bytes);
    if (kind == ACCESS_ATOMIC) {
        run_atomics(transfer, inside, addresses);
    } else if (kind == ACCESS_STORE && wave->strict && wave->workgroup->wave_count > 1) {
        struct lds_write *write = &wave_memory(wave)->last_lds_store;
        record(write, wave, transfer->format, inside, transfer->data, COUNTER_LDS);
        write->site = transfer->site;
        memcpy(write->addresses, addresses, sizeof *addresses * wave->lanes);
    } else {
        transfer_move(transfer, inside, (uintptr_t)wave->lds, addresses);
    }
    transfer_skip(transfer, active & ~inside);
    bool divides = kind == ACCESS_STORE || (kind == ACCESS_LOAD && transfer->format->bytes > 4);
    if (active != inside && divides && wave->target->generation >= ISA_GFX12) {
        uint64_t across = active & ~inside & lanes_in_range(wave, addresses, 1);
        if (across)
            transfer_split(transfer, across, 0, addresses, lds_transfer);
    }
}

void lds_reload(const struct transfer *transfer, uint64_t active, uint32_t base, const uint32_t *offsets) {
    uint32_t addresses[MAX_LANES];
    lanes_add(addresses, offsets, transfer->wave->lanes, base);
    active &= lanes_in_range(transfer->wave, addresses, transfer->format->bytes);
    transfer_move(transfer, active, (uintptr_t)transfer->wave->lds, addresses);
}

void lds_transfer(const struct transfer *transfer, uint64_t active, uint64_t base, const uint32_t *offsets) {
    struct wave *wave = transfer->wave;
    if (wave->memory)
        lds_settle(wave);
    if (wave->strict) {
        late_load_note_lds(transfer, active, (uint32_t)base, offsets);
        if (wave->workgroup->late_storers)
            late_store_check(transfer, active, (uint32_t)base, offsets);
    }
    count_by_address(wave, active, (uint32_t)base, offsets, transfer->format->bytes);
    enum access_kind kind = transfer->access->kind;
    uint64_t end = base + transfer->format->bytes;
    bool immediate = kind == ACCESS_LOAD || (kind == ACCESS_STORE && !wave->strict);
    if (immediate && base < wave->lds_bytes && end <= wave->lds_bytes &&
        !(active & ~lanes_within(offsets, wave->lanes, 0, wave->lds_bytes - (uint32_t)end)))
        transfer_move(transfer, active, (uintptr_t)wave->lds + base, offsets);
    else
        transfer_any(transfer, active, (uint32_t)base, offsets);
}
