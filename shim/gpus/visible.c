// Reads ROCR_VISIBLE_DEVICES as ROCr does. HIP applies HIP_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES to the result.
#include <stdlib.h>
#include <string.h>

#include "shim/gpus/handles.h"

// An index, or a prefix of exactly one UUID in either case.
static const struct gpu *gpu_named(const char *token, size_t length, const struct gpu *all, unsigned count) {
    if (length > strlen("GPU-") && !strncasecmp(token, "GPU-", strlen("GPU-"))) {
        const struct gpu *found = NULL;
        for (const struct gpu *gpu = all; gpu < all + count; gpu++) {
            if (strncasecmp(gpu->uuid, token, length) != 0 || !strcmp(gpu->uuid, "GPU-XX"))
                continue;
            if (found)
                return NULL;
            found = gpu;
        }
        return found;
    }
    char *end;
    long index = strtol(token, &end, 0);
    return length && end == token + length && index >= 0 && index < count ? &all[index] : NULL;
}

// The list ends at the first entry that is bad or repeated.
unsigned choose_visible(const char *list, const struct gpu *all, unsigned count, const struct gpu **chosen) {
    unsigned chosen_count = 0;
    for (; !list && chosen_count < count; chosen_count++)
        chosen[chosen_count] = &all[chosen_count];
    while (list && *list) {
        list += strspn(list, " \t\r\n");
        size_t whole = strcspn(list, ","), length = whole;
        while (length && strchr(" \t\r\n", list[length - 1]))
            length--;
        const struct gpu *gpu = gpu_named(list, length, all, count);
        for (unsigned index = 0; index < chosen_count; index++)
            gpu = chosen[index] == gpu ? NULL : gpu;
        if (!gpu)
            break;
        chosen[chosen_count++] = gpu;
        list += whole + (list[whole] == ',');
    }
    return chosen_count;
}
