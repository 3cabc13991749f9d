// Reads the members of packed files, in memory: static libraries, wheels and other zip files, tar files, packages of
// Debian, RPM and conda, and single compressed files.
#pragma once

#include "common/text.h"
#include "emu/array.h"

// Limits for one file on disk, with all that is packed within it.
#define MOST_HELD_BYTES (UINT64_C(4) << 30) // a member, with the members that it lies in
#define MOST_UNPACKED_BYTES (UINT64_C(64) << 30)
enum { MOST_MEMBERS = 1 << 20, MOST_NESTING = 4 };

struct unpacking {
    uint64_t held_bytes, unpacked_bytes;
    unsigned members, depth;
};

// `name` is "" for the contents of a single compressed file. `head` is a member's start, enough for any magic number.
struct member_visitor {
    bool (*wants)(const char *name, struct span head);
    void (*visit)(void *context, const char *name, struct span contents);
    void *context;
    bool takes_links; // as members with no contents
};

bool is_packed(struct span head);

// At the first fault it stops, appends the cause and returns false.
bool visit_members(struct span packed, struct member_visitor visitor, struct unpacking *used, struct text *cause);
