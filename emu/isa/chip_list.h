/* A list of chips as people type it, such as "gfx1100, GFX942". The simulator and `rocshim --sim` read it alike. */
#pragma once

#include "isa.h"

enum { ISA_MOST_LISTED = 16 };

struct isa_chip_list {
    unsigned count; /* 0 for a bad list */
    const struct isa_target *chips[ISA_MOST_LISTED];
    char problem[512]; /* what is wrong with a bad one */
};

struct isa_chip_list isa_chip_list(const char *typed);
