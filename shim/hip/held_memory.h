// Device memory that lives for as long as a graph, an instance of one or a busy stream holds it.
#pragma once

#include <pthread.h>

#include "shim/hip/hip.h"

// All that decides what some work writes into its memory, such as the addresses and shapes of what it copies.
struct recipe {
    int64_t words[18];
};

// Where a stream's next work goes, and what it is.
struct position {
    int device;
    hipStream_t stream;
    pthread_t thread; // which tells the streams called hipStreamPerThread apart

    hipGraph_t graph; // NULL unless it captures
    unsigned long long capture;
    struct recipe recipe;
};

struct held_memory {
    struct held_memory *next;
    uint64_t serial; // never 0, and never used again
    void *memory;
    size_t size;
    struct position made_at;
    bool is_in_use;
    unsigned idle_ticks; // in a stream
    atomic_size_t holds;
    struct held_memory **successors; // which it holds
    size_t successor_count;
};

// These two give memory that the position's graph or stream holds. The first gives NULL if that has none to spare.
struct held_memory *held_memory_reuse(const struct position *position, size_t size);
hipError_t held_memory_make(const struct position *position, size_t size, struct held_memory **made);

// To be called once its work is in the stream.
void held_memory_put_back(struct held_memory *held);

// NULL if it has been freed.
struct held_memory *held_memory_hold(uint64_t serial);
void held_memory_drop(struct held_memory *held);

// Passes a hold to a graph. HIP shares it with the graph's clones, parents and instances. A failure drops it.
hipError_t held_memory_give(struct held_memory *held, hipGraph_t graph);

// Passes a hold to other memory, which must be held too. Without the means to note that, it is kept for ever.
void held_memory_chain(struct held_memory *held, struct held_memory *predecessor);

// Frees what nothing holds. It waits at most 50 ms for that.
void held_memory_collect(void);

// The same, after it has taken from the streams whatever is not in use.
void held_memory_trim(void);

// For when HIP itself frees all of a device's memory.
void held_memory_forget(int device);

bool any_held_memory(void);

struct held_total {
    size_t size, count;
};

struct held_total held_memory_on(const struct chip *chip);
