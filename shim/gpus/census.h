// The GPUs that ROCr would list, from the driver's topology alone. Nothing here starts ROCr.
#pragma once

#include "shim/hsa/gpu_list.h"
#include "shim/settings.h"

struct census {
    struct chip cards[MOST_CHIPS]; // those that this process may use; only `index` and `supported` are set
    struct gpu gpus[MOST_CHIPS];   // without agents
    unsigned card_count, gpu_count;
    bool has_bus[256]; // of every card of the node, usable or not
};

// The real GPUs alone. With `direct`, it asks the kernel itself and so wakes no other preload.
void take_census(struct census *census, bool direct);
unsigned count_real_gpus(void);

// The same under these settings: the cards that ROCSHIM_GPUS_FROM leaves, and then the virtual GPUs.
void foresee_gpus(struct census *census, const struct settings *chosen, bool direct);

// What is foreseen, or once ROCr has started, what it lists. Each GPU's `chip` then points to the real one.
void find_gpus(struct census *census, const struct settings *chosen);

// ROCR_VISIBLE_DEVICES where it picks the cards that get virtual GPUs, and otherwise NULL.
const char *list_of_cards(const struct settings *chosen);
