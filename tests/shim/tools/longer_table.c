// Lengthens AMD's table, and serves the newer slots that the runtime lacks from older functions.
//
// With -DLIKE_HIP_10, hsa_queue_create goes to slot 86. With -DMETADATA_RING, each queue claims to have one.
#include <hsa/amd_hsa_signal.h>

#include "longer_table.h"
#include "tool.h"

enum { SLOTS = 128, PAGE = 4096 };

// ROCr's exported functions keep their pointer to the old table, so each slot there jumps on to the same slot here.
__attribute__((visibility("hidden"))) struct {
    uint32_t major, bytes, step, reserved;
    void *slots[SLOTS];
} longer;
extern __attribute__((visibility("hidden"))) char jumps[SLOTS][8];
__asm__(".text; .balign 8; jumps: .set slot, 0; .rept 128; jmp *longer + 16 + 8 * slot(%rip); .balign 8;"
        ".set slot, slot + 1; .endr");

static void *amd_before[SLOTS];
#define AMD_BELOW(name) ((__typeof__(name) *)amd_before[NUMBER_##name])

void *amd_slot(unsigned number) { return longer.slots[number]; }

static hsa_status_t first_region(hsa_region_t region, void *found) {
    *(hsa_region_t *)found = region;
    return HSA_STATUS_INFO_BREAK;
}

// Nothing reads this one's ring, and its doorbell keeps what was stored.
static hsa_status_t create_idle(hsa_agent_t agent, hsa_queue_t **queue) {
    hsa_region_t region = {0};
    hsa_signal_t doorbell;
    hsa_status_t status = BELOW(hsa_agent_iterate_regions)(agent, first_region, &region);
    if (status != HSA_STATUS_INFO_BREAK)
        return status;
    OK(BELOW(hsa_signal_create)(-1, 0, NULL, &doorbell));
    return BELOW(hsa_soft_queue_create)(region, 64, HSA_QUEUE_TYPE_MULTI, HSA_QUEUE_FEATURE_KERNEL_DISPATCH, doorbell,
                                        queue);
}

static hsa_status_t create_one(hsa_agent_t agent, struct queue_descriptor *wanted) {
    wanted->queue = NULL;
    if (wanted->engine_type == ENGINE_SDMA)
        return create_idle(agent, &wanted->queue);
    if (amd_before[CREATE_QUEUES] && wanted->engine_type == ENGINE_COMPUTE)
        return ((create_queues *)amd_before[CREATE_QUEUES])(agent, wanted, 1);
    return BELOW(hsa_queue_create)(agent, wanted->queue_size_bytes / 64, wanted->type, wanted->callback,
                                   wanted->callback_data, UINT32_MAX, UINT32_MAX, &wanted->queue);
}

static hsa_status_t create_each(hsa_agent_t agent, struct queue_descriptor *descriptors, uint32_t count) {
    hsa_status_t first = HSA_STATUS_SUCCESS;
    for (uint32_t index = 0; index < count; index++) {
        hsa_status_t status = create_one(agent, &descriptors[index]);
        first = first ? first : status;
    }
    return first;
}

// Each handle is a copy of the one queue's, whose page also holds ROCr's pointer to its own object.
static hsa_status_t acquire(hsa_agent_t agent, hsa_queue_type32_t type, uint32_t priority, queue_callback *on_error,
                            void *data, uint64_t flags, hsa_queue_t **handle) {
    static hsa_queue_t *shared;
    hsa_status_t status =
        shared ? HSA_STATUS_SUCCESS : BELOW(hsa_queue_create)(agent, 64, type, on_error, data, 0, 0, &shared);
    if (status == HSA_STATUS_SUCCESS)
        *handle = memcpy(aligned_alloc(PAGE, PAGE), shared, PAGE);
    return status;
}

static hsa_status_t release(hsa_queue_t *handle) {
    explicit_bzero(handle, PAGE);
    return HSA_STATUS_SUCCESS;
}

// Only linear copies, and of a list only the last signals.
static hsa_status_t copy_each(const struct copy_operation *operations, uint32_t count, uint32_t dependency_count,
                              const hsa_signal_t *dependencies) {
    __auto_type copy = AMD_BELOW(hsa_amd_memory_async_copy);
    hsa_status_t status = HSA_STATUS_SUCCESS;
    for (const struct copy_operation *each = operations; each < operations + count && !status; each++) {
        if (!each->num_entries)
            status = copy(each->dst_list, each->dst_agent, each->src_list, each->src_agent, (size_t)each->size_list,
                          dependency_count, dependencies, each->completion_signal);
        else
            BELOW(hsa_signal_add_relaxed)(each->completion_signal, each->num_entries - 1);
        for (unsigned entry = 0; entry < each->num_entries && !status; entry++)
            status = copy(((void **)each->dst_list)[entry], each->dst_agent_list[entry],
                          ((void **)each->src_list)[entry], each->src_agent, ((size_t *)each->size_list)[entry],
                          dependency_count, dependencies, each->completion_signal);
    }
    return status;
}

static hsa_status_t create_in_future(hsa_agent_t agent, hsa_queue_t **queue) {
    return BELOW(hsa_queue_create)(agent, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, queue);
}

#ifdef METADATA_RING
static hsa_status_t get_info(hsa_queue_t *queue, hsa_queue_info_attribute_t attribute, void *value) {
    if ((int)attribute != QUEUE_INFO_METADATA_RING)
        return AMD_BELOW(hsa_amd_queue_get_info)(queue, attribute, value);
    *(void **)value = queue;
    return HSA_STATUS_SUCCESS;
}
#endif

#ifdef LIKE_HIP_10
hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, queue_callback *on_error,
                              void *data, uint32_t private_size, uint32_t group_size, hsa_queue_t **queue) {
    struct queue_descriptor wanted = {
        QUEUE_DESCRIPTOR_VERSION, .queue_size_bytes = size * 64, .priority = HSA_AMD_QUEUE_PRIORITY_NORMAL,
        .callback = on_error,     .callback_data = data,         .type = type};
    hsa_status_t status = ((create_queues *)amd_slot(CREATE_QUEUES))(agent, &wanted, 1);
    *queue = wanted.queue;
    fputs("stand-in: slot 86\n", stderr);
    return status;
}
#endif

static void start(struct table *root) {
    struct table *old = root->slots[AMD];
    size_t count = (old->bytes - sizeof *old) / sizeof *old->slots;
    memcpy(amd_before, old->slots, count * sizeof *old->slots);
    memcpy(&longer, old, old->bytes);
    longer.bytes = sizeof longer;
    for (size_t slot = 0; slot < count; slot++)
        old->slots[slot] = jumps[slot];
    root->slots[AMD] = &longer;

    longer.slots[ACQUIRE_COUNTED] = amd_before[ACQUIRE_COUNTED] ?: (void *)acquire;
    longer.slots[RELEASE_COUNTED] = amd_before[RELEASE_COUNTED] ?: (void *)release;
    longer.slots[BATCH_COPY] = copy_each; // ROCr's own needs a copy engine
    longer.slots[CREATE_QUEUES] = create_each;
    longer.slots[FUTURE_CREATE] = create_in_future;
#ifdef METADATA_RING
    longer.slots[NUMBER_hsa_amd_queue_get_info] = get_info;
#endif
}
