// Turns down asynchronous copies, as ROCr does when it has no engine for one or no memory for a queue.
#include "tool.h"

bool engine_copies_fail, plain_copies_fail;
unsigned copies_failed;

static __typeof__(hsa_amd_memory_async_copy) *plain_below;
static __typeof__(hsa_amd_memory_async_copy_on_engine) *engine_below;

static bool fails(bool is_asked, size_t size) {
    copies_failed += is_asked && size;
    return is_asked && size;
}

static hsa_status_t plain(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size,
                          uint32_t count, const hsa_signal_t *dependencies, hsa_signal_t done) {
    return fails(plain_copies_fail, size)
               ? HSA_STATUS_ERROR_OUT_OF_RESOURCES
               : plain_below(to, to_agent, from, from_agent, size, count, dependencies, done);
}

static hsa_status_t on_engine(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size,
                              uint32_t count, const hsa_signal_t *dependencies, hsa_signal_t done,
                              hsa_amd_sdma_engine_id_t engine, bool force) {
    return fails(engine_copies_fail, size)
               ? HSA_STATUS_ERROR_INVALID_ARGUMENT
               : engine_below(to, to_agent, from, from_agent, size, count, dependencies, done, engine, force);
}

static void start(struct table *root) {
    struct table *amd = root->slots[AMD];
    plain_below = amd->slots[NUMBER_hsa_amd_memory_async_copy];
    engine_below = amd->slots[NUMBER_hsa_amd_memory_async_copy_on_engine];
    amd->slots[NUMBER_hsa_amd_memory_async_copy] = plain;
    amd->slots[NUMBER_hsa_amd_memory_async_copy_on_engine] = on_engine;
}
