/* The cache hierarchy that strict mode gives a GPU. It is as weak as LLVM's memory model for AMDGPU allows.
 *
 *   inner   one for each CU. A store stays here, seen by that CU alone, until its wave waits for it.
 *   scalar  one for each WGP, or CU before gfx10. Vector stores do not reach it.
 *   outer   gfx10 and gfx11: the write-through L1, modelled for each WGP. gfx942 and gfx950: each die's write-back L2.
 *
 * A single L2 is coherent, so memory stands for it. Everything behind one outer cache shares a lock. */
#include "sim/memory/coherence.h"

#include "sim/memory/cache.h"
#include "sim/memory/port.h"

#include <pthread.h>
#include <sched.h>

#define INNER_LINES 1024
#define SCALAR_LINES 256
#define L1_LINES 1024
#define L2_LINES 4096
#define MOST_SLICES_FOR_A_STORE 4

struct domain {
    alignas(16) atomic_bool locked;
    struct cache outer;
};

struct compute_unit {
    struct domain *_Atomic domain; /* NULL until a wave has run here */
    struct cache inner, scalar;
};

struct hierarchy {
    _Atomic uint64_t invalidations;
    struct domain *domains;
    struct compute_unit units[];
};

static struct hierarchy *_Atomic hierarchies[MAX_GPUS];
static pthread_mutex_t creation = PTHREAD_MUTEX_INITIALIZER;

/* The parent's threads may have held locks. */
static void forget_after_fork(void) {
    creation = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (unsigned gpu = 0; gpu < MAX_GPUS; gpu++)
        hierarchies[gpu] = NULL;
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_after_fork); }

static struct hierarchy *create_hierarchy(const struct gpu *gpu) {
    struct hierarchy *hierarchy = memory_allocate(sizeof *hierarchy + sizeof *hierarchy->units * gpu->compute_units);
    hierarchy->invalidations = 1;
    hierarchy->domains = memory_allocate(sizeof *hierarchy->domains * gpu->compute_units);
    struct cache empty = {.shared_invalidations = &hierarchy->invalidations};
    for (unsigned index = 0; index < gpu->compute_units; index++) {
        struct compute_unit *unit = &hierarchy->units[index];
        struct cache *outer = &hierarchy->domains[index].outer;
        unit->inner = unit->scalar = *outer = empty;
        unit->inner.line_count = INNER_LINES;
        unit->scalar.line_count = SCALAR_LINES;
        outer->holds_writes = gpu->dies > 1;
        outer->line_count = outer->holds_writes ? L2_LINES : L1_LINES;
    }
    return hierarchy;
}

static struct compute_unit *connect_unit(const struct wave *wave, struct placement place) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    const struct gpu *gpu = wave->dispatch->gpu;
    pthread_mutex_lock(&creation);
    if (!hierarchies[gpu->index])
        hierarchies[gpu->index] = create_hierarchy(gpu);
    struct hierarchy *hierarchy = hierarchies[gpu->index];
    struct compute_unit *unit = &hierarchy->units[place.cu];
    if (!unit->domain) {
        struct domain *domain = &hierarchy->domains[gpu->dies > 1 ? place.die : place.wgp];
        enum isa_generation generation = wave->target->generation;
        if (gpu->dies > 1 || (generation >= ISA_GFX10 && generation < ISA_GFX12))
            unit->inner.outer = unit->scalar.outer = &domain->outer;
        unit->domain = domain;
    }
    pthread_mutex_unlock(&creation);
    return unit;
}

static struct compute_unit *unit_at(const struct wave *wave, struct placement place) {
    struct hierarchy *hierarchy = hierarchies[wave->dispatch->gpu->index];
    return hierarchy && hierarchy->units[place.cu].domain ? &hierarchy->units[place.cu] : connect_unit(wave, place);
}

static struct compute_unit *lock(struct compute_unit *unit) {
    for (unsigned tries = 1; atomic_exchange_explicit(&unit->domain->locked, true, memory_order_acquire); tries++) {
        if (tries % 64 == 0)
            sched_yield();
    }
    return unit;
}

