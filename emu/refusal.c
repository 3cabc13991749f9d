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
    char place[sizeof refusal->instruction + 40] = "";
    uint64_t distance = refusal->offset < 0 ? -(uint64_t)refusal->offset : (uint64_t)refusal->offset;
    if (refusal->has_offset)
        snprintf(place, sizeof place, "offset %s0x%" PRIx64 ", `%s`: ", refusal->offset < 0 ? "-" : "", distance,
                 refusal->instruction);
    if (refusal->kernel[0])
        snprintf(text, size, "kernel %s%s %s%s", refusal->kernel, place[0] ? "," : ":", place, refusal->cause);
    else
        snprintf(text, size, "%s%s", place, refusal->cause);
}
