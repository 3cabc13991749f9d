// Lists the visible GPUs as agents, and gives each virtual one an identity of its own.
#include <stdlib.h>
#include <string.h>

#include "shim/gpus/handles.h"
#include "shim/hsa/newer.h"

struct listing {
    hsa_status_t (*visit)(hsa_agent_t agent, void *data);
    void *data;
};

// The visible GPUs all take the place of the first real one.
static hsa_status_t list_agent(hsa_agent_t agent, void *context) {
    const struct listing *listing = context;
    const struct chip *chip = chip_of_agent(agent);
    if (!chip)
        return listing->visit(agent, listing->data);
    hsa_status_t status = HSA_STATUS_SUCCESS;
    for (unsigned index = 0; !chip->index && index < visible_count && status == HSA_STATUS_SUCCESS; index++)
        status = listing->visit(visible_gpus[index]->agent, listing->data);
    return status;
}

HSA_HOOK(hsa_status_t, hsa_iterate_agents, (hsa_status_t(*visit)(hsa_agent_t, void *), void *data)) {
    return HSA_NEXT(hsa_iterate_agents)(visit ? list_agent : NULL, &(struct listing){visit, data});
}

HSA_HOOK(hsa_status_t, hsa_agent_get_info, (hsa_agent_t agent, hsa_agent_info_t attribute, void *value)) {
    hsa_status_t status = HSA_NEXT(hsa_agent_get_info)(agent, attribute, value);
    const struct gpu *gpu = status == HSA_STATUS_SUCCESS ? gpu_of_agent(agent) : NULL;
    switch (gpu ? (int)attribute : -1) {
    case HSA_AMD_AGENT_INFO_BDFID: *(uint32_t *)value = gpu->pci_address; break;
    case HSA_AMD_AGENT_INFO_UUID: memcpy(value, gpu->uuid, strlen(gpu->uuid) + 1); break;
    case AGENT_INFO_CUID: ((uint8_t *)value)[0] ^= gpu->is_virtual ? gpu->index : 0; break;
    case HSA_AMD_AGENT_INFO_MEMORY_AVAIL: *(uint64_t *)value = free_memory_shown(gpu, *(uint64_t *)value); break;
    }
    return status;
}

// ROCr keeps each of these callbacks until it shuts down, and has no call to remove one.
struct callback {
    void *function, *data;
    struct callback *next;
};

static struct callback *keep_callback(void *function, void *data) {
    static struct callback *_Atomic all;
    struct callback *callback = function ? malloc(sizeof *callback) : NULL;
    if (callback)
        *callback = (struct callback){function, data, atomic_exchange(&all, callback)};
    return callback;
}

// Each kind of event that has an agent starts with it. A fault cannot be traced to one virtual GPU.
static hsa_status_t relay_event(const hsa_amd_event_t *event, void *context) {
    const struct callback *callback = context;
    hsa_amd_event_t shown = *event;
    shown.memory_fault.agent = shown_agent(event->memory_fault.agent, NULL);
    return ((hsa_amd_system_event_callback_t)callback->function)(&shown, callback->data);
}

HSA_HOOK(hsa_status_t, hsa_amd_register_system_event_handler, (hsa_amd_system_event_callback_t handler, void *data)) {
    struct callback *callback = keep_callback((void *)handler, data);
    return HSA_NEXT(hsa_amd_register_system_event_handler)(callback ? relay_event : handler,
                                                           callback ? callback : data);
}

typedef void queue_notifier(const hsa_queue_t *queue, hsa_agent_t agent, void *data);

static void relay_queue(const hsa_queue_t *queue, hsa_agent_t agent, void *context) {
    const struct callback *callback = context;
    ((queue_notifier *)callback->function)(queue, shown_agent(agent, NULL), callback->data);
}

HSA_HOOK(hsa_status_t, hsa_amd_runtime_queue_create_register, (queue_notifier * notify, void *data)) {
    struct callback *callback = keep_callback((void *)notify, data);
    return HSA_NEXT(hsa_amd_runtime_queue_create_register)(callback ? relay_queue : notify, callback ? callback : data);
}

void agent_hooks_start(void) {
    HSA_INSTALL(hsa_iterate_agents);
    HSA_INSTALL(hsa_agent_get_info);
    HSA_INSTALL(hsa_amd_register_system_event_handler);
    HSA_INSTALL(hsa_amd_runtime_queue_create_register);
}
