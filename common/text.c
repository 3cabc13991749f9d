// Text buffers and escaping.
#include "common/text.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct text text_in(char *storage, size_t size) {
    storage[0] = '\0';
    return (struct text){.data = storage, .capacity = size, .fixed = true};
}

void text_free(struct text *text) {
    if (!text->fixed)
        free(text->data);
    *text = (struct text){0};
}

// Makes room for `length` more bytes and a NUL.
static bool reserve(struct text *text, size_t length) {
    if (text->truncated)
        return false;
    if (length < text->capacity - text->length)
        return true;
    size_t capacity = 2 * (text->length + length) + 64;
    char *data = text->fixed ? NULL : realloc(text->data, capacity);
    if (!data) {
        text->truncated = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

void text_append(struct text *text, const char *bytes, size_t length) {
    if (!reserve(text, length))
        return;
    memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_vprintf(struct text *text, const char *format, va_list arguments) {
    if (!reserve(text, 0))
        return;
    va_list again;
    va_copy(again, arguments);
    size_t room = text->capacity - text->length;
    int printed = vsnprintf(text->data + text->length, room, format, arguments);
    size_t length = printed < 0 ? 0 : printed;
    if (length >= room && reserve(text, length))
        vsnprintf(text->data + text->length, length + 1, format, again);
    text->length += text->truncated ? room - 1 : length;
    text->data[text->length] = '\0';
    va_end(again);
}

void text_printf(struct text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

// The length of the well-formed UTF-8 character at `string`, or 0.
static size_t decode_character(const char *string, uint32_t *character) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)string;
    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    *character &= 0x7f >> length;
    for (size_t index = 1; index < length; index++) {
        if ((bytes[index] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (bytes[index] & 0x3f);
    }
    bool surrogate = *character >= 0xd800 && *character < 0xe000;
    return *character < smallest[length] || *character > 0x10ffff || surrogate ? 0 : length;
}

// C0 and C1 controls, Unicode's line separators, and the marks that reverse the direction of text.
static bool is_control(uint32_t character) {
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
}

void text_escape(struct text *text, const char *string) {
    while (*string && !text->truncated) {
        uint32_t character;
        size_t length = decode_character(string, &character);
        if (length && !is_control(character)) {
            text_append(text, string, length);
            string += length;
        } else {
            text_printf(text, "\\x%02x", (unsigned char)*string++);
        }
    }
}

void text_json_string(struct text *text, const char *string) {
    if (!string) {
        text_append(text, "null", 4);
        return;
    }
    text_append(text, "\"", 1);
    while (*string && !text->truncated) {
        uint32_t character;
        size_t length = decode_character(string, &character);
        if (!length || is_control(character))
            text_printf(text, "\\u%04x", length ? character : 0xfffd);
        else if (character == '"' || character == '\\')
            text_printf(text, "\\%c", *string);
        else
            text_append(text, string, length);
        string += length ? length : 1;
    }
    text_append(text, "\"", 1);
}
