// A run is a stretch of one block in which the side of every undecided access follows from one register, the witness.
// It is emitted in several versions, each for a range of the witness, so one test serves all its accesses.
#pragma once

#include "emu/spill/pass.h"

enum { MAX_VERSIONS = 10 };

struct range {
    int64_t min, max;
};

struct run {
    uint32_t first, end;        // instructions; the test comes before the first
    struct isa_operand witness; // a scalar register, or the first site's address register
    struct value value;         // of the witness
    uint32_t name;              // of that value, or of one that differs from it by `shift`
    int32_t shift;
    uint64_t lane_epoch;

    // Versions are tried in turn, and the last takes whatever is left. A vector witness must lie in the range in every
    // active lane.
    unsigned version_count;
    bool has_gaps; // if not, each of a scalar's starts where the one before ended
    struct range versions[MAX_VERSIONS];
};

// Plans a run that starts with `sites[0]` and lies within the instructions [room.min, room.max), whose sites end at
// `end`. Returns false if no test would settle anything. `searched` is how far earlier attempts have looked in
// vain; up to there only short runs are tried, which keeps the work linear.
bool plan_run(const struct pass *pass, const struct site *sites, const struct site *end, struct range room,
              const struct site **searched, struct run *run);

// The site as it is known while the witness lies in `version`. The witness has then no more to say about it.
struct site site_in_version(const struct run *run, struct range version, const struct site *site);
