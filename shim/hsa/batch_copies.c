// Checks and duplicates batches of copies.
#include "shim/hsa/batch_copies.h"

#include <stdlib.h>
#include <string.h>

#include "shim/unknowns.h"

bool batch_is_readable(const struct copy_operation *operations, uint32_t count, unsigned last_type) {
    for (uint32_t index = 0; operations && index < count; index++) {
        const struct copy_operation *operation = &operations[index];
        bool known = operation->version == COPY_OPERATION_VERSION && operation->type <= COPY_RECTANGLES;
        if (!known)
            note_unknown("it passes as it is, and fails on a virtual GPU", "a batched copy of version %u and type %u",
                         operation->version, operation->type);
        if (!known || operation->type > last_type)
            return false;
    }
    return operations && count;
}

// Every list is of words. A missing one is ROCr's to reject.
static void *take_list(uint64_t **space, const void *list, size_t count) {
    void *copy = list ? memcpy(*space, list, count * sizeof **space) : NULL;
    *space += count;
    return copy;
}

struct copy_operation *batch_duplicate(const struct copy_operation *operations, uint32_t count, bool whole) {
    size_t words = 0;
    for (uint32_t index = 0; index < count; index++)
        words += (size_t)operations[index].num_entries * (whole ? 4 : 1);
    struct copy_operation *copies = malloc(count * sizeof *copies + words * sizeof(uint64_t));
    if (!copies)
        return NULL;
    uint64_t *space = mempcpy(copies, operations, count * sizeof *copies);
    for (struct copy_operation *copy = copies; copy < copies + count; copy++) {
        if (!copy->num_entries)
            continue;
        copy->dst_agent_list = take_list(&space, copy->dst_agent_list, copy->num_entries);
        if (whole)
            copy->dst_list = take_list(&space, copy->dst_list, copy->num_entries);
        if (whole && copy->type != COPY_BROADCAST) {
            copy->src_list = take_list(&space, copy->src_list, copy->num_entries);
            copy->size_list = take_list(&space, copy->size_list, copy->num_entries);
        }
    }
    return copies;
}
