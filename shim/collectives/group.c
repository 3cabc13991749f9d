// Each thread's group of calls. RCCL's own group is opened and closed with it, so one group may hold calls for both.
#include "shim/collectives/group.h"

#include <stdarg.h>
#include <stdio.h>

#include "shim/collectives/errors.h"
#include "shim/collectives/founding.h"
#include "shim/collectives/stream_order.h"

struct group {
    unsigned depth;
    ncclResult_t error;
    struct communicator *foundings;
    struct operation *first, *last;
};

static __thread struct group group;

bool group_is_open(void) { return group.depth > 0; }

void group_start(void) { group.depth++; }

static void keep_first(ncclResult_t *kept, ncclResult_t result) {
    if (*kept == ncclSuccess || (*kept == ncclInProgress && result != ncclSuccess))
        *kept = result;
}

// Returns whether that was the outermost level.
static bool leave_level(void) {
    bool outermost = group.depth == 1;
    group.depth -= group_is_open();
    return outermost;
}

void group_abandon(void) {
    if (!leave_level())
        return;
    operations_free(group.first);
    group = (struct group){.foundings = group.foundings};
}

static ncclResult_t run_group(ncclResult_t (*end_in_rccl)(void)) {
    struct group ended = group;
    ncclResult_t result = ended.error;
    group = (struct group){0};
    foundings_launch(ended.foundings);
    if (end_in_rccl)
        keep_first(&result, end_in_rccl());
    for (struct communicator *each = ended.foundings, *next; each; each = next) {
        next = each->founding->next;
        keep_first(&result, founding_finish(each));
    }
    if (result == ncclSuccess || result == ncclInProgress)
        keep_first(&result, batches_issue(ended.first));
    else
        operations_free(ended.first);
    return result;
}

ncclResult_t group_end(ncclResult_t (*end_in_rccl)(void)) {
    if (leave_level())
        return run_group(end_in_rccl);
    return end_in_rccl ? end_in_rccl() : group.depth ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t group_add_founding(struct communicator *communicator) {
    communicator->founding->next = group.foundings;
    group.foundings = communicator;
    return group_is_open() ? ncclSuccess : run_group(NULL);
}

ncclResult_t group_add_operation(struct operation *operation) {
    *(group.last ? &group.last->next : &group.first) = operation;
    group.last = operation;
    return group_is_open() ? ncclSuccess : run_group(NULL);
}

ncclResult_t refuse_call(ncclResult_t error, const char *format, ...) {
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    report_error("%s: %s", nccl_call->name, cause);
    if (group_is_open())
        keep_first(&group.error, error);
    return error;
}
