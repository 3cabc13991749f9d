// The doctor's LDS workloads, compiled for the GPU by kernels.hip and for the CPU by stage.c, which compares the two.
//
// In each round a workgroup fills its LDS, updates it and reads it, with a barrier after each step. No step depends on
// the order of the work-items.
#pragma once

#ifdef __HIP__
#define WORKLOAD_FUNCTION static inline __attribute__((device, always_inline))
#else
#define WORKLOAD_FUNCTION static inline
#endif

enum workload { WORKLOAD_WORDS, WORKLOAD_WIDTHS, WORKLOAD_ATOMICS, WORKLOAD_POINTERS, WORKLOADS };
enum { GROUP_SIZE = 256, ROUNDS = 2, READS_PER_ROUND = 8 };

struct work_item {
    unsigned *lds;
    unsigned words; // of LDS; a multiple of 4
    unsigned index, state;
};

WORKLOAD_FUNCTION unsigned scramble(unsigned value) { return (value ^ value >> 15) * 0x2c1b3c6dU + 1; }

WORKLOAD_FUNCTION unsigned random_below(struct work_item *item, unsigned limit) {
    item->state = scramble(item->state);
    return (unsigned)((unsigned long long)item->state * limit >> 32);
}

WORKLOAD_FUNCTION void workload_fill(struct work_item *item) {
    for (unsigned word = item->index * 4; word < item->words; word += GROUP_SIZE * 4)
        for (unsigned part = 0; part < 4; part++)
            item->lds[word + part] = item->state + (word + part) * 0x9e3779b1U;
}

WORKLOAD_FUNCTION void workload_update(enum workload workload, struct work_item *item) {
    unsigned word = random_below(item, item->words), own_word = item->index * (item->words / GROUP_SIZE);
    if (workload == WORKLOAD_ATOMICS) {
        __atomic_fetch_add(&item->lds[word & ~1U], item->state, __ATOMIC_RELAXED);
        __atomic_fetch_xor(&item->lds[word | 1U], item->state, __ATOMIC_RELAXED);
    } else if (workload == WORKLOAD_WIDTHS) {
        __builtin_memcpy((char *)&item->lds[own_word] + word % 7, &item->state, 2);
    } else {
        item->lds[own_word] ^= word;
    }
}

// `outside` is a word of global memory that holds 0.
WORKLOAD_FUNCTION void workload_read(enum workload workload, struct work_item *item, const unsigned *outside) {
    for (unsigned turn = 0; turn < READS_PER_ROUND; turn++) {
        unsigned word = random_below(item, item->words - 3);
        if (workload == WORKLOAD_WIDTHS) {
            const signed char *bytes = (const signed char *)&item->lds[word] + turn % 4;
            unsigned long long wide;
            __builtin_memcpy(&wide, bytes, sizeof wide);
            item->state += (unsigned)wide + (unsigned)(wide >> 32) * 3 + (unsigned)bytes[8];
        } else {
            item->state += *(workload == WORKLOAD_POINTERS && word % 3 == 0 ? outside : &item->lds[word]);
        }
    }
}
