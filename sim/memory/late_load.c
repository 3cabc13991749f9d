/* LDS keeps a wave's operations in order, but a vector memory operation may overtake them. Where a workgroup spans two
 * caches, any access may overtake a global load, unless it is to the same line. */
#include "sim/memory/late_load.h"

#include "sim/memory/cache.h"
#include "sim/memory/coherence.h"
#include "sim/memory/lds.h"
#include "sim/memory/port.h"

#include <string.h>

static bool loads_one_register(const struct transfer *transfer) {
    const struct access *access = transfer->access;
    return access->kind == ACCESS_LOAD && access->format->bytes == 4 && transfer->format == access->format &&
           !access->to_lds && transfer->destination == wave_at(transfer->wave, access->destination);
}

static void remember(struct late_load *late, const struct transfer *transfer, uint64_t active, uintptr_t base,
                     const uint32_t *offsets, enum wait_counter counter) {
    const uint64_t *issued = transfer->wave->counters.issued;
    late->active = active;
    late->transfer = *transfer;
    late->ticket = issued[counter];
    late->vector_loads = issued[COUNTER_LOAD];
    late->vector_stores = issued[COUNTER_STORE];
    late->base = base;
    memcpy(late->offsets, offsets, sizeof *offsets * transfer->wave->lanes);
}

void late_load_note_lds(const struct transfer *transfer, uint64_t active, uint32_t base, const uint32_t *offsets) {
    struct wave *wave = transfer->wave;
    if (wave->workgroup->wave_count > 1 && loads_one_register(transfer))
        remember(&wave_memory(wave)->lds_load, transfer, active, base, offsets, COUNTER_LDS);
    else if (wave->memory)
        wave_memory(wave)->lds_load.active = 0;
}

static bool is_near(const struct late_load *late, uintptr_t host) {
    FOR_EACH_LANE (lane, late->active) {
        if (late->base + late->offsets[lane] - host + LINE_BYTES < 2 * LINE_BYTES)
            return true;
    }
    return false;
}

void late_load_note_atomic(struct wave *wave, uintptr_t host) {
    struct late_load *late = &wave_memory(wave)->global_load;
    if (is_near(late, host))
        late->active = 0;
}

/* Two loads write one register in order, so any other load that it has not seen here ends the delay. */
void late_load_note_global(const struct transfer *transfer, uint64_t active, uintptr_t base, const uint32_t *offsets) {
    struct wave *wave = transfer->wave;
    bool may_be_late = transfer->access->bypass != BYPASS_NONE && loads_one_register(transfer);
    if (transfer->access->cu_is_ordered || (!wave->memory && !may_be_late))
        return;
    struct late_load *late = &wave_memory(wave)->global_load;
    if (!late->active) {
        if (may_be_late)
            remember(late, transfer, active, base, offsets, COUNTER_LOAD);
        return;
    }
    if (loads_one_register(transfer) && transfer->destination != late->transfer.destination)
        late->vector_loads += late->vector_loads + 1 == wave->counters.issued[COUNTER_LOAD];
    FOR_EACH_LANE (lane, active) {
        late_load_note_atomic(wave, base + offsets[lane]);
    }
}

void late_load_waited(struct wave *wave) {
    const struct wait_counters *counters = &wave->counters;
    struct late_load *late = &wave_memory(wave)->lds_load;
    if (late->active && late->ticket <= counters->retired[COUNTER_LDS]) {
        uint64_t active = late->active;
        late->active = 0;
        if (late->ticket == counters->issued[COUNTER_LDS] && (late->vector_loads != counters->issued[COUNTER_LOAD] ||
                                                              late->vector_stores != counters->issued[COUNTER_STORE]))
            lds_reload(&late->transfer, active, late->base, late->offsets);
    }
    late = &wave_memory(wave)->global_load;
    if (late->active && late->ticket <= counters->retired[COUNTER_LOAD]) {
        if (late->vector_loads == counters->issued[COUNTER_LOAD])
            coherence_reload(&late->transfer, late->active, late->base, late->offsets);
        late->active = 0;
    }
}

void late_load_finish(struct wave *wave) {
    wave_memory(wave)->lds_load.active = wave_memory(wave)->global_load.active = 0;
}
