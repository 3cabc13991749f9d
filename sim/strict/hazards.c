/* Hazards depend only on the instructions that a wave ran, not on data. So each block is checked once for each history
 * that leads to it, and equal histories are stored once, which makes comparing them a comparison of pointers. */
#include "sim/strict/hazards.h"

#include "emu/isa/hazard.h"

#include <string.h>

enum { BUCKETS = 1024, MOST_PASSAGES = 64 /* of one block; after that, further histories are forgotten there */ };

struct hazard_history {
    struct hazard_state state;
    struct hazard_history *next;
};

static const struct hazard_history *intern(struct hazard_memo *memo, const struct hazard_state *state) {
    uint64_t hash = 0;
    for (size_t at = 0; at < sizeof *state; at += sizeof hash) {
        hash ^= *(const uint64_t *)((const char *)state + at);
        hash = random_next(&hash);
    }
    if (!memo->histories)
        memo->histories = arena_allocate(memo->arena, BUCKETS * sizeof(void *), alignof(void *));
    struct hazard_history **bucket = &memo->histories[hash % BUCKETS], *history = *bucket;
    while (history && memcmp(&history->state, state, sizeof *state) != 0)
        history = history->next;
    if (!history) {
        history = arena_allocate(memo->arena, sizeof *history, alignof(struct hazard_history));
        memcpy(&history->state, state, sizeof *state);
        history->next = *bucket;
        *bucket = history;
    }
    return history;
}

static unsigned count_passages(const struct hazard_passage *passage) {
    unsigned count = 0;
    for (; passage; passage = passage->next)
        count++;
    return count;
}

/* Older compilers, ROCm 6's among them, do not wait for stale copies of scalar registers, so that rule cannot be held
 * against them. Their descriptors give no size for instruction prefetch. */
static bool waits_for_scalar_copies(const struct dispatch *dispatch) {
    enum { PREFETCH_SIZE = 0xff << 4 };
    return dispatch->descriptor.compute_pgm_rsrc3 & PREFETCH_SIZE;
}

void hazards_check_closely(struct wave *wave, struct hazard_memo *memo, hazard_passages *passages,
                           const struct site *sites, uint32_t count) {
    struct hazard_state state;
    memset(&state, 0, sizeof state);
    if (wave->history && count_passages(*passages) >= MOST_PASSAGES) {
        wave->history = NULL;
        hazards_check(wave, memo, passages, sites, count);
        return;
    }
    if (wave->history)
        memcpy(&state, &wave->history->state, sizeof state);
    for (const struct site *site = sites; site != sites + count; site++) {
        const char *rule = hazard_step(&state, site->instruction, wave->dispatch->xnack);
        if (rule)
            wave_fault(wave, site, FAULT_STRICT, "hazard: %s", rule);
        if (!waits_for_scalar_copies(wave->dispatch)) {
            memset(state.watched, 0, sizeof state.watched);
            /* An add with carry reads and writes VCC at once. */
            memset(state.vector_written, 0, sizeof state.vector_written);
        }
    }
    pthread_mutex_lock(memo->lock);
    struct hazard_passage *passage = arena_allocate(memo->arena, sizeof *passage, alignof(struct hazard_passage));
    *passage = (struct hazard_passage){wave->history, intern(memo, &state), *passages};
    atomic_store_explicit(passages, passage, memory_order_release);
    pthread_mutex_unlock(memo->lock);
    wave->history = passage->after;
}
