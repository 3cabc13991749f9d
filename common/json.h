// Writes JSON, one member at a time. The writer places commas, quotes and line ends. `key` is NULL inside an array
// and for the document itself.
#pragma once

#include <stdint.h>

#include "common/text.h"

// Start with `{.lined_depth = N}`. The caller may take and empty `text` at any point, and frees it.
struct json {
    struct text text;
    unsigned lined_depth; // members down to this depth get a line each; 0 keeps the document on one line
    unsigned depth;       // of the open objects and arrays, up to 64
    uint64_t arrays;      // a bit for each of those, innermost lowest: whether it is an array
    bool has_member;      // of the innermost
};

void json_open_object(struct json *json, const char *key);
void json_open_array(struct json *json, const char *key);

// Closes the innermost object or array. The document ends in a newline.
void json_close(struct json *json);

// NULL is written as `null`, and bad UTF-8 as U+FFFD.
void json_put_string(struct json *json, const char *key, const char *string);
void json_put_number(struct json *json, const char *key, uint64_t number);
void json_put_bool(struct json *json, const char *key, bool value);

// A value that the format spells as JSON. It must use no floating point, whose spelling follows the host's locale.
void json_put_spelt(struct json *json, const char *key, const char *format, ...) __attribute__((format(printf, 3, 4)));
