// What the files of this folder share: the handles of virtual GPUs, and who owns what.
#pragma once

#include "common/text.h"
#include "shim/gpus/gpus.h"

// ---- gpus.c

// The GPUs that ROCR_VISIBLE_DEVICES leaves, in its order.
extern const struct gpu *visible_gpus[MOST_CHIPS];
extern unsigned visible_count;

// Each returns any other handle unchanged. A region has the same handle as the pool that it is.
uint64_t real_agent(uint64_t agent);
uint64_t real_pool(uint64_t pool);

// In place, keeping repeats. `agents` may be NULL.
void make_agents_real(hsa_agent_t *agents, size_t count);

// For a real agent that ROCr hands out: `owner` if that runs on it, or else the first visible GPU that does.
hsa_agent_t shown_agent(hsa_agent_t real, const struct gpu *owner);

uint64_t shown_pool(const struct gpu *gpu, uint64_t real);
const struct gpu *gpu_of_pool(uint64_t pool); // NULL for host memory

// How many GPUs run on the chip, itself included.
unsigned gpus_on_chip(const struct chip *chip);

// ---- identities.c

// Lists the real GPUs and then virtual ones, up to `wanted` in all, and returns the count. The latter have no agent
// yet.
unsigned list_gpus(const struct chip *cards, unsigned card_count, __typeof__(hsa_agent_get_info) *get_info,
                   unsigned wanted, struct gpu list[MOST_CHIPS]);

// The same for a list that has its real GPUs. No virtual GPU gets a bus that `has_bus` marks.
unsigned add_virtual_gpus(struct gpu list[MOST_CHIPS], unsigned card_count, unsigned wanted, const bool has_bus[256]);

// ---- owners.c: which GPU an allocation, a mapping, an executable or a queue belongs to, by its address or handle

// `bytes` must have been charged to `gpu`, and are refunded when the last reference is forgotten.
void owner_note(uint64_t key, const struct gpu *gpu, uint64_t pool, size_t bytes);
void owner_retain(uint64_t key);
void owner_forget(uint64_t key);
const struct gpu *owner_of(uint64_t key);
uint64_t owner_pool(uint64_t key); // 0 if unknown

// Under ROCSHIM_GPU_MEMORY=split a GPU has an equal share of its chip's memory; otherwise its share is SIZE_MAX.
size_t memory_share(const struct gpu *gpu);
size_t memory_taken(const struct gpu *gpu);
size_t memory_left(const struct gpu *gpu);
bool memory_charge(const struct gpu *gpu, size_t bytes);
void memory_refund(const struct gpu *gpu, size_t bytes);
void owners_stop(void);

// ---- free_memory.c

void free_memory_start(void);
size_t free_memory_shown(const struct gpu *gpu, size_t on_card);

// For an allocation that has failed.
void explain_used_up_share(const struct gpu *gpu, size_t bytes);
void explain_full_card(const struct gpu *gpu, size_t bytes);

// ---- rocr_start.c, visible.c and cu_masks.c: the variables that count GPUs

// ROCR_VISIBLE_DEVICES, if it was kept from ROCr so that the shim applies it; otherwise NULL.
const char *visible_devices_taken(void);

// Fills `chosen` as ROCr would from the text of that variable, and returns their number.
unsigned choose_visible(const char *list, const struct gpu *all, unsigned count, const struct gpu **chosen);

// Appends the text of HSA_CU_MASK, with each visible GPU's place exchanged for the index of its card.
void renumber_cu_masks(const char *masks, const struct gpu *const *visible, unsigned count, struct text *renumbered);

// ---- the hooks, innermost first

// Each HSA function takes at most ten arguments, all of one integer register or stack word. On x86-64 one ten-word
// wrapper therefore fits them all: a callee ignores the words that it does not have.
enum { MOST_WORDS = 10 };
#define WORDS                                                                                                          \
    uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, uint64_t g, uint64_t h, uint64_t i,        \
        uint64_t j
#define WORD_NAMES a, b, c, d, e, f, g, h, i, j
#define GATHERED ((uint64_t[]){WORD_NAMES})
#define SPREAD(word)                                                                                                   \
    (word)[0], (word)[1], (word)[2], (word)[3], (word)[4], (word)[5], (word)[6], (word)[7], (word)[8], (word)[9]

void unknown_calls_start(void);
void translations_start(void);
void agent_hooks_start(void);
void memory_hooks_start(void);
void mapping_hooks_start(void);
void object_hooks_start(void);
void mapping_hooks_stop(void);
