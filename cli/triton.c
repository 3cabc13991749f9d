// Picks the dynamic LDS size out of the metadata that Triton writes beside a kernel. Python writes that file, and may
// put NaN or Infinity in it, which json-c takes.
#include <json-c/json.h>
#include <string.h>

#include "cli/triton.h"

const char *triton_shared_bytes(const char *json, size_t size, uint64_t *bytes) {
    enum { LARGEST = 1 << 20 };
    static const char mark[] = "\ufeff"; // some editors begin a file with it
    *bytes = 0;
    if (size > LARGEST)
        return "it is larger than 1M";
    if (size >= sizeof mark - 1 && !memcmp(json, mark, sizeof mark - 1))
        json += sizeof mark - 1, size -= sizeof mark - 1;
    struct json_tokener *tokener = json_tokener_new();
    if (!tokener)
        return "out of memory";
    struct json_object *metadata = size ? json_tokener_parse_ex(tokener, json, (int)size) : NULL, *shared;
    bool whole = metadata && json_tokener_get_parse_end(tokener) == size;
    json_tokener_free(tokener);
    const char *problem = whole ? NULL : "it is cut short, or is not JSON";
    if (whole && json_object_object_get_ex(metadata, "shared", &shared)) {
        // A number above INT64_MAX is read as that, which is too large for any GPU too.
        if (json_object_is_type(shared, json_type_int) && json_object_get_int64(shared) >= 0)
            *bytes = json_object_get_int64(shared);
        else
            problem = "its \"shared\" is not a whole number of bytes";
    }
    json_object_put(metadata);
    return problem;
}
