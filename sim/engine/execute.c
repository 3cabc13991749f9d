/* Runs a wave from block to block for one time slice. */
#include "sim/engine/control.h"
#include "sim/strict/hazards.h"

static struct block *next_block(struct wave *wave, struct wave_control *control) {
    uint64_t key = wave->pc | control->variant;
    struct block *previous = control->block;
    if (!previous)
        return kernel_block(control->group->kernel, key);
    _Atomic(struct block *) *successor = &previous->successor[wave->pc != previous->end];
    struct block *block = atomic_load_explicit(successor, memory_order_acquire);
    if (__builtin_expect(!block || block->key != key, 0)) {
        block = kernel_block(control->group->kernel, key);
        atomic_store_explicit(successor, block, memory_order_release);
    }
    return block;
}

static inline void run_steps(struct wave *wave, const struct prepared *step, uint32_t count) {
    for (const struct prepared *end = step + count; step != end; step++)
        step->run(wave, step);
}

static inline struct block *enter_block(struct wave *wave, struct wave_control *control) {
    struct block *block = control->block = next_block(wave, control);
    wave->pc = block->end;
    wave->counts->instructions += block->instruction_count;
    return block;
}

static void run_whole_blocks(struct wave *wave, int64_t steps) {
    struct wave_control *control = wave->control;
    do {
        const struct block *block = enter_block(wave, control);
        run_steps(wave, block->steps, block->step_count);
        control->undrained |= block->trailing_counters;
        steps -= block->step_count + 1;
    } while (steps > 0 && control->state == WAVE_RUNNING);
}

/* Strict mode may switch waves between any two instructions. */
static void run_exactly(struct wave *wave, uint32_t steps) {
    struct wave_control *control = wave->control;
    do {
        struct block *block = control->block;
        if (!block || control->position == block->step_count) {
            block = enter_block(wave, control);
            control->position = 0;
            if (!wave->dispatch->hand_written)
                hazards_check(wave, &control->group->kernel->hazards, &block->passages, block->sites,
                              block->instruction_count);
        }
        uint32_t left = block->step_count - control->position, count = left < steps ? left : steps;
        run_steps(wave, block->steps + control->position, count);
        control->position += count;
        if (count == left)
            control->undrained |= block->trailing_counters;
        steps -= count ? count : 1;
    } while (steps > 0 && control->state == WAVE_RUNNING);
}

static void finish_wave(struct wave *wave) {
    wave->control->state = WAVE_ENDED;
    for (unsigned counter = 0; counter < COUNTER_COUNT; counter++)
        wave->counters.retired[counter] = wave->counters.issued[counter];
    memory_wave_end(wave);
    barrier_leave(wave);
}

void wave_run(struct wave *wave, uint32_t steps) {
    memory_slice_begin(wave);
    if (wave->strict)
        run_exactly(wave, steps);
    else
        run_whole_blocks(wave, steps);
    memory_slice_end(wave);
    if (wave->control->state == WAVE_ENDED)
        finish_wave(wave);
}

void group_abandon(struct group *group) {
    for (unsigned i = 0; i < group->shared.wave_count; i++)
        if (group->controls[i].state != WAVE_ENDED)
            finish_wave(group->waves[i]);
}

void wave_yield(struct wave *wave) {
    if (wave->control->state == WAVE_RUNNING)
        wave->control->state = WAVE_YIELDING;
}
