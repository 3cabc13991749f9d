// Lets a compiler accept the static LDS that the device shows.
//
// The switch for that also changes the code of kernels that fit, and older compilers lack it. So a compiler first runs
// as it was asked to, and runs again with the switch only if it has said that a kernel's LDS is too large.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LDS_FEATURE "+addressablelocalmemorysize"

enum { RETRY_OPTIONS = 7 };

// `{0}` before the first run.
struct retry {
    uint32_t needed;                    // the largest size that the latest run rejected, or 0
    uint32_t own_limit;                 // the compiler's, without the switch
    uint32_t raised_limit;              // 0 while there are no options
    const char *feature;                // the one that raises it
    const char *options[RETRY_OPTIONS]; // clang's, for the next run
};

// False where the compiler's own limit stands. A program that is shown the real size may count on that.
bool retry_is_allowed(void);

// Takes note of the sizes that a failed run complains of.
void retry_read(struct retry *retry, const char *messages);

// Whether another run, with `options`, may succeed. Where a size stays in the way, it logs why.
bool retry_prepare(struct retry *retry);

// Counts and logs a compilation that has succeeded, if that took the switch.
void retry_succeeded(const struct retry *retry);

// ---- clang.c

// In a clang that may compile for a GPU, this returns only in a child, which is the first run.
void clang_supervise(char **arguments);
