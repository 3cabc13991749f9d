// Turns a kernel dispatch packet into a dispatch, with the checks that a GPU's firmware makes.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "sim/address_space.h"
#include "sim/driver/packets.h"
#include "sim/driver/report.h"
#include "sim/settings.h"

#define MAX_WORKGROUP_SIZE 1024

__attribute__((format(printf, 3, 4))) static enum queue_exception
refuse(struct dispatch *dispatch, enum queue_exception code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    dispatch->fault.kind = FAULT_PACKET;
    vsnprintf(dispatch->fault.cause, sizeof dispatch->fault.cause, format, arguments);
    va_end(arguments);
    return code;
}

static enum fence_scope fence(uint16_t header, unsigned shift) {
    unsigned scope = header >> shift & 3;
    return scope == HSA_FENCE_SCOPE_NONE ? FENCE_NONE : scope == HSA_FENCE_SCOPE_AGENT ? FENCE_AGENT : FENCE_SYSTEM;
}

static enum queue_exception check_sizes(struct dispatch *dispatch) {
    const uint16_t *group = dispatch->workgroup_size;
    const uint32_t *grid = dispatch->grid_size;
    uint64_t work_items = (uint64_t)group[0] * group[1] * group[2];
    if (work_items == 0)
        return refuse(dispatch, QUEUE_BAD_DIMENSIONS, "a workgroup of %u x %u x %u is empty in a grid of %u x %u x %u",
                      group[0], group[1], group[2], grid[0], grid[1], grid[2]);
    if (work_items > MAX_WORKGROUP_SIZE)
        return refuse(dispatch, QUEUE_WORKGROUP_TOO_LARGE, "a workgroup of %" PRIu64 " work-items is above %d",
                      work_items, MAX_WORKGROUP_SIZE);
    if (dispatch->group_segment_size > dispatch->gpu->lds_bytes)
        return refuse(dispatch, QUEUE_BAD_GROUP_SEGMENT, "the packet asks for %u bytes of LDS, and the GPU has %u",
                      dispatch->group_segment_size, dispatch->gpu->lds_bytes);
    return QUEUE_FINE;
}

// An extended packet has every other field of a dispatch where the plain one has it.
static enum queue_exception size_grid(struct dispatch *dispatch, const struct extended_dispatch_packet *packet) {
    const uint8_t *size = packet->cluster_size;
    const uint32_t counts[3] = {packet->clusters_x, packet->clusters_y, packet->clusters_z};
    if (size[0] != 1 || size[1] != 1 || size[2] != 1)
        return refuse(dispatch, QUEUE_BAD_DIMENSIONS, "a cluster of %u x %u x %u workgroups: %s has only 1 x 1 x 1",
                      size[0], size[1], size[2], dispatch->gpu->name);
    for (unsigned i = 0; i < 3; i++)
        if (__builtin_mul_overflow(counts[i], dispatch->workgroup_size[i], &dispatch->grid_size[i]))
            return refuse(dispatch, QUEUE_BAD_DIMENSIONS, "%u clusters of %u work-items do not fit in 32 bits",
                          counts[i], dispatch->workgroup_size[i]);
    return QUEUE_FINE;
}

enum queue_exception launch_prepare(struct launch *launch, const hsa_kernel_dispatch_packet_t *packet) {
    const struct queue *queue = launch->queue;
    struct dispatch *dispatch = &launch->dispatch;
    *dispatch = (struct dispatch){
        .gpu = &queue->device->gpu,
        .queue_id = queue->id,
        .queue_address = (uintptr_t)queue->shared,
        .packet_address = (uintptr_t)packet,
        .packet_index = queue->started,
        .grid_size = {packet->grid_size_x, packet->grid_size_y, packet->grid_size_z},
        .workgroup_size = {packet->workgroup_size_x, packet->workgroup_size_y, packet->workgroup_size_z},
        .group_segment_size = packet->group_segment_size,
        .private_segment_size = packet->private_segment_size,
        .kernarg_address = (uintptr_t)packet->kernarg_address,
        .kernel_object = packet->kernel_object,
        .acquire = fence(packet->header, HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE),
        .release = fence(packet->header, HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE),
        .cooperative = queue->cooperative || queue->shared->hsa_queue.type == HSA_QUEUE_TYPE_COOPERATIVE,
        .code_generation = code_generation(),
    };
    memcpy(dispatch->barred_units, queue->barred_units, sizeof dispatch->barred_units);
    launch->completion_signal = packet->completion_signal.handle;
    launch->name = NULL;

    const void *descriptor = address_space_pointer(dispatch->gpu->index, packet->kernel_object, 64);
    if (!descriptor)
        return refuse(dispatch, QUEUE_BAD_CODE, "the kernel object is not in mapped memory");
    memcpy(&dispatch->descriptor, descriptor, sizeof dispatch->descriptor);
    dispatch->entry = packet->kernel_object + dispatch->descriptor.kernel_code_entry_byte_offset;
    launch->name = kernel_name_find(dispatch);
    dispatch->name = launch->name ? launch->name->text : "(unknown)";
    dispatch->xnack = sim_settings()->xnack_rules && launch->name && launch->name->xnack;
    dispatch->hand_written = launch->name && launch->name->hand_written;
    dispatch->origins = launch->name ? launch->name->origins : 0;
    dispatch->internal = launch->name && launch->name->internal;
    dispatch->dma = dispatch->internal && dispatch->hand_written;
    if (dispatch->hand_written && !dispatch->internal)
        report_unchecked(launch->name);
    if (launch->name && launch->name->left_empty && sim_settings()->strict)
        return refuse(dispatch, QUEUE_BAD_CODE,
                      "rocPRIM left this kernel empty, since it was built for a generic target: build it for %s",
                      dispatch->gpu->name);
    enum queue_exception refusal = as_extended(packet) ? size_grid(dispatch, as_extended(packet)) : QUEUE_FINE;
    return refusal ? refusal : check_sizes(dispatch);
}
