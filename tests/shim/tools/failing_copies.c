// Turns down asynchronous copies, as ROCr does when it has no engine for one or no memory for a queue. It also
// counts them, and can pretend that an engine has copied a rectangle.
// With FAILS_BY_SIGNAL, a plain copy is accepted, and its signal goes negative.
#include "tool.h"

bool engine_copies_fail, plain_copies_fail, has_engines;
unsigned copies_failed, copies_seen, copies_with_dependencies;

static __typeof__(hsa_amd_memory_async_copy) *plain_below;
static __typeof__(hsa_amd_memory_async_copy_on_engine) *engine_below;
static __typeof__(hsa_amd_memory_async_copy_rect) *rectangle_below;

static bool fails(bool is_asked, size_t size) {
    copies_failed += is_asked && size;
    return is_asked && size;
}

static hsa_status_t plain(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size,
                          uint32_t count, const hsa_signal_t *dependencies, hsa_signal_t done) {
    copies_seen++;
    copies_with_dependencies += count && size;
#ifdef FAILS_BY_SIGNAL
    if (fails(plain_copies_fail, size)) {
        BELOW(hsa_signal_store_screlease)(done, -1);
        return HSA_STATUS_SUCCESS;
    }
#endif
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

static hsa_status_t rectangle(const hsa_pitched_ptr_t *to, const hsa_dim3_t *to_offset, const hsa_pitched_ptr_t *from,
                              const hsa_dim3_t *from_offset, const hsa_dim3_t *range, hsa_agent_t agent,
                              hsa_amd_copy_direction_t direction, uint32_t count, const hsa_signal_t *dependencies,
                              hsa_signal_t done) {
    if (!has_engines)
        return rectangle_below(to, to_offset, from, from_offset, range, agent, direction, count, dependencies, done);
    BELOW(hsa_signal_subtract_screlease)(done, 1);
    return HSA_STATUS_SUCCESS;
}

static void start(struct table *root) {
    struct table *amd = root->slots[AMD];
    plain_below = amd->slots[NUMBER_hsa_amd_memory_async_copy];
    engine_below = amd->slots[NUMBER_hsa_amd_memory_async_copy_on_engine];
    amd->slots[NUMBER_hsa_amd_memory_async_copy] = plain;
    amd->slots[NUMBER_hsa_amd_memory_async_copy_on_engine] = on_engine;
    rectangle_below = amd->slots[NUMBER_hsa_amd_memory_async_copy_rect];
    amd->slots[NUMBER_hsa_amd_memory_async_copy_rect] = rectangle;
}
