// Stands where rocprofiler-sdk does, and prints the LDS size of each dispatch that it is shown.
//
// It has that library's two ways. By default it keeps each queue's write index to itself, and reads the packets up to
// there when the doorbell rings. With -DINTERCEPT it hands out ROCr's intercept queues.
#include "longer_table.h"
#include "tool.h"

static void print(const hsa_kernel_dispatch_packet_t *packet) {
    if ((packet->header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH)
        fprintf(stderr, "profiler: %u bytes of LDS\n", packet->group_segment_size);
}

#ifdef INTERCEPT
typedef void handler(const hsa_kernel_dispatch_packet_t *packets, uint64_t count, uint64_t index, void *data,
                     void (*pass_on)(const void *packets, uint64_t count));
static __typeof__(hsa_queue_create) *create_intercepted;
static hsa_status_t (*register_handler)(hsa_queue_t *queue, handler *function, void *data);

static void intercept(const hsa_kernel_dispatch_packet_t *packets, uint64_t count, uint64_t index, void *data,
                      void (*pass_on)(const void *packets, uint64_t count)) {
    for (uint64_t each = 0; each < count; each++)
        print(&packets[each]);
    pass_on(packets, count);
}

static hsa_status_t create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, queue_callback *on_error,
                           void *data, uint32_t private_size, uint32_t group_size, hsa_queue_t **queue) {
    return create_intercepted(agent, size, type, on_error, data, private_size, group_size, queue)
               ?: register_handler(*queue, intercept, NULL);
}

static hsa_status_t create_described(hsa_agent_t agent, struct queue_descriptor *wanted, uint32_t count) {
    CHECK(count == 1);
    return create(agent, wanted->queue_size_bytes / 64, wanted->type, wanted->callback, wanted->callback_data,
                  UINT32_MAX, UINT32_MAX, &wanted->queue);
}

static void start(struct table *root) {
    struct table *amd = root->slots[AMD];
    create_intercepted = amd->slots[NUMBER_hsa_amd_queue_intercept_create];
    register_handler = amd->slots[NUMBER_hsa_amd_queue_intercept_register];
    core->slots[NUMBER_hsa_queue_create] = create;
    if ((char *)&amd->slots[NUMBER_hsa_amd_queue_create] < (char *)amd + amd->bytes)
        amd->slots[NUMBER_hsa_amd_queue_create] = create_described;
}
#else
// One thread launches, on one queue.
static const hsa_queue_t *watched;
static uint64_t kept;

static uint64_t load(const hsa_queue_t *queue) {
    return queue == watched ? kept : BELOW(hsa_queue_load_write_index_scacquire)(queue);
}

static uint64_t swap(const hsa_queue_t *queue, uint64_t expected, uint64_t value) {
    CHECK(load(queue) == expected && (!watched || watched == queue));
    watched = queue;
    kept = value;
    return expected;
}

static void ring(hsa_signal_t signal, hsa_signal_value_t value) {
    if (watched && signal.handle == watched->doorbell_signal.handle) {
        for (uint64_t index = BELOW(hsa_queue_load_write_index_scacquire)(watched); index < kept; index++)
            print(packet_at(watched, index));
        BELOW(hsa_queue_store_write_index_screlease)(watched, kept);
    }
    BELOW(hsa_signal_store_screlease)(signal, value);
}

static hsa_status_t destroy(hsa_queue_t *queue) {
    watched = queue == watched ? NULL : watched;
    return BELOW(hsa_queue_destroy)(queue);
}

static void start(struct table *root) {
    core->slots[NUMBER_hsa_queue_load_write_index_scacquire] = load;
    core->slots[NUMBER_hsa_queue_cas_write_index_scacq_screl] = swap;
    core->slots[NUMBER_hsa_signal_store_screlease] = ring;
    core->slots[NUMBER_hsa_queue_destroy] = destroy;
}
#endif
