// The one JSON writer, for the shim, the simulator and the command.
#include "common/json.h"

#include <inttypes.h>

static void new_line(struct json *json, unsigned depth) { text_printf(&json->text, "\n%*s", (int)(2 * depth), ""); }

static void start_member(struct json *json, const char *key) {
    if (json->has_member)
        text_append(&json->text, ", ", json->depth > json->lined_depth ? 2 : 1);
    if (json->depth && json->depth <= json->lined_depth)
        new_line(json, json->depth);
    if (key) {
        text_json_string(&json->text, key);
        text_append(&json->text, ": ", 2);
    }
    json->has_member = true;
}

static void open_container(struct json *json, const char *key, bool is_array) {
    start_member(json, key);
    text_append(&json->text, is_array ? "[" : "{", 1);
    json->arrays = json->arrays << 1 | is_array;
    json->depth++;
    json->has_member = false;
}

void json_open_object(struct json *json, const char *key) { open_container(json, key, false); }
void json_open_array(struct json *json, const char *key) { open_container(json, key, true); }

void json_close(struct json *json) {
    if (json->has_member && json->depth <= json->lined_depth)
        new_line(json, json->depth - 1);
    json->has_member = --json->depth;
    text_append(&json->text, json->arrays & 1 ? "]\n" : "}\n", json->depth ? 1 : 2);
    json->arrays >>= 1;
}

void json_put_string(struct json *json, const char *key, const char *string) {
    start_member(json, key);
    text_json_string(&json->text, string);
}

void json_put_spelt(struct json *json, const char *key, const char *format, ...) {
    start_member(json, key);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&json->text, format, arguments);
    va_end(arguments);
}

void json_put_number(struct json *json, const char *key, uint64_t number) {
    json_put_spelt(json, key, "%" PRIu64, number);
}

void json_put_bool(struct json *json, const char *key, bool value) {
    json_put_spelt(json, key, "%s", value ? "true" : "false");
}
