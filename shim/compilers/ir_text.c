//     @kernel.tile = internal addrspace(3) global [24576 x i32] undef, align 4
//     attributes #0 = { "target-cpu"="gfx1100" "target-features"="+16-bit-insts,+wavefrontsize32" }
#include "shim/compilers/ir_text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "isa.h"

static bool skip(const char **at, const char *word) {
    bool is_there = !strncmp(*at, word, strlen(word));
    *at += is_there ? strlen(word) : 0;
    return is_there;
}

static double number(const char **at) { return (double)strtoull(*at, (char **)at, 10); }

// The bytes of the type at `*at`, which moves past it. Padding, and a type that is not known, count as nothing.
static double least_bytes(const char *ir, const char **at) { // NOLINT(misc-no-recursion): no type holds itself
    double bytes = 0;
    if (skip(at, "{ ") || skip(at, "<{ ")) {
        do
            bytes += least_bytes(ir, at);
        while (skip(at, ", "));
        (void)(skip(at, " }>") || skip(at, " }"));
    } else if (skip(at, "[") || skip(at, "<")) {
        double count = number(at);
        bytes = skip(at, " x ") ? count * least_bytes(ir, at) : 0;
        (void)(skip(at, "]") || skip(at, ">"));
    } else if (**at == '%') {
        char definition[256];
        int length = (int)strcspn(*at, " ,]\n");
        bool fits = snprintf(definition, sizeof definition, "\n%.*s = type ", length, *at) < (int)sizeof definition;
        const char *body = fits ? strstr(ir, definition) : NULL;
        bytes = body && skip(&body, definition) ? least_bytes(ir, &body) : 0;
        *at += length;
    } else if (skip(at, "i")) {
        bytes = number(at) / 8;
    } else {
        bytes = skip(at, "double") ? 8 : skip(at, "float") ? 4 : skip(at, "half") || skip(at, "bfloat") ? 2 : 0;
    }
    return bytes;
}

// OpenCL names an array after its kernel, up to the first dot, and lists those of one kernel together. A number
// after the dot only tells namesakes apart.
static double largest_kernel(const char *ir) {
    static const char marker[] = " addrspace(3) global ";
    const char *owner = "";
    double sum = 0, largest = 0;
    for (const char *at = strstr(ir, marker); at; at = strstr(at, marker)) {
        const char *line = at;
        while (line > ir && line[-1] != '\n')
            line--;
        size_t length = strcspn(line, ". ") + 1;
        bool is_same = line[length - 1] == '.' && !isdigit(line[length]) && !strncmp(line, owner, length);
        skip(&at, marker);
        sum = (is_same ? sum : 0) + least_bytes(ir, &at);
        largest = sum > largest ? sum : largest;
        owner = line;
    }
    return largest;
}

void ir_foresee(const char *ir, struct retry *retry) {
    char name[32] = "";
    const char *cpu = strstr(ir, "\"target-cpu\"=");
    if (!cpu || strstr(ir, LDS_FEATURE) || sscanf(cpu, "\"target-cpu\"=\"%31[^\"]", name) != 1)
        return;
    const struct isa_target *target = isa_target_named(name);
    double needed = largest_kernel(ir);
    if (target && needed > target->lds_bytes)
        *retry = (struct retry){.needed = needed < UINT32_MAX ? (uint32_t)needed : UINT32_MAX,
                                .own_limit = target->lds_bytes};
}

void ir_add_feature(const char *ir, const char *feature, struct text *edited) {
    static const char list[] = "\"target-features\"=\"";
    for (const char *found; (found = strstr(ir, list)); ir = found) {
        skip(&found, list);
        text_append(edited, ir, found - ir);
        text_printf(edited, "%s%s", feature, *found == '"' ? "" : ",");
    }
    text_append(edited, ir, strlen(ir));
}
