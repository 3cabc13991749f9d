// How much free memory the GPUs of one card report, and what the shim says when it has run out.
//
// A program that spreads its data by what is free must not count the card several times. So the first GPU that it sees
// on the card reports all that is free, and the further ones a small part.
#include <stdlib.h>

#include "shim/gpus/handles.h"
#include "shim/log.h"

// The further GPUs together report a sixteenth of the card, and none less than a quarter of its part of that.
enum { SMALL_PART = 16, LEAST_OF_PART = 4 };

static const struct gpu *_Atomic first_seen[MOST_CHIPS]; // by chip; NULL while that is not known

void gpus_note_seen(const struct gpu *const *seen, unsigned count) {
    const struct gpu *first[MOST_CHIPS] = {0};
    while (count--)
        if (seen[count])
            first[seen[count]->chip->index] = seen[count];
    for (unsigned index = 0; index < chip_count; index++)
        first_seen[index] = first[index];
}

// Where HIP or OpenCL is to choose among the visible GPUs, any of them may be the first until HIP has been asked.
void free_memory_start(void) {
    static const char *const choices[] = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", NULL};
    bool is_chosen = false;
    for (const char *const *name = choices; *name; name++) {
        const char *list = getenv(*name);
        is_chosen |= list && *list;
    }
    gpus_note_seen(visible_gpus, is_chosen ? 0 : visible_count);
}

// A further GPU's figure falls by what it allocates, as on a card of its own, but stays above nothing.
size_t free_memory_shown(const struct gpu *gpu, size_t on_card) {
    if (settings()->split_gpu_memory)
        return on_card < memory_left(gpu) ? on_card : memory_left(gpu);
    const struct gpu *first = first_seen[gpu->chip->index];
    if (!first || first == gpu)
        return on_card;
    size_t divisor = (size_t)SMALL_PART * (gpus_on_chip(gpu->chip) - 1), taken = memory_taken(gpu);
    size_t part = (on_card + taken) / divisor, least = on_card / divisor / LEAST_OF_PART;
    return part > taken + least ? part - taken : least;
}

// Allocators probe by failing, so each GPU speaks once.
static bool is_first_failure(const struct gpu *gpu) {
    static atomic_bool has_failed[MOST_CHIPS];
    return !atomic_exchange(&has_failed[gpu->index], true);
}

void explain_used_up_share(const struct gpu *gpu, size_t bytes) {
    if (is_first_failure(gpu))
        log_warn("GPU %u cannot allocate %zu bytes: it has %zu left of its share of a card. ROCSHIM_GPU_MEMORY=shared "
                 "lets it use the whole card",
                 gpu->index, bytes, memory_left(gpu));
}

// It stays silent if the GPU has filled the card by itself. Up to a small part goes to code, queues and the driver.
void explain_full_card(const struct gpu *gpu, size_t bytes) {
    size_t total = 0, available = 0, others = 0, own = memory_taken(gpu);
    HSA(hsa_amd_memory_pool_get_info)(gpu->chip->memory, HSA_AMD_MEMORY_POOL_INFO_SIZE, &total);
    HSA(hsa_agent_get_info)(gpu->chip->agent, (int)HSA_AMD_AGENT_INFO_MEMORY_AVAIL, &available);
    for (const struct gpu *other = gpus; other < gpus + gpu_count; other++)
        others += other != gpu && other->chip == gpu->chip ? memory_taken(other) : 0;
    bool others_here_fill_it = others > total / SMALL_PART / LEAST_OF_PART && bytes <= available + others;
    bool would_fit_alone = bytes <= total && own + bytes <= total - total / SMALL_PART;
    if (gpus_on_chip(gpu->chip) > 1 && (others_here_fill_it || would_fit_alone) && is_first_failure(gpu))
        log_warn("GPU %u cannot allocate %zu bytes: %u GPUs share the memory of one card, which has %zu bytes free. In "
                 "this process the others hold %zu. ROCSHIM_GPUS=off shows only the real GPUs, and "
                 "ROCSHIM_GPU_MEMORY=split gives each a share",
                 gpu->index, bytes, gpus_on_chip(gpu->chip), available, others);
}
