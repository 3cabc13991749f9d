// What the shim has done in this process: counters, and an entry for each way in which a kernel was emulated or
// refused. Entries outlive their modules, and equal ones are merged, so loading a module again adds none.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "emu.h"
#include "shim/hook.h"

// rocshim.h documents each.
#define COUNTERS(X)                                                                                                    \
    X(SPILLED_LAUNCHES, spilled_launches)                                                                              \
    X(SPILLED_BYTES, spilled_bytes)                                                                                    \
    X(ATOMICS_LAUNCHES, atomics_launches)                                                                              \
    X(TF32_LAUNCHES, tf32_launches)                                                                                    \
    X(SIBLING_LAUNCHES, sibling_launches)                                                                              \
    X(HOSTCALL_LAUNCHES, hostcall_launches)                                                                            \
    X(PTX_STATEMENTS, ptx_statements)                                                                                  \
    X(TF32_PRODUCTS, tf32_products)                                                                                    \
    X(HALVED_WARPS, halved_warps)                                                                                      \
    X(REFUSED_LAUNCHES, refused_launches)                                                                              \
    X(REWRITTEN_KERNELS, rewritten_kernels)                                                                            \
    X(LARGE_LDS_COMPILES, large_lds_compiles)                                                                          \
    X(POOL_BYTES, pool_bytes)                                                                                          \
    X(VIRTUAL_GPU_LAUNCHES, virtual_gpu_launches)                                                                      \
    X(SMI_CALLS, smi_calls)                                                                                            \
    X(MOSAIC_KERNELS, mosaic_kernels)                                                                                  \
    X(MOSAIC_LAUNCHES, mosaic_launches)                                                                                \
    X(COLLECTIVES, collectives)

#define COUNTER_ENUMERATOR(constant, name) COUNTER_##constant,
enum counter { COUNTERS(COUNTER_ENUMERATOR) COUNTER_COUNT };
#undef COUNTER_ENUMERATOR

// If set, it is called after anything has been counted, and told whether that count was 0 before.
extern void (*_Atomic ledger_watcher)(bool is_first);

static inline void ledger_add(_Atomic uint64_t *count, uint64_t amount) {
    void (*watcher)(bool) = atomic_load_explicit(&ledger_watcher, memory_order_acquire);
    if (UNLIKELY(watcher))
        watcher(!atomic_fetch_add(count, amount));
    else
        atomic_fetch_add_explicit(count, amount, memory_order_relaxed);
}

// Sets every count to 0, for a forked child that starts ROCm anew.
void ledger_restart(void);

extern const char *const counter_names[COUNTER_COUNT];
void counter_add(enum counter counter, uint64_t amount);
uint64_t counter_value(enum counter counter);

// The spilled launches whose packets this thread wrote.
extern THREAD_LOCAL uint64_t thread_spilled_launches;

struct ledger_facts {
    const char *kernel, *target;
    const char *built_for; // a sibling's name, which lasts; or NULL
    const char *refusal;   // NULL if it ran
    uint32_t lds_size;
    uint32_t counts[EMU_PASSES]; // as in emu_result
};

struct ledger_entry {
    struct ledger_facts facts;
    _Atomic uint64_t launches;
    _Atomic uint64_t logged_for; // of a refusal: the serial of the newest kernel for which it was logged
    struct ledger_entry *_Atomic next;
};

// Finds or adds the entry, copying the strings. Past LEDGER_LIMIT entries, new kernels share one name.
enum { LEDGER_LIMIT = 1 << 16 };
struct ledger_entry *ledger_entry(const struct ledger_facts *facts);

// Counts a launch. `entry` is NULL if memory ran out.
static inline void ledger_count(struct ledger_entry *entry) {
    if (entry)
        ledger_add(&entry->launches, 1);
}

// The oldest entry; the others follow through `next`.
const struct ledger_entry *ledger_first(void);
