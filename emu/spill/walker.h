// One work-item's registers along one way through the kernel. Unlike the analysis it guesses, so nothing that it finds
// may bear on whether a rewrite is right.
#pragma once

#include "emu/spill/facts.h"

enum { UNKNOWN_TRIPS = -1 };
#define GOLDEN_RATIO UINT32_C(0x9e3779b9) // times 2^-32. The fractions of its multiples spread evenly

struct walker {
    struct machine machine;
    struct summary *entry;    // the machine's summaries when the kernel starts
    uint32_t side;            // the workgroup's size in each of its dimensions
    int32_t *gaps;            // for each instruction: how far apart the numbers were that it last compared
    int32_t trips_left;       // until the last comparison whose gap has narrowed sees it close, or UNKNOWN_TRIPS
    int32_t least_trips_left; // the least of those since the caller set it
    uint32_t guesses;
};

// Call walker_free() whether or not it succeeds.
bool walker_open(struct walker *walker, struct program *program);
void walker_free(struct walker *walker);

uint32_t walker_item_count(const struct walker *walker);
void walker_start(struct walker *walker, uint32_t item, bool with_its_wave); // which `item` must then begin
void walker_step(struct walker *walker, uint32_t index);

// A number of which not even the sign is known is taken to be an offset: not negative, and not far beyond LDS.
struct value as_offset(struct value value);

enum answer { NO, YES, UNKNOWN };
enum answer walker_is_active(const struct walker *walker);
void walker_assume_active(struct walker *walker);
enum answer walker_takes(const struct walker *walker, const struct isa_inst *branch);
