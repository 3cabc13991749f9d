// Which of a bundle's entries HIP would give a GPU. Entries are offered in their order; then `is_chosen` answers.
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

#include "isa.h"

enum { FEATURE_MODES = 4 }; // sramecc and xnack, each on or off

struct choice {
    const char *gpu; // a target id; NULL chooses every entry
    bool may_retarget;
    struct {
        unsigned fit, entry;
    } best[FEATURE_MODES];
};

void choice_offer(struct choice *choice, unsigned entry, const char *id);
bool is_chosen(const struct choice *choice, unsigned entry);
bool chooses_sibling(const struct choice *choice); // in any mode
bool chooses_any(const struct choice *choice);

// The name that a bundle would have for a bare code object.
void name_by_header(const Elf64_Ehdr *header, char *id, size_t size);
