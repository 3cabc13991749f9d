// Hooks ROCr's asynchronous copies, and turns each call into a value.
#include "shim/hsa/copies.h"
#include "shim/hsa/table.h"

#define LINEAR_COPY                                                                                                    \
    .to.base = to, .to_agent = to_agent, .from.base = (void *)from, .from_agent = from_agent, .size = size, .done = done

HSA_HOOK(hsa_status_t, hsa_amd_memory_async_copy,
         (void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size, uint32_t count,
          const hsa_signal_t *dependencies, hsa_signal_t done)) {
    return copy_hold_or_submit(&(struct copy){.kind = COPY_PLAIN, LINEAR_COPY}, count, dependencies);
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_async_copy_on_engine,
         (void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size, uint32_t count,
          const hsa_signal_t *dependencies, hsa_signal_t done, hsa_amd_sdma_engine_id_t engine, bool force_engine)) {
    struct copy copy = {.kind = COPY_ON_ENGINE, LINEAR_COPY, .engine = engine, .force_engine = force_engine};
    return copy_hold_or_submit(&copy, count, dependencies);
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_async_copy_rect,
         (const hsa_pitched_ptr_t *to, const hsa_dim3_t *to_offset, const hsa_pitched_ptr_t *from,
          const hsa_dim3_t *from_offset, const hsa_dim3_t *range, hsa_agent_t agent, hsa_amd_copy_direction_t direction,
          uint32_t count, const hsa_signal_t *dependencies, hsa_signal_t done)) {
    if (!to || !to_offset || !from || !from_offset || !range)
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    struct copy copy = {.kind = COPY_RECTANGLE, .to = *to, .from = *from, .to_agent = agent, .done = done};
    copy.to_offset = *to_offset;
    copy.from_offset = *from_offset;
    copy.range = *range;
    copy.direction = direction;
    return copy_hold_or_submit(&copy, count, dependencies);
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_async_batch_copy, BATCH_COPY_PARAMETERS) {
    struct copy copy = {.kind = COPY_BATCH, .batch = operations, .size = count};
    return copy_hold_or_submit(&copy, dependency_count, dependencies);
}

hsa_status_t copy_submit(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies) {
    switch (copy->kind) {
    case COPY_BATCH: return HSA_NEXT(hsa_amd_memory_async_batch_copy)(copy->batch, copy->size, count, dependencies);
    case COPY_PLAIN:
        return HSA_NEXT(hsa_amd_memory_async_copy)(copy->to.base, copy->to_agent, copy->from.base, copy->from_agent,
                                                   copy->size, count, dependencies, copy->done);
    case COPY_ON_ENGINE:
        return HSA_NEXT(hsa_amd_memory_async_copy_on_engine)(copy->to.base, copy->to_agent, copy->from.base,
                                                             copy->from_agent, copy->size, count, dependencies,
                                                             copy->done, copy->engine, copy->force_engine);
    default:
        return HSA_NEXT(hsa_amd_memory_async_copy_rect)(&copy->to, &copy->to_offset, &copy->from, &copy->from_offset,
                                                        &copy->range, copy->to_agent, copy->direction, count,
                                                        dependencies, copy->done);
    }
}

void copy_calls_start(void) {
    held_copies_start();
    copy_signals_start();
    HSA_INSTALL(hsa_amd_memory_async_copy);
    HSA_INSTALL(hsa_amd_memory_async_copy_on_engine);
    HSA_INSTALL(hsa_amd_memory_async_copy_rect);
    HSA_INSTALL(hsa_amd_memory_async_batch_copy);
}
