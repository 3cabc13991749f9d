// A kernel's instructions as text, and the differences between two such listings.
#pragma once

#include "common/json.h"
#include "emu/program/program.h"

struct line {
    char *text;
    uint32_t origin;
    bool is_original; // an instruction that no pass has inserted; a label is none
};

struct listing {
    const uint64_t *addresses; // at which the code will be placed
    ARRAY(struct line) lines;
    bool failed; // memory ran out
};

// Fills a listing that has its addresses, and drops any lines that it had.
void listing_take(const struct program *program, struct listing *listing);
void listing_free(struct listing *listing);

void listing_put_json(struct json *json, const char *key, const struct listing *listing);

// Prints the changed lines, marked - and +, with a few lines around them. False if memory ran out.
bool listing_put_changes(const struct listing *before, const struct listing *after);
