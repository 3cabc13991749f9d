// A tool library that works as rocprofiler does: it makes every queue an intercept queue, and sees each packet.
// It reports on stdout at exit. With PRIORITY defined it can be preloaded; without, HSA_TOOLS_LIB must name it.
#include <hsa/hsa.h>
#include <stdatomic.h>
#include <stdio.h>

// A function's place in its table. The first two words of a table are its version.
enum {
#define TABLE(name) TABLE_##name,
#define SLOT(name) SLOT_##name,
#include "shim/hsa/slots.def"
};
#define PLACE(root, index, table, name) (((void ***)(root))[2 + (index)] + 2 + SLOT_##name - TABLE_##table - 1)

typedef void packet_writer(const void *packets, uint64_t count);
typedef void packet_handler(const void *packets, uint64_t count, uint64_t index, void *data, packet_writer *write);

static __typeof__(hsa_queue_create) *create_intercept_queue;
static hsa_status_t (*register_handler)(hsa_queue_t *queue, packet_handler *handler, void *data);
static atomic_uint dispatches, most_lds;

#ifdef PRIORITY
const uint32_t HSA_AMD_TOOL_PRIORITY = PRIORITY;
#endif

static void see_packets(const void *packets, uint64_t count, uint64_t index, void *data, packet_writer *write) {
    for (const hsa_kernel_dispatch_packet_t *packet = packets, *end = packet + count; packet < end; packet++) {
        if ((packet->header & 0xff) != HSA_PACKET_TYPE_KERNEL_DISPATCH)
            continue;
        dispatches++;
        if (packet->group_segment_size > most_lds)
            most_lds = packet->group_segment_size;
    }
    write(packets, count);
}

static hsa_status_t create_queue(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                                 void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data,
                                 uint32_t private_size, uint32_t group_size, hsa_queue_t **queue) {
    hsa_status_t status = create_intercept_queue(agent, size, type, on_error, data, private_size, group_size, queue);
    return status == HSA_STATUS_SUCCESS ? register_handler(*queue, see_packets, NULL) : status;
}

bool OnLoad(void *root, uint64_t version, uint64_t failed_count, const char *const *failed) {
    create_intercept_queue = *PLACE(root, 1, AMD, hsa_amd_queue_intercept_create);
    register_handler = *PLACE(root, 1, AMD, hsa_amd_queue_intercept_register);
    *PLACE(root, 0, CORE, hsa_queue_create) = create_queue;
    return true;
}

__attribute__((destructor)) static void report(void) {
    printf("profiler saw %u dispatches with up to %u bytes of LDS\n", dispatches, most_lds);
}
