// Builds text in a fixed or a growing buffer, and escapes what users wrote for logs and for JSON.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

// `{0}` is an empty text that grows on the heap; release it with text_free. `data` ends in a NUL unless it is NULL.
struct text {
    char *data;
    size_t length, capacity;
    bool fixed;     // the storage is the caller's
    bool truncated; // something did not fit, or memory ran out; nothing is appended after that
};

// A text in the caller's storage. It never allocates.
struct text text_in(char *storage, size_t size);
void text_free(struct text *text);

void text_append(struct text *text, const char *bytes, size_t length);
void text_printf(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_vprintf(struct text *text, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));

// Appends `string` so that it stays on one line and cannot steer a terminal: controls and bad UTF-8 become `\xNN`.
void text_escape(struct text *text, const char *string);

// Appends `string` as a JSON string, with its quotes. Bad UTF-8 becomes U+FFFD, and NULL becomes `null`.
void text_json_string(struct text *text, const char *string);
