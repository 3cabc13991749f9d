// ROCr tells the GPU of a memory fault and the queue of any other, but never the program counter. So this can name only
// the kernels, and what a debugger's program counter is to be looked up with. Then the error takes its usual course.
#include "shim/hsa/faults.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "shim/hsa/hostcalls.h"
#include "shim/hsa/packets.h"
#include "shim/hsa/variants.h"
#include "shim/log.h"

struct fault {
    hsa_agent_t agent; // or
    uint64_t doorbell;
    struct timespec deadline; // a thread that holds a lock may be waiting for the GPU that has stopped
};

static void name_variant(const struct variant *variant) {
    log_warn("kernel %s was running in rewritten form at the GPU's error, with its entry at 0x%" PRIx64
             "; a listing in ROCSHIM_DUMP's folder takes an offset from there back to the original's",
             variant->kernel->metadata->name, variant->handle + variant->rewrite->result.entry_offset);
}

// The packets that have not ended and have nothing to wait for are those up to the next barrier bit. Nothing starts
// behind a barrier packet, or behind any other that launches no kernel.
static void search_queue(const struct queue *queue, void *context) {
    const struct fault *fault = context;
    if (queue->chip->agent.handle != fault->agent.handle && queue->doorbell.handle != fault->doorbell)
        return;
    uint64_t end = HSA(hsa_queue_load_write_index_scacquire)(queue->hsa), last = 0;
    for (uint64_t index = HSA(hsa_queue_load_read_index_scacquire)(queue->hsa); index < end; index++) {
        const hsa_kernel_dispatch_packet_t *packet = &queue->ring[index & (queue->size - 1)];
        if (packet_type(packet) == HSA_PACKET_TYPE_INVALID) // it has just ended
            continue;
        if (!is_dispatch(packet) || (last && packet->header >> HSA_PACKET_HEADER_BARRIER & 1))
            return;
        if (packet->kernel_object != last)
            variants_visit(last = packet->kernel_object, name_variant, &fault->deadline);
    }
}

static void report(struct fault fault) {
    hostcalls_collect();
    fault.deadline.tv_sec = time(NULL) + 2;
    queues_visit(search_queue, &fault, &fault.deadline);
}

// Any answer but success leaves the event to the other handlers, and to ROCr.
static hsa_status_t on_event(const hsa_amd_event_t *event, void *unused) {
    (void)unused;
    if (event->event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT)
        report((struct fault){.agent = event->memory_fault.agent});
    return HSA_STATUS_ERROR;
}

void faults_start(void) { HSA(hsa_amd_register_system_event_handler)(on_event, NULL); }

// One for each callback and argument. ROCr may call it until the process ends.
struct watch {
    queue_callback *on_error;
    void *data;
    struct watch *next;
};

static void on_queue_error(hsa_status_t status, hsa_queue_t *hsa, void *context) {
    const struct watch *watch = context;
    report((struct fault){.doorbell = hsa->doorbell_signal.handle});
    watch->on_error(status, hsa, watch->data);
}

void faults_watch(queue_callback **on_error, void **data) {
    static struct watch *_Atomic watches;
    if (!*on_error || *on_error == on_queue_error)
        return;
    struct watch *watch = watches;
    while (watch && (watch->on_error != *on_error || watch->data != *data))
        watch = watch->next;
    if (!watch) {
        if (!(watch = malloc(sizeof *watch)))
            return;
        *watch = (struct watch){*on_error, *data, watches};
        while (!atomic_compare_exchange_weak(&watches, &watch->next, watch))
            continue;
    }
    *on_error = on_queue_error;
    *data = watch;
}

void faults_unwatch(queue_callback **on_error, void **data) {
    if (*on_error != on_queue_error)
        return;
    const struct watch *watch = *data;
    *on_error = watch->on_error;
    *data = watch->data;
}
