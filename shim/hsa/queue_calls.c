// The calls that create and destroy queues.
#include "shim/hsa/faults.h"
#include "shim/hsa/queues.h"
#include "shim/unknowns.h"

// A tool below the shim may serve one of these calls by another. Only the outermost tells what the queue is.
static THREAD_LOCAL unsigned depth;
#define MAKE(call)                                                                                                     \
    ({                                                                                                                 \
        depth++;                                                                                                       \
        hsa_status_t made = call;                                                                                      \
        depth--;                                                                                                       \
        made;                                                                                                          \
    })

bool queue_is_being_made(void) { return depth; }

static enum queue_kind kind_of(hsa_queue_type32_t type) {
    return type == HSA_QUEUE_TYPE_COOPERATIVE ? QUEUE_COOPERATIVE : QUEUE_OWN;
}

// A queue that cannot be followed is not handed out.
static hsa_status_t follow(hsa_status_t status, struct holder holder, const struct chip *chip, enum queue_kind kind) {
    if (status != HSA_STATUS_SUCCESS || depth || queue_hold(&holder, chip, kind))
        return status;
    hsa_status_t (*give_back)(hsa_queue_t *) =
        kind == QUEUE_COUNTED ? hsa_functions[SLOT_hsa_amd_counted_queue_release] : HSA(hsa_queue_destroy);
    give_back(holder.hsa);
    return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

#define CREATE(name, parameters, arguments, kind)                                                                      \
    HSA_HOOK(hsa_status_t, name, parameters) {                                                                         \
        struct holder holder = {.on_error = on_error, .on_error_data = data};                                          \
        faults_watch(&on_error, &data);                                                                                \
        hsa_status_t status = MAKE(HSA_NEXT(name) arguments);                                                          \
        holder.hsa = status ? NULL : *hsa;                                                                             \
        return follow(status, holder, chip_of_agent(agent), kind);                                                     \
    }
CREATE(hsa_queue_create, QUEUE_PARAMETERS, QUEUE_ARGUMENTS, kind_of(type))
CREATE(hsa_amd_queue_intercept_create, QUEUE_PARAMETERS, QUEUE_ARGUMENTS, kind_of(type))
CREATE(hsa_amd_counted_queue_acquire, COUNTED_PARAMETERS, COUNTED_ARGUMENTS, QUEUE_COUNTED)

HSA_HOOK(hsa_status_t, hsa_soft_queue_create,
         (hsa_region_t region, uint32_t size, hsa_queue_type32_t type, uint32_t features, hsa_signal_t doorbell,
          hsa_queue_t **hsa)) {
    hsa_status_t status = HSA_NEXT(hsa_soft_queue_create)(region, size, type, features, doorbell, hsa);
    return follow(status, (struct holder){.hsa = status ? NULL : *hsa}, NULL, QUEUE_OWN);
}

// ROCr leaves them as they were when it rejects the whole batch.
uint32_t prepare_descriptors(struct queue_descriptor *descriptors, uint32_t count) {
    uint32_t known = 0;
    while (descriptors && known < count && descriptors[known].version == QUEUE_DESCRIPTOR_VERSION)
        descriptors[known++].queue = NULL;
    return known;
}

static hsa_status_t follow_described(struct queue_descriptor *descriptor, const struct chip *chip) {
    bool computes = descriptor->engine_type == ENGINE_COMPUTE;
    if (!computes && descriptor->engine_type != ENGINE_SDMA && chip) {
        note_unknown("it is treated as one that no known call created", "a queue of engine type %u",
                     descriptor->engine_type);
        return HSA_STATUS_SUCCESS;
    }
    struct holder holder = {descriptor->queue, descriptor->callback, descriptor->callback_data, NULL};
    hsa_status_t status = follow(HSA_STATUS_SUCCESS, holder, computes ? chip : NULL, kind_of(descriptor->type));
    if (status != HSA_STATUS_SUCCESS)
        descriptor->queue = NULL;
    return status;
}

// A batch can succeed in part. Its status is the first error.
HSA_HOOK(hsa_status_t, hsa_amd_queue_create,
         (hsa_agent_t agent, struct queue_descriptor *descriptors, uint32_t count)) {
    uint32_t known = prepare_descriptors(descriptors, count);
    for (uint32_t index = 0; index < known; index++)
        faults_watch(&descriptors[index].callback, &descriptors[index].callback_data);
    hsa_status_t status = MAKE(HSA_NEXT(hsa_amd_queue_create)(agent, descriptors, count));
    for (uint32_t index = 0; index < known; index++)
        faults_unwatch(&descriptors[index].callback, &descriptors[index].callback_data);
    if (status == HSA_STATUS_SUCCESS && known < count)
        note_unknown("its queue is treated as one that no known call created", "a queue descriptor of version %u",
                     descriptors[known].version);
    for (uint32_t index = 0; index < known; index++) {
        hsa_status_t followed =
            descriptors[index].queue ? follow_described(&descriptors[index], chip_of_agent(agent)) : HSA_STATUS_SUCCESS;
        status = status == HSA_STATUS_SUCCESS ? followed : status;
    }
    return status;
}

// The record goes first, since another thread may be given the same addresses at once. Its variants go last.
HSA_HOOK(hsa_status_t, hsa_queue_destroy, (hsa_queue_t * hsa)) {
    struct queue *ended = queue_release(hsa, true);
    queue_end_edits(ended);
    hsa_status_t status = HSA_NEXT(hsa_queue_destroy)(hsa);
    queue_free(ended);
    return status;
}

// ROCr keeps the queue, and what runs on it, for the next holder.
HSA_HOOK(hsa_status_t, hsa_amd_counted_queue_release, (hsa_queue_t * hsa)) {
    queue_release(hsa, false);
    return HSA_NEXT(hsa_amd_counted_queue_release)(hsa);
}

void queue_calls_start(void) {
    HSA_INSTALL(hsa_queue_create);
    HSA_INSTALL(hsa_soft_queue_create);
    HSA_INSTALL(hsa_amd_queue_intercept_create);
    HSA_INSTALL(hsa_amd_queue_create);
    HSA_INSTALL(hsa_amd_counted_queue_acquire);
    HSA_INSTALL(hsa_amd_counted_queue_release);
    HSA_INSTALL(hsa_queue_destroy);
}
