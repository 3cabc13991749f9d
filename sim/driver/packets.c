// The packet processor: starts a queue's packets in order, and retires them.
//
// Dispatches without the barrier bit run side by side. Any other packet waits for all that came before it.
#include "sim/driver/packets.h"

#include <hsa/hsa_ext_amd.h>
#include <inttypes.h>
#include <stdlib.h>

#include "sim/address_space.h"
#include "sim/driver/events.h"
#include "sim/driver/report.h"
#include "sim/log.h"
#include "sim/settings.h"

#define BARRIER_DEPENDENCIES 5

enum verdict { DONE, WAITING, BROKEN };

static hsa_kernel_dispatch_packet_t *packet_at(const struct queue *queue, uint64_t index) {
    return &queue->ring[index % queue->ring_packets];
}

static void retire_finished(struct queue *queue) {
    while (queue->retired < queue->started && !queue->launches[queue->retired % MAX_IN_FLIGHT].running) {
        __atomic_store_n(&packet_at(queue, queue->retired)->header, HSA_PACKET_TYPE_INVALID, __ATOMIC_RELEASE);
        __atomic_store_n(&queue->shared->read_dispatch_id, ++queue->retired, __ATOMIC_RELEASE);
    }
}

void packets_stop(struct queue *queue) {
    queue->stopped = true;
    for (unsigned i = 0; i < MAX_IN_FLIGHT; i++)
        atomic_store(&queue->launches[i].dispatch.cancelled, true);
}

// As on a GPU, the queue stops, the packet never completes, and ROCr tells the program.
static void fail_launch(struct launch *launch, enum queue_exception code) {
    struct queue *queue = launch->queue;
    const struct dispatch_fault *fault = &launch->dispatch.fault;
    report_fault(&launch->dispatch, launch->name);
    packets_stop(queue);
    if (fault->kind == FAULT_MEMORY) {
        struct memory_region region;
        bool mapped = address_space_find(queue->device->gpu.index, fault->address, &region);
        events_report_memory_fault(queue->device, fault->address, mapped && !(region.flags & MEMORY_WRITABLE));
    } else {
        signal_exception(queue, code);
    }
}

static enum queue_exception code_of(enum fault_kind kind) {
    if (kind == FAULT_TRAP || kind == FAULT_DEADLOCK)
        return QUEUE_TRAP;
    return kind == FAULT_PACKET ? QUEUE_BAD_CODE : QUEUE_ILLEGAL_INSTRUCTION;
}

void packet_finish(struct launch *launch) {
    struct queue *queue = launch->queue;
    launch->running = false;
    queue->running--;
    if (!queue->stopped && launch->dispatch.fault.kind != FAULT_NONE)
        fail_launch(launch, code_of(launch->dispatch.fault.kind));
    if (!queue->stopped) {
        report_stats(&launch->dispatch, launch->name);
        retire_finished(queue);
        signal_complete(queue, launch->completion_signal, launch->start_time);
    }
    free(launch->dispatch.lds_bins);
    kernel_name_release(launch->name);
}

static enum packet_step start_dispatch(struct queue *queue, const hsa_kernel_dispatch_packet_t *packet,
                                       struct launch **for_engine) {
    struct launch *launch = &queue->launches[queue->started % MAX_IN_FLIGHT];
    struct dispatch *dispatch = &launch->dispatch;
    launch->queue = queue;
    enum queue_exception refusal = launch_prepare(launch, packet);
    if (refusal && queue->running == 0)
        fail_launch(launch, refusal);
    if (refusal || !scratch_ready(queue, dispatch)) {
        kernel_name_release(launch->name);
        return queue->scratch == SCRATCH_REQUESTED ? PACKET_POLLING : PACKET_NONE;
    }

    dispatch->lds_bins = report_lds_bins(dispatch);
    launch->start_time = gpu_clock();
    launch->running = true;
    queue->running++;
    queue->started++;
    bool empty = !dispatch->grid_size[0] || !dispatch->grid_size[1] || !dispatch->grid_size[2];
    if (!empty && (sim_settings()->execute || dispatch->internal))
        *for_engine = launch;
    else
        packet_finish(launch);
    return PACKET_STARTED;
}

static enum verdict refuse_packet(struct queue *queue, enum queue_exception code, const char *what, uint64_t value) {
    sim_log("GPU %u (%s): packet %" PRIu64 " of queue %u has %s %#" PRIx64, queue->device->gpu.index,
            queue->device->gpu.name, queue->started, queue->id, what, value);
    packets_stop(queue);
    signal_exception(queue, code);
    return BROKEN;
}

static enum verdict check_barrier(struct queue *queue, const hsa_barrier_and_packet_t *packet, bool needs_all) {
    unsigned waiting = 0, met = 0;
    for (unsigned i = 0; i < BARRIER_DEPENDENCIES; i++) {
        uint64_t signal = packet->dep_signal[i].handle;
        int64_t value;
        if (!signal)
            continue;
        if (!signal_read(queue, signal, &value))
            return refuse_packet(queue, QUEUE_BAD_PACKET, "the unmapped signal", signal);
        waiting += value != 0;
        met += value == 0;
    }
    return !waiting || (met && !needs_all) ? DONE : WAITING;
}

