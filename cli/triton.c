// Picks the dynamic LDS size out of the metadata that Triton writes beside a kernel.
#include <ctype.h>
#include <string.h>

#include "cli/inputs.h"

static const char *after_string(const char *at, const char *end) {
    for (at++; at < end && *at != '"'; at++)
        at += *at == '\\' && at + 1 < end;
    return at < end ? at + 1 : end;
}

static const char *after_blanks(const char *at, const char *end) {
    while (at < end && isspace((unsigned char)*at))
        at++;
    return at;
}

// A value too large for 32 bits is too large for any GPU, however much larger.
static bool read_value(const char *at, const char *end, uint64_t *bytes) {
    if (at == end || !isdigit((unsigned char)*at))
        return false;
    for (*bytes = 0; at < end && isdigit((unsigned char)*at); at++)
        *bytes = *bytes > UINT32_MAX ? *bytes : *bytes * 10 + (*at - '0');
    at = after_blanks(at, end);
    return at == end || *at == ',' || *at == '}';
}

const char *triton_shared_bytes(const char *json, size_t size, uint64_t *bytes) {
    static const char key[] = "\"shared\"";
    long depth = 0;
    bool closed = false;
    *bytes = 0;
    for (const char *at = json, *end = json + size, *next; at < end; at = next) {
        next = *at == '"' ? after_string(at, end) : at + 1;
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        closed |= !depth && (*at == '}' || *at == ']');
        if (depth != 1 || next - at != sizeof key - 1 || memcmp(at, key, sizeof key - 1) != 0)
            continue;
        const char *colon = after_blanks(next, end);
        if (colon < end && *colon == ':' && !read_value(after_blanks(colon + 1, end), end, bytes))
            return "its \"shared\" is not a whole number of bytes";
    }
    return closed && !depth ? NULL : "it is cut short, or is not JSON";
}
