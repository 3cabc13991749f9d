// Filling in a refusal, and putting it into words.
#include "emu/refusal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

bool refuse(struct emu_refusal *refusal, const char *format, ...) {
    *refusal = (struct emu_refusal){0};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal->cause, sizeof refusal->cause, format, arguments);
    va_end(arguments);
    return false;
}

void emu_refusal_text(const struct emu_refusal *refusal, char *text, size_t size) {
    if (refusal->has_offset)
        snprintf(text, size, "kernel %s, offset %s0x%" PRIx64 ", `%s`: %s", refusal->kernel,
                 refusal->offset < 0 ? "-" : "",
                 refusal->offset < 0 ? -(uint64_t)refusal->offset : (uint64_t)refusal->offset, refusal->instruction,
                 refusal->cause);
    else if (refusal->kernel[0])
        snprintf(text, size, "kernel %s: %s", refusal->kernel, refusal->cause);
    else
        snprintf(text, size, "%s", refusal->cause);
}