static enum verdict check_barrier_value(struct queue *queue, const hsa_amd_barrier_value_packet_t *packet) {
    int64_t value;
    if (!packet->signal.handle)
        return DONE;
    if (!signal_read(queue, packet->signal.handle, &value))
        return refuse_packet(queue, QUEUE_BAD_VENDOR_PACKET, "the unmapped signal", packet->signal.handle);
    value &= packet->mask;
    switch (packet->cond) {
    case HSA_SIGNAL_CONDITION_EQ: return value == packet->value ? DONE : WAITING;
    case HSA_SIGNAL_CONDITION_NE: return value != packet->value ? DONE : WAITING;
    case HSA_SIGNAL_CONDITION_LT: return value < packet->value ? DONE : WAITING;
    case HSA_SIGNAL_CONDITION_GTE: return value >= packet->value ? DONE : WAITING;
    default: return refuse_packet(queue, QUEUE_BAD_VENDOR_PACKET, "the unknown condition", packet->cond);
    }
}

// The packet's second to fifth words jump to a buffer of commands. ROCr sends one to invalidate the caches after it has
// loaded code. Others write memory, launch kernels or read counters, and must not count as done.
static enum verdict run_pm4(struct queue *queue, const uint32_t *packet) {
    enum { NOP = 0x10, ACQUIRE_MEM = 0x58, TYPE_3 = 3 };
    uint64_t address = (uint64_t)(packet[3] & 0xffff) << 32 | (packet[2] & ~3U);
    uint32_t count = packet[4] & 0xfffff;
    const uint32_t *words = address_space_pointer(queue->device->gpu.index, address, count * sizeof *words);
    if (!words)
        return refuse_packet(queue, QUEUE_BAD_VENDOR_PACKET, "the unmapped PM4 buffer", address);
    for (uint32_t at = 0; at < count; at += (words[at] >> 16 & 0x3fff) + 2) {
        unsigned opcode = words[at] >> 8 & 0xff;
        if (words[at] >> 30 != TYPE_3 || (opcode != NOP && opcode != ACQUIRE_MEM))
            return refuse_packet(queue, QUEUE_BAD_VENDOR_PACKET, "the unsimulated PM4 command", opcode);
    }
    code_changed();
    return DONE;
}

static enum verdict run_vendor_packet(struct queue *queue, const void *packet) {
    unsigned format = ((const hsa_amd_vendor_packet_header_t *)packet)->AmdFormat;
    if (format == VENDOR_BARRIER_VALUE)
        return check_barrier_value(queue, packet);
    if (format != VENDOR_PM4)
        return refuse_packet(queue, QUEUE_BAD_VENDOR_PACKET, "the unknown vendor format", format);
    return run_pm4(queue, packet);
}

static enum packet_step run_other(struct queue *queue, const hsa_kernel_dispatch_packet_t *packet, unsigned type) {
    enum verdict verdict;
    if (type == HSA_PACKET_TYPE_BARRIER_AND || type == HSA_PACKET_TYPE_BARRIER_OR)
        verdict = check_barrier(queue, (const void *)packet, type == HSA_PACKET_TYPE_BARRIER_AND);
    else if (type == HSA_PACKET_TYPE_VENDOR_SPECIFIC)
        verdict = run_vendor_packet(queue, packet);
    else
        verdict = refuse_packet(queue, QUEUE_BAD_PACKET, "the unknown type", type);
    if (verdict != DONE)
        return verdict == WAITING ? PACKET_POLLING : PACKET_NONE;

    uint64_t signal = packet->completion_signal.handle; // every type has it in the same place
    queue->started++;
    retire_finished(queue);
    signal_complete(queue, signal, signal ? gpu_clock() : 0);
    return PACKET_STARTED;
}

// While it waits for its dependency it holds up the packets behind it, but not the dispatches that are running.
static enum packet_step start_extended(struct queue *queue, const hsa_kernel_dispatch_packet_t *packet,
                                       struct launch **for_engine) {
    const hsa_barrier_and_packet_t barrier = {.dep_signal = {{as_extended(packet)->dependency}}};
    enum verdict verdict = check_barrier(queue, &barrier, true);
    if (verdict != DONE)
        return verdict == WAITING ? PACKET_POLLING : PACKET_NONE;
    return start_dispatch(queue, packet, for_engine);
}

enum packet_step packet_start(struct queue *queue, struct launch **launch) {
    *launch = NULL;
    if (queue->stopped || queue->suspended)
        return PACKET_NONE;
    if (!scratch_settled(queue))
        return queue->running ? PACKET_NONE : PACKET_POLLING;
    if (queue->started >= __atomic_load_n(&queue->shared->write_dispatch_id, __ATOMIC_ACQUIRE) ||
        queue->started - queue->retired >= MAX_IN_FLIGHT)
        return PACKET_NONE;

    const hsa_kernel_dispatch_packet_t *packet = packet_at(queue, queue->started);
    uint16_t header = __atomic_load_n(&packet->header, __ATOMIC_ACQUIRE);
    unsigned type = header & 0xff;
    bool is_extended = type == HSA_PACKET_TYPE_VENDOR_SPECIFIC && as_extended(packet);
    bool is_dispatch = type == HSA_PACKET_TYPE_KERNEL_DISPATCH || is_extended;
    bool runs_alone = !is_dispatch || (header & 1U << HSA_PACKET_HEADER_BARRIER) || queue->cooperative;
    if (type == HSA_PACKET_TYPE_INVALID || (runs_alone && queue->running))
        return PACKET_NONE;
    if (is_extended)
        return start_extended(queue, packet, launch);
    return is_dispatch ? start_dispatch(queue, packet, launch) : run_other(queue, packet, type);
}
