// Code objects made from assembly text, and listings of what the rewriter makes of them.
#pragma once

#include <criterion/criterion.h>
#include <stdio.h>

#include "emu/program/program.h"

#define SAMPLE_BASE UINT64_C(0x7f1200000000) // where a sample counts as loaded
#define SAMPLE_POOL UINT64_C(0x7e0000001000)

// A kernel named k. Zero stands for the default.
struct sample {
    const char *target;     // gfx1100
    const char *code;       // `;` separates statements, as a newline does
    const char *directives; // more .amdhsa_ lines
    const char *after;      // other functions and sections
    const char *flags;      // for clang
    unsigned vgprs, sgprs;  // 8 and 16
    unsigned workgroup;     // 256
    bool wave64;            // on RDNA
};

struct opened_sample {
    struct span image;
    struct emu_object *object;
    const struct emu_kernel *kernel;
};

const struct emu_kernel *kernel_named(const struct emu_object *object, const char *name);

// The output of a shell command, which must succeed. `input` is the file named by $INPUT.
struct span command_output(const char *command, struct span input);

struct opened_sample sample_open(struct sample sample);
struct program *sample_program(struct sample sample);

// One instruction a line, with labels L0, L1 and so on. The program is committed first.
char *program_listing(struct program *program);
// The same from machine code: the kernel k of a code object, without the padding at its end.
char *object_listing(const void *image, size_t size);

char *rewritten_listing(struct sample sample, struct emu_recipe recipe);
char *refusal_of(struct sample sample, struct emu_recipe recipe);

// `expected` may use `;` for a newline.
void expect_listing(const char *listing, const char *expected);
#define expect_within(text, part) cr_expect(strstr(text, part), "\"%s\" is not in:\n%s", part, text)
