// Finds a kernel's metadata, on disk or in a packed file.
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/mapping.h"
#include "cli/triton.h"

static bool name_metadata(const char *kernel, char metadata[PATH_MAX]) {
    return has_suffix(kernel, ".hsaco") &&
           snprintf(metadata, PATH_MAX, "%.*s.json", (int)(strlen(kernel) - strlen(".hsaco")), kernel) < PATH_MAX;
}

// A link that leads nowhere counts, so that reading it fails.
static bool has_metadata(const char *kernel, char metadata[PATH_MAX]) {
    struct stat status;
    return name_metadata(kernel, metadata) && (!lstat(metadata, &status) || errno != ENOENT);
}

const char *triton_find_metadata(const char *path, char storage[PATH_MAX], bool *is_own) {
    char real[PATH_MAX], other[PATH_MAX];
    bool has_other = realpath(path, real) && has_metadata(real, other), has_own = has_metadata(path, storage);
    *is_own = has_own && !(has_other && is_same_file(storage, other));
    return has_own ? storage : has_other ? memcpy(storage, other, strlen(other) + 1) : NULL;
}

const char *triton_lds_of_file(const char *metadata, uint64_t *bytes) {
    struct span json;
    const char *cause = map_file(metadata, &json);
    if (!cause) {
        cause = triton_shared_bytes((const char *)json.bytes, json.size, bytes);
        unmap_file(json);
    }
    return cause;
}

struct packed_json {
    char *name;
    const char *problem;
    uint64_t bytes;
};

static bool is_json(const char *name, struct span head) {
    (void)head;
    return has_suffix(name, ".json") && strlen(name) < PATH_MAX;
}

static void note_json(void *context, const char *name, struct span contents) {
    struct packed_metadata *metadata = context;
    struct packed_json json = {.name = strdup(name)};
    json.problem = contents.size ? triton_shared_bytes((const char *)contents.bytes, contents.size, &json.bytes)
                                 : "it is empty, or a link within the archive";
    if (!json.name || !ARRAY_PUSH(&metadata->files, json)) {
        free(json.name);
        metadata->is_whole = false;
    }
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const struct packed_json *)left)->name, ((const struct packed_json *)right)->name);
}

// This reading stands beside the one that met the kernel, at the same depth.
static void read_all(struct packed_metadata *metadata) {
    struct text cause = {0};
    metadata->is_read = metadata->is_whole = true;
    metadata->used->depth--;
    struct member_visitor visitor = {is_json, note_json, metadata, .takes_links = true};
    if (!visit_members(metadata->packed, visitor, metadata->used, &cause))
        metadata->is_whole = false;
    metadata->used->depth++;
    text_free(&cause);
    if (metadata->files.count)
        qsort(metadata->files.items, metadata->files.count, sizeof(struct packed_json), by_name);
}

const char *triton_lds_of_member(struct packed_metadata *metadata, const char *name, uint64_t *bytes) {
    char wanted[PATH_MAX];
    if (!name_metadata(name, wanted))
        return NULL;
    if (!metadata->is_read)
        read_all(metadata);
    const struct packed_json key = {.name = wanted}, *json = NULL;
    if (metadata->files.count)
        json = bsearch(&key, metadata->files.items, metadata->files.count, sizeof key, by_name);
    if (!json)
        return metadata->is_whole ? NULL : "it may be in the part that cannot be read";
    *bytes = json->bytes;
    return json->problem;
}

void packed_metadata_free(struct packed_metadata *metadata) {
    for (size_t index = 0; index < metadata->files.count; index++)
        free(metadata->files.items[index].name);
    free(metadata->files.items);
}
