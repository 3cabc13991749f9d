// The dynamic LDS size in the NAME.json that Triton keeps beside NAME.hsaco.
// The functions that fill `bytes` return NULL, or what is wrong with the metadata.
#pragma once

#include <limits.h>

#include "cli/members.h"

// The top-level "shared", or 0 if there is none.
const char *triton_shared_bytes(const char *json, size_t size, uint64_t *bytes);

// The metadata beside `path`, or else beside the file that it leads to; NULL if there is none. `is_own` says that it
// is the former, and that the latter is another file.
const char *triton_find_metadata(const char *path, char storage[PATH_MAX], bool *is_own);
const char *triton_lds_of_file(const char *metadata, uint64_t *bytes);

// Members come in any order, so the first kernel has all the JSON files of `packed` read.
struct packed_metadata {
    struct span packed;
    struct unpacking *used;
    bool is_read, is_whole;
    ARRAY(struct packed_json) files;
};

// It leaves `bytes` alone for a member that has no metadata.
const char *triton_lds_of_member(struct packed_metadata *metadata, const char *name, uint64_t *bytes);
void packed_metadata_free(struct packed_metadata *metadata);
