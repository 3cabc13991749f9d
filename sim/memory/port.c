/* Each host thread's cache of address translations, and the hooks through which the engine drives the memory system. */
#include "sim/memory/port.h"

#include "sim/log.h"
#include "sim/memory/coherence.h"
#include "sim/memory/late_store.h"
#include "sim/memory/lds.h"

#include <stdlib.h>
#include <string.h>

#define CACHED_REGIONS 16
#define SLICES_BETWEEN_SWEEPS 4096

struct memory_port {
    uint64_t generation;
    const struct gpu *gpu;
    unsigned count;
    struct memory_region regions[CACHED_REGIONS]; /* a hit moves one place forward */
    unsigned slices[MAX_GPUS];
};

void *memory_allocate(size_t size) {
    void *memory = calloc(1, size);
    if (!memory) {
        sim_log("out of memory for %zu bytes of the memory system's state", size);
        abort();
    }
    return memory;
}

struct memory_port *memory_port_create(void) { return memory_allocate(sizeof(struct memory_port)); }

struct wave_memory *wave_memory(struct wave *wave) {
    if (!wave->memory)
        wave->memory = memory_allocate(sizeof(struct wave_memory));
    return wave->memory;
}

static const struct memory_region *find_region(struct wave *wave, uint64_t address) {
    struct memory_port *port = wave->port;
    struct memory_region *regions = port->regions;
    for (unsigned index = 0; index < port->count; index++) {
        if (address - regions[index].base >= regions[index].size)
            continue;
        if (index < 4)
            return &regions[index];
        struct memory_region found = regions[index];
        regions[index] = regions[index - 1];
        regions[index - 1] = found;
        return &regions[index - 1];
    }
    struct memory_region found;
    if (!address_space_find(port->gpu->index, address, &found))
        return NULL;
    port->count += port->count < CACHED_REGIONS;
    memmove(regions + 1, regions, sizeof *regions * (port->count - 1));
    regions[0] = found;
    return regions;
}

const struct memory_region *port_require(struct wave *wave, const struct site *site, uint64_t address, bool writes,
                                         const char *verb, int lane) {
    const struct memory_region *region = find_region(wave, address);
    if (region && (!writes || region->flags & MEMORY_WRITABLE))
        return region;
    const char *state = region ? "read-only" : "unmapped";
    if (lane < 0)
        wave_memory_fault(wave, site, address, "scalar %s %s address 0x%llx", verb, state, (unsigned long long)address);
    wave_memory_fault(wave, site, address, "%s %s address 0x%llx in lane %d", verb, state, (unsigned long long)address,
                      lane);
}

void memory_dispatch_begin(const struct dispatch *dispatch) { coherence_invalidate_all(dispatch->gpu); }

void memory_dispatch_end(const struct dispatch *dispatch) { coherence_write_back_all(dispatch->gpu); }

void memory_slice_begin(struct wave *wave) {
    struct memory_port *port = wave->port;
    const struct gpu *gpu = wave->dispatch->gpu;
    uint64_t generation = address_space_generation();
    if (port->generation != generation || port->gpu != gpu) {
        port->generation = generation;
        port->gpu = gpu;
        port->count = 0;
    }
    if (!wave->strict)
        return;
    /* Nothing stays in a cache for ever, so a wave that polls gets on in the end. */
    if (++port->slices[gpu->index] % SLICES_BETWEEN_SWEEPS == 0) {
        coherence_write_back_all(gpu);
        coherence_invalidate_all(gpu);
    }
    if (wave->memory) {
        lds_settle(wave);
        coherence_age_stores(wave);
    }
}

void memory_slice_end(struct wave *wave) { (void)wave; }

void memory_waited(struct wave *wave) {
    if (wave->memory) {
        lds_waited(wave);
        coherence_waited(wave);
        late_load_waited(wave);
    }
}

void memory_barrier_signalled(struct wave *wave) {
    if (wave->memory) {
        late_load_finish(wave);
        late_store_note_barrier(wave);
    }
}

void memory_wave_moving(struct wave *wave, struct placement destination) {
    if (wave->memory)
        lds_drain(wave);
    coherence_move(wave, destination);
}

void memory_wave_end(struct wave *wave) {
    struct wave_memory *memory = wave->memory;
    if (!memory)
        return;
    lds_drain(wave);
    coherence_wave_end(wave);
    free(memory->direct);
    free(memory);
    wave->memory = NULL;
}
