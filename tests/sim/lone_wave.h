/* One wave that runs assembly text, with no driver or runtime. llvm-mc assembles it.
 *
 *     struct wave *wave = lone_wave("gfx1100", 32);
 *     wave->sgpr[1] = 5;
 *     lone_run(wave, "s_add_u32 s0, s1, 2");
 *
 * The wave has 256 VGPRs, 256 AGPRs on CDNA, LDS and scratch, a full EXEC and denormals on. It keeps its state from one
 * run to the next, and lives until the test ends. */
#pragma once

#include "sim/wave.h"

struct lone_options {
    bool strict;
    bool pick_simd; /* else the host's best */
    enum host_simd simd;
    unsigned vgprs; /* 0 for all */
};

struct wave *lone_wave_with(const char *target, unsigned lanes, struct lone_options options);

static inline struct wave *lone_wave(const char *target, unsigned lanes) {
    return lone_wave_with(target, lanes, (struct lone_options){0});
}

/* Runs the lines of `assembly` to their end. Returns the fault, which ends the wave's use, or NULL. */
const struct dispatch_fault *lone_try(struct wave *wave, const char *assembly);

/* The same, but a fault fails the test. */
void lone_run(struct wave *wave, const char *format, ...) __attribute__((format(printf, 2, 3)));
