#include "shim/mosaic/prints.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shim/log.h"

enum { MOST_FLAGS = 5, MOST_DIGITS = 4 };

struct counts {
    uint32_t used, capacity;
};

bool prints_prepare(struct call *call) {
    struct counts *counts = call->argument.prints;
    return !counts ||
           call_try(call, "clear its prints",
                    HIP(hipMemsetD32Async)(&counts->used, 0, 1, call->stream)
                        ?: HIP(hipMemsetD32Async)(&counts->capacity, (int)call->print_words, 1, call->stream));
}

// A conversion as printf reads it: `%`, flags, width and precision in `head`, then a length, then the letter.
struct conversion {
    int head, size; // both 0 if the text starts with none that takes a number
    char letter;
    unsigned bits;
};

static struct conversion conversion_at(const char *text) {
    size_t flags = strspn(text + 1, "-+ #0"), width = strspn(text + 1 + flags, "0123456789");
    const char *next = text + 1 + flags + width;
    size_t precision = *next == '.' ? strspn(++next, "0123456789") : 0;
    const char *length = next + precision, *letter = length + strspn(length, "hljzt");
    if (flags > MOST_FLAGS || width > MOST_DIGITS || precision > MOST_DIGITS || letter - length > 2 || !*letter ||
        !strchr("diouxXcpaAeEfFgG", *letter))
        return (struct conversion){0};
    unsigned bits = letter == length ? 32 : *length != 'h' ? 64 : letter - length == 1 ? 16 : 8;
    return (struct conversion){(int)(length - text), (int)(letter + 1 - text), *letter, bits};
}

static void show_value(const char *text, struct conversion conversion, uint64_t value) {
    char format[MOST_FLAGS + 2 * MOST_DIGITS + sizeof "%.lld"];
    snprintf(format, sizeof format, "%.*s%s%c", conversion.head, text, strchr("diouxX", conversion.letter) ? "ll" : "",
             conversion.letter);
    unsigned spare = 64 - conversion.bits;
    double real;
    memcpy(&real, &value, sizeof real);
    if (strchr("di", conversion.letter))
        printf(format, (long long)(value << spare) >> spare);
    else if (strchr("ouxX", conversion.letter))
        printf(format, (unsigned long long)(value << spare) >> spare);
    else if (conversion.letter == 'c')
        printf(format, (int)value);
    else if (conversion.letter == 'p')
        printf(format, (void *)value);
    else
        printf(format, real);
}

static void show_record(const char *text, const uint64_t *values, size_t count) {
    while (*text) {
        struct conversion conversion = *text == '%' && count ? conversion_at(text) : (struct conversion){0};
        if (conversion.size) {
            show_value(text, conversion, *values++);
            text += conversion.size;
            count--;
        } else {
            putchar(*text);
            text += text[0] == '%' && text[1] == '%' ? 2 : 1;
        }
    }
}

// Each format ends in a NUL. NULL if there is no such format.
static const char *format_at(struct ffi_bytes formats, uint32_t index) {
    for (const char *text = formats.start, *end; (end = memchr(text, 0, formats.start + formats.size - text));
         text = end + 1)
        if (!index--)
            return text;
    return NULL;
}

static void show_records(const struct call *call, const uint64_t *words, size_t count) {
    flockfile(stdout);
    for (size_t next = 0, values; next < count; next += 1 + values) {
        const char *format = format_at(call->formats, (uint32_t)words[next]);
        values = words[next] >> 32;
        if (!format || values >= count - next)
            break;
        show_record(format, &words[next + 1], values);
    }
    fflush(stdout);
    funlockfile(stdout);
}

bool prints_show(struct call *call) {
    const struct counts *on_device = call->argument.prints;
    struct counts counts = {0};
    if (on_device && !call_fetch(call, &counts, on_device, sizeof counts))
        return false;
    if (!counts.used)
        return true;
    size_t count = counts.used < call->print_words ? counts.used : call->print_words;
    uint64_t *words = calloc(count, sizeof *words);
    bool fetched =
        words ? call_fetch(call, words, on_device + 1, count * sizeof *words) : call_fail(call, "out of memory");
    if (fetched)
        show_records(call, words, count);
    if (fetched && counts.used > count)
        log_warn("Mosaic kernel %.*s: its later prints are lost. They took %" PRIu32 " words, one for each print and "
                 "each value, and a launch keeps %zu",
                 TEXT(call->name), counts.used, count);
    free(words);
    return fetched;
}

bool prints_fail_check(struct call *call, const struct status *status) {
    return call_fail(call, "a check has failed: %s", format_at(call->formats, status->detail) ?: "");
}

bool prints_launch_alone(struct call *call) {
    struct counts *counts = call->argument.prints;
    if (!counts)
        return call_launch(call);
    struct status status, *on_device = (struct status *)((uint64_t *)(counts + 1) + call->print_words);
    call->argument.status = on_device;
    return call_try(call, "clear its status", HIP(hipMemsetD32Async)(on_device, 0, sizeof status / 4, call->stream)) &&
           call_launch(call) && prints_show(call) && call_fetch(call, &status, on_device, sizeof status) &&
           (!status.fault || prints_fail_check(call, &status));
}
