// Growable arrays, and byte ranges that are checked before they are read.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY(type)                                                                                                    \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }

// Makes room for `more` items. `items` is the address of the array's pointer. On failure the array is unchanged.
static inline bool array_grow(void *items, size_t count, size_t *capacity, size_t more, size_t item_size) {
    if (more <= *capacity - count)
        return true;
    size_t wanted = count + more + count / 2 + 16;
    void *block;
    memcpy(&block, items, sizeof block);
    if (!(block = reallocarray(block, wanted, item_size)))
        return false;
    memcpy(items, &block, sizeof block);
    *capacity = wanted;
    return true;
}

// Both yield false when memory runs out.
#define ARRAY_RESERVE(array, more)                                                                                     \
    array_grow((void *)&(array)->items, (array)->count, &(array)->capacity, more, sizeof(__typeof__(*(array)->items)))
#define ARRAY_PUSH(array, ...)                                                                                         \
    (ARRAY_RESERVE(array, 1) && ((array)->items[(array)->count] = (__VA_ARGS__), (array)->count += 1))

struct span {
    const uint8_t *bytes;
    size_t size;
};

// The `size` bytes at `offset`; `bytes` is NULL unless all of them lie within `whole`.
static inline struct span span_part(struct span whole, uint64_t offset, uint64_t size) {
    if (!whole.bytes || offset > whole.size || size > whole.size - offset)
        return (struct span){0};
    return (struct span){whole.bytes + offset, size};
}

static inline struct span span_from(struct span whole, uint64_t offset) {
    return span_part(whole, offset, whole.size - offset);
}

static inline bool span_read(struct span whole, uint64_t offset, void *value, size_t size) {
    struct span part = span_part(whole, offset, size);
    if (part.bytes)
        memcpy(value, part.bytes, size);
    return part.bytes;
}

static inline bool span_starts_with(struct span whole, const char *text) {
    return whole.bytes && whole.size >= strlen(text) && !memcmp(whole.bytes, text, strlen(text));
}

static inline bool span_equals(struct span whole, const char *text) {
    return whole.size == strlen(text) && span_starts_with(whole, text);
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment) {
    return (value + alignment - 1) / alignment * alignment;
}