static void unlock(struct compute_unit *unit) {
    atomic_store_explicit(&unit->domain->locked, false, memory_order_release);
}

static struct compute_unit *lock_own(const struct wave *wave) { return lock(unit_at(wave, wave->place)); }

/* Waves that share a bit complete each other's stores early, which hardware may do too. */
static uint64_t writer_bit(const struct wave *wave) {
    const uint32_t *id = wave->workgroup->id;
    uint64_t group = id[0] + ((uint64_t)id[1] << 21) + ((uint64_t)id[2] << 42);
    return UINT64_C(1) << (wave->index + (group * UINT64_C(0x9e3779b97f4a7c15) >> 58)) % 64;
}

static enum wait_counter store_counter(const struct wave *wave) {
    return isa_is_cdna(wave->target) ? COUNTER_LOAD : COUNTER_STORE;
}

/* Where a workgroup shares one cache, compilers wait for no store at a barrier, and one wave's later release covers
 * the stores of all. So no write may overtake another wave's. */
static void keep_order(struct compute_unit *unit, const struct wave *wave, bool cu_is_ordered) {
    if (cu_is_ordered)
        cache_write_back(&unit->inner, ~writer_bit(wave));
}

uint64_t coherence_transfer(const struct transfer *transfer, uint64_t active, uintptr_t base, const uint32_t *offsets) {
    struct wave *wave = transfer->wave;
    bool stores = transfer->access->kind == ACCESS_STORE;
    if (stores && !wave_memory(wave)->oldest_store)
        wave_memory(wave)->oldest_store = wave->counters.issued[store_counter(wave)];
    if (stores)
        wave_memory(wave)->atomic_overtook = false;
    if (stores && active)
        wave_memory(wave)->latest_store = transfer->access->cu_is_ordered ? 0 : base + offsets[__builtin_ctzll(active)];
    late_load_note_global(transfer, active, base, offsets);
    struct compute_unit *unit = lock_own(wave);
    keep_order(unit, wave, stores && transfer->access->cu_is_ordered);
    uint64_t straddling = cache_transfer(&unit->inner, transfer, active, base, offsets, writer_bit(wave));
    unlock(unit);
    return straddling;
}

void coherence_reload(const struct transfer *transfer, uint64_t active, uintptr_t base, const uint32_t *offsets) {
    struct compute_unit *unit = lock_own(transfer->wave);
    cache_transfer(&unit->inner, transfer, active, base, offsets, 0);
    unlock(unit);
}

void coherence_scalar_load(struct wave *wave, uintptr_t host, uint32_t *dwords, unsigned count, enum bypass bypass) {
    struct compute_unit *unit = lock_own(wave);
    while (count) {
        unsigned in_line = (LINE_BYTES - host % LINE_BYTES) / 4, part = in_line < count ? in_line : count;
        cache_read(&unit->scalar, host, dwords, sizeof *dwords * part, bypass);
        host += sizeof *dwords * part;
        dwords += part;
        count -= part;
    }
    unlock(unit);
}

void coherence_before_atomic(struct wave *wave, uintptr_t host, bool cu_is_ordered) {
    struct wave_memory *memory = wave->memory;
    if (memory && memory->oldest_store)
        memory->atomic_overtook = true;
    if (memory)
        late_load_note_atomic(wave, host);
    struct compute_unit *unit = lock_own(wave);
    keep_order(unit, wave, cu_is_ordered);
    cache_evict(&unit->inner, host);
    unlock(unit);
}

void coherence_hold_atomic(const struct transfer *transfer, unsigned lane, void *host) {
    struct wave *wave = transfer->wave;
    struct late_atomic *late = &wave_memory(wave)->last_atomic;
    late_load_note_atomic(wave, (uintptr_t)host);
    late->active |= UINT64_C(1) << lane;
    late->ticket = wave->counters.issued[COUNTER_STORE];
    late->atomic = transfer->access->atomic;
    late->mode = wave->mode;
    late->bytes = transfer->format->bytes;
    late->host[lane] = host;
    late->data[lane] = transfer_operand(transfer, transfer->data, lane);
    late->second[lane] = transfer_operand(transfer, transfer->data2, lane);
}

