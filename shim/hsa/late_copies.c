// Makes a copy after its call has returned.
//
// ROCr turns down a copy that no engine can serve, and HIP then makes it in another way. A caller that was told of
// success cannot, so here such a copy is made as plain linear pieces, for which ROCr falls back on a kernel.
#include <hsa/amd_hsa_signal.h>
#include <string.h>

#include "shim/hip_library.h"
#include "shim/hsa/chips.h"
#include "shim/hsa/copies.h"
#include "shim/log.h"

// A chip with no engine turns down every rectangle. HIP's one kernel is faster than a piece for each row.
static atomic_bool lacks_engines[MOST_CHIPS];

static bool has_pieces(const struct copy_operation *operation) {
    static const struct copy_operation blank;
    return operation->type <= COPY_BROADCAST && !memcmp(operation->rest, blank.rest, sizeof blank.rest);
}

bool copy_has_pieces(const struct copy *copy) {
    if (copy->kind == COPY_RECTANGLE)
        return !lacks_engines[chip_of_agent(copy->to_agent)->index];
    bool possible = true;
    for (size_t index = 0; possible && copy->kind == COPY_BATCH && index < copy->size; index++)
        possible = has_pieces(&copy->batch[index]);
    return possible;
}

// A part has one completion signal: it is an operation of a batch, or the whole of any other copy.
static size_t part_count(const struct copy *copy) { return copy->kind == COPY_BATCH ? copy->size : 1; }

static struct copy part_of(const struct copy *copy, size_t index) {
    if (copy->kind != COPY_BATCH)
        return *copy;
    const struct copy_operation *operation = &copy->batch[index];
    return (struct copy){.kind = COPY_BATCH, .batch = operation, .size = 1, .done = operation->completion_signal};
}

static size_t piece_count(const struct copy *part) {
    if (part->kind == COPY_RECTANGLE)
        return (size_t)part->range.y * part->range.z;
    return part->kind == COPY_BATCH && part->batch->num_entries ? part->batch->num_entries : 1;
}

static void *row_at(const hsa_pitched_ptr_t *area, hsa_dim3_t offset, size_t y, size_t z) {
    return (char *)area->base + offset.x + (offset.y + y) * area->pitch + (offset.z + z) * area->slice;
}

static struct copy piece_of(const struct copy *part, size_t index) {
    struct copy piece = *part;
    piece.kind = COPY_PLAIN;
    if (part->kind == COPY_RECTANGLE) {
        piece.to.base = row_at(&part->to, part->to_offset, index % part->range.y, index / part->range.y);
        piece.from.base = row_at(&part->from, part->from_offset, index % part->range.y, index / part->range.y);
        piece.from_agent = part->to_agent;
        piece.size = part->range.x;
    } else if (part->kind == COPY_BATCH) {
        const struct copy_operation *operation = part->batch;
        bool many_targets = operation->num_entries, many_sources = many_targets && operation->type != COPY_BROADCAST;
        piece.to.base = many_targets ? ((void **)operation->dst_list)[index] : operation->dst_list;
        piece.to_agent = many_targets ? operation->dst_agent_list[index] : operation->dst_agent;
        piece.from.base = many_sources ? ((void **)operation->src_list)[index] : operation->src_list;
        piece.from_agent = operation->src_agent;
        piece.size = many_sources ? ((size_t *)operation->size_list)[index] : (size_t)operation->size_list;
    }
    return piece;
}

bool copy_completes(const struct copy *copy, hsa_signal_t signal) {
    for (size_t index = 0; index < part_count(copy); index++)
        if (part_of(copy, index).done.handle == signal.handle)
            return true;
    return false;
}

static bool is_signal(hsa_signal_t signal) {
    return signal.handle && ((const amd_signal_t *)signal.handle)->kind == AMD_SIGNAL_KIND_USER;
}

static bool is_agent(hsa_agent_t agent) {
    hsa_device_type_t type;
    return chip_of_agent(agent) || HSA(hsa_agent_get_info)(agent, HSA_AGENT_INFO_DEVICE, &type) == HSA_STATUS_SUCCESS;
}

