// A stream's sizes are powers of two, so it holds less than four times the most that it needs at once.
#include "shim/hip/workspace.h"

enum { LEAST_SIZE = 4096 };
enum { LEFT_FREE = 64 << 20 }; // for what the work itself then loads and allocates

// It asks the card, since a virtual GPU tells of only a part of what is free.
static bool has_room(const struct chip *chip, size_t total, size_t size) {
    uint64_t available = 0;
    HSA(hsa_agent_get_info)(chip->agent, (hsa_agent_info_t)HSA_AMD_AGENT_INFO_MEMORY_AVAIL, &available);
    struct held_total held = held_memory_on(chip);
    return available >= size + LEFT_FREE && held.size + size <= total / CARD_PER_ALL_WORKSPACES &&
           held.count < MOST_WORKSPACES;
}

static hipError_t allocate(const struct position *position, size_t needed, struct held_memory **held) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const struct gpu *gpu = hip_device_gpu(position->device);
    if (!gpu)
        return hipErrorInvalidDevice;
    size_t size = position->graph ? needed : LEAST_SIZE, total = 0;
    while (size < needed)
        size *= 2;
    HSA(hsa_amd_memory_pool_get_info)(gpu->chip->memory, HSA_AMD_MEMORY_POOL_INFO_SIZE, &total);
    if (size > total / CARD_PER_WORKSPACE)
        return hipErrorOutOfMemory;
    if (!has_room(gpu->chip, total, size))
        held_memory_trim();
    pthread_mutex_lock(&lock);
    hipError_t error = has_room(gpu->chip, total, size) ? held_memory_make(position, size, held) : hipErrorOutOfMemory;
    pthread_mutex_unlock(&lock);
    return error;
}

static hipError_t complete(struct position *position) {
    hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
    hipError_t error =
        HIP(hipStreamGetCaptureInfo_v2)(position->stream, &status, &position->capture, &position->graph, NULL, NULL);
    if (error == hipSuccess && status == hipStreamCaptureStatusInvalidated)
        return hipErrorStreamCaptureInvalidated;
    return error == hipSuccess ? HIP(hipGetDevice)(&position->device) : error;
}

hipError_t workspace_acquire(hipStream_t stream, const struct recipe *recipe, size_t size,
                             struct workspace *workspace) {
    struct position position = {.stream = stream, .thread = pthread_self(), .recipe = *recipe};
    *workspace = (struct workspace){0};
    held_memory_collect();
    hipError_t error = complete(&position);
    if (error == hipSuccess && !(workspace->held = held_memory_reuse(&position, size)))
        error = allocate(&position, size, &workspace->held);
    if (workspace->held) {
        workspace->memory = workspace->held->memory;
        workspace->graph_memory = position.graph ? workspace->held->serial : 0;
    }
    return error;
}

void workspace_release(struct workspace *workspace) {
    if (workspace->held)
        held_memory_put_back(workspace->held);
    *workspace = (struct workspace){0};
}

void workspaces_forget_device(void) {
    int device;
    if (any_held_memory() && HIP(hipGetDevice)(&device) == hipSuccess)
        held_memory_forget(device);
}
