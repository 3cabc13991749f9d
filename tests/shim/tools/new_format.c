// Makes HIP one that launches through packets of vendor format 9, and the GPU one that takes them. With
// -DLATER it does so once `uses_new_format` is set.
#include "tool.h"

enum { FORMAT = 9 };
#ifdef LATER
bool uses_new_format;
#else
bool uses_new_format = true;
#endif

static __thread struct {
    const hsa_queue_t *queue;
    uint64_t first, end;
} reserved;

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t *queue, uint64_t count) {
    reserved.queue = queue;
    reserved.first = ABOVE(hsa_queue_add_write_index_screlease)(queue, count);
    reserved.end = reserved.first + count;
    return reserved.first;
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
    bool rings = reserved.queue && reserved.queue->doorbell_signal.handle == signal.handle;
    // Once the shim has let go of a queue, the GPU may be reading the packet already.
    bool is_held = rings && BELOW(hsa_queue_load_write_index_scacquire)(reserved.queue) <= reserved.first;
    for (; uses_new_format && is_held && reserved.first < reserved.end; reserved.first++) {
        hsa_kernel_dispatch_packet_t *packet = packet_at(reserved.queue, reserved.first);
        if ((packet->header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
            packet->header = (packet->header & 0xff00) | HSA_PACKET_TYPE_VENDOR_SPECIFIC;
            packet->setup = packet->setup << 8 | FORMAT;
        }
    }
    if (rings)
        reserved.queue = NULL;
    ABOVE(hsa_signal_store_screlease)(signal, value);
}

static uint64_t publish(const hsa_queue_t *queue, uint64_t first, uint64_t end) {
    for (uint64_t index = first; index < end; index++) {
        hsa_kernel_dispatch_packet_t *packet = packet_at(queue, index);
        if ((packet->header & 0xff) == HSA_PACKET_TYPE_VENDOR_SPECIFIC && (packet->setup & 0xff) == FORMAT) {
            packet->header = (packet->header & 0xff00) | HSA_PACKET_TYPE_KERNEL_DISPATCH;
            packet->setup >>= 8;
        }
    }
    return BELOW(hsa_queue_cas_write_index_scacq_screl)(queue, first, end);
}

static void start(struct table *root) { core->slots[NUMBER_hsa_queue_cas_write_index_scacq_screl] = publish; }