static bool is_sound_part(const struct copy *part) {
    const struct copy_operation *operation = part->batch;
    if (operation && !(operation->dst_list && operation->src_list && operation->size_list &&
                       operation->dst_agent_list && (operation->num_entries || operation->type != COPY_BROADCAST)))
        return false;
    if (!part->batch && !(part->to.base && part->from.base && piece_count(part)))
        return false;
    struct copy piece = piece_of(part, 0);
    return piece.size && is_signal(piece.done) && is_agent(piece.to_agent) && is_agent(piece.from_agent) &&
           (chip_of_agent(piece.to_agent) || chip_of_agent(piece.from_agent));
}

// ROCr cannot be asked by a copy of no bytes: a profiler below the shim would wait for that one's signal.
bool copy_is_sound(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies) {
    bool is_sound = copy->kind != COPY_BATCH || batch_is_readable(copy->batch, copy->size, COPY_LAST_LINEAR);
    for (size_t index = 0; is_sound && index < part_count(copy); index++) {
        struct copy part = part_of(copy, index);
        is_sound = is_sound_part(&part);
    }
    while (is_sound && count--)
        is_sound = is_signal(dependencies[count]);
    return is_sound;
}

static hsa_status_t copy_and_wait(struct copy piece, hsa_signal_t done) {
    HSA(hsa_signal_store_screlease)(piece.done = done, 1);
    hsa_status_t status = piece.size ? copy_submit(&piece, 0, NULL) : HSA_STATUS_ERROR_INVALID_ARGUMENT;
    hsa_signal_value_t value = 1;
    while (status == HSA_STATUS_SUCCESS && value > 0)
        value = HSA(hsa_signal_wait_scacquire)(done, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_ACTIVE);
    return value < 0 ? HSA_STATUS_ERROR : status;
}

// The last piece goes once the others have ended, and takes the part's signal.
static hsa_status_t submit_pieces(const struct copy *part) {
    hsa_signal_t done;
    hsa_status_t status = HSA(hsa_signal_create)(0, 0, NULL, &done);
    if (status != HSA_STATUS_SUCCESS)
        return status;
    size_t last = piece_count(part) - 1;
    for (size_t index = 0; index < last && status == HSA_STATUS_SUCCESS; index++)
        status = copy_and_wait(piece_of(part, index), done);
    HSA(hsa_signal_destroy)(done);
    struct copy piece = piece_of(part, last);
    return status != HSA_STATUS_SUCCESS ? status
           : piece.size                 ? copy_submit(&piece, 0, NULL)
                                        : HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

// HSA's sign of a failed copy is a negative signal. HIP's waits take that for success, and its barriers never pass it.
static void report_failure(const struct copy *part, hsa_status_t status) {
    log_warn("a copy failed after it had waited for earlier work: %s", hsa_status_text(status));
    if (library_is_loaded(&hip_library)) {
        hip_note_late_error(status == HSA_STATUS_ERROR_OUT_OF_RESOURCES ? hipErrorOutOfMemory : hipErrorLaunchFailure);
        HSA(hsa_signal_subtract_screlease)(part->done, 1);
    } else {
        HSA(hsa_signal_store_screlease)(part->done, -1);
    }
}

bool copy_submit_late(const struct copy *copy) {
    bool is_made = true;
    for (size_t index = 0; index < part_count(copy); index++) {
        struct copy part = part_of(copy, index);
        hsa_status_t status = copy_submit(&part, 0, NULL);
        if (part.kind == COPY_RECTANGLE && status == HSA_STATUS_ERROR_OUT_OF_RESOURCES)
            lacks_engines[chip_of_agent(part.to_agent)->index] = true;
        if (status != HSA_STATUS_SUCCESS && (!part.batch || has_pieces(part.batch)))
            status = submit_pieces(&part);
        if (status != HSA_STATUS_SUCCESS)
            report_failure(&part, status);
        is_made &= status == HSA_STATUS_SUCCESS;
    }
    return is_made;
}