void coherence_settle_atomic(struct wave *wave) {
    if (!wave->memory)
        return;
    struct late_atomic *late = &((struct wave_memory *)wave->memory)->last_atomic;
    FOR_EACH_LANE (lane, late->active) {
        coherence_before_atomic(wave, (uintptr_t)late->host[lane], false);
        atomic_update(late->atomic, late->mode, late->host[lane], late->bytes, late->data[lane], late->second[lane]);
    }
    late->active = 0;
}

void coherence_before_uncached(struct wave *wave, bool cu_is_ordered) {
    struct compute_unit *unit = unit_at(wave, wave->place);
    if (cu_is_ordered && cache_is_dirty(&unit->inner)) {
        keep_order(lock(unit), wave, true);
        unlock(unit);
    }
}

static void control(struct compute_unit *unit, unsigned actions) {
    struct cache *outer = &lock(unit)->domain->outer;
    if (actions & WRITE_BACK) {
        cache_write_back(&unit->inner, UINT64_MAX);
        cache_write_back(outer, UINT64_MAX);
    }
    if (actions & INVALIDATE_INNER)
        cache_invalidate(&unit->inner);
    if (actions & INVALIDATE_OUTER)
        cache_invalidate(outer);
    if (actions & INVALIDATE_SCALAR)
        cache_invalidate(&unit->scalar);
    unlock(unit);
}

void coherence_control(struct wave *wave, unsigned actions) {
    if (actions & WRITE_BACK)
        coherence_settle_atomic(wave);
    control(unit_at(wave, wave->place), actions);
}

void coherence_move(struct wave *wave, struct placement destination) {
    coherence_control(wave, WRITE_BACK);
    control(unit_at(wave, destination), WRITE_BACK | INVALIDATE_INNER | INVALIDATE_OUTER | INVALIDATE_SCALAR);
}

static void complete_stores(struct wave *wave) {
    struct wave_memory *memory = wave->memory;
    struct compute_unit *unit = lock_own(wave);
    cache_write_back(&unit->inner, writer_bit(wave));
    unlock(unit);
    memory->oldest_store = memory->store_age = 0;
    memory->atomic_overtook = false;
}

void coherence_waited(struct wave *wave) {
    const struct wave_memory *memory = wave->memory;
    if (memory->last_atomic.ticket <= wave->counters.retired[COUNTER_STORE])
        coherence_settle_atomic(wave);
    if (memory->oldest_store && memory->oldest_store <= wave->counters.retired[store_counter(wave)])
        complete_stores(wave);
}

void coherence_age_stores(struct wave *wave) {
    struct wave_memory *memory = wave->memory;
    coherence_settle_atomic(wave);
    if (memory->oldest_store && ++memory->store_age > MOST_SLICES_FOR_A_STORE)
        complete_stores(wave);
    if (memory->store_age == MOST_SLICES_FOR_A_STORE && memory->latest_store) {
        struct compute_unit *unit = lock_own(wave);
        cache_evict(&unit->inner, memory->latest_store);
        unlock(unit);
    }
}

/* An atomic that overtook stores may have handed their memory to someone else. Those stores outlive the wave, until
 * the next sweep, so that they have the chance to do harm. */
void coherence_wave_end(struct wave *wave) {
    const struct wave_memory *memory = wave->memory;
    coherence_settle_atomic(wave);
    if (memory->oldest_store && !memory->atomic_overtook)
        complete_stores(wave);
}

void coherence_invalidate_all(const struct gpu *gpu) {
    struct hierarchy *hierarchy = hierarchies[gpu->index];
    if (hierarchy)
        hierarchy->invalidations++;
}

void coherence_write_back_all(const struct gpu *gpu) {
    struct hierarchy *hierarchy = hierarchies[gpu->index];
    for (unsigned index = 0; hierarchy && index < gpu->compute_units; index++) {
        struct compute_unit *unit = &hierarchy->units[index];
        if (unit->domain)
            control(unit, WRITE_BACK);
    }
}
