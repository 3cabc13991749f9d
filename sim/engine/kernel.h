/* A kernel's prepared code: straight-line blocks, built when a wave first reaches them and kept between dispatches. */
#pragma once

#include "sim/address_space.h"
#include "sim/arena.h"
#include "sim/strict/hazards.h"
#include "sim/wave.h"

#include <pthread.h>

/* Wave state that changes what code means. It is kept in the low bits of a block's key, which an address leaves free.
 */
enum block_variant { VARIANT_GPR_INDEX = 1, VARIANT_NO_VGPRS = 2, VARIANT_MASK = 3 };

/* Only its last step may jump, block or end the wave. Instructions without effect have no step, and strict mode adds
 * steps of its own. */
struct block {
    uint64_t key; /* address | variant */
    uint64_t end;
    _Atomic(struct block *) successor[2]; /* the last ones seen: falling through, and jumping */
    const struct prepared *steps;
    uint32_t step_count;
    uint32_t instruction_count;
    uint8_t trailing_counters; /* vector memory counters raised after the block's last drain */
    const struct site *sites;  /* instruction_count of them */
    const uint8_t *bytes;      /* what was decoded */
    hazard_passages passages;
    struct block *next_in_bucket;
};

struct kernel {
    const struct gpu *gpu;
    uint64_t object;
    struct kernel_descriptor descriptor;
    struct isa_kernel_setup setup;
    struct prepare_context context;

    pthread_mutex_t lock; /* for the rest of this paragraph, and for preparing with `context` */
    struct arena arena;
    struct block **buckets;
    size_t bucket_count, block_count;
    struct memory_region code; /* where code was last found; forgotten when the code generation changes */
    struct hazard_memo hazards;

    /* The cache's, under its lock. */
    uint64_t code_generation, last_use;
    unsigned users;
    bool cached;
    struct kernel *next_in_bucket;
};

/* An uncached kernel, for kernel_destroy(). */
struct kernel *kernel_create(const struct dispatch *dispatch, bool strict, enum host_simd simd);
void kernel_destroy(struct kernel *kernel);

/* The block with this key. Code that cannot run gives a block that faults. */
struct block *kernel_block(struct kernel *kernel, uint64_t key);

/* Whether memory still holds the bytes of every block. */
bool kernel_is_current(struct kernel *kernel);

/* The code at `address`, and how many bytes follow; NULL if nothing is mapped. The kernel's lock must be held. */
const uint8_t *kernel_code(struct kernel *kernel, uint64_t address, size_t *available);

/* Decodes and prepares. The kernel's lock must be held. */
struct block *block_build(struct kernel *kernel, uint64_t key);

/* Checks one instruction's registers and prepares it, or else makes `step` fault. The lock must be held. */
void prepare_step(struct kernel *kernel, const struct site *site, struct prepared *step);

/* A step that adds M0's index to a vector instruction's registers, as gfx9 does after s_set_gpr_idx_on. */
void prepare_gpr_indexed(struct kernel *kernel, const struct site *site, struct prepared *step);

/* The cache: a dispatch's kernel, valid until it is released. */
struct kernel *kernel_acquire(const struct dispatch *dispatch);
void kernel_release(struct kernel *kernel);
void kernel_cache_reset_after_fork(void);

/* The best level that this processor runs. */
enum host_simd host_simd_level(void);
