// The .kpack archives in which newer ROCm releases keep device code, and the marker that leads a host file to them.
#pragma once

#include "emu.h"
#include "emu/array.h"

#define KPACK_MAGIC "KPAK"
#define KPACK_ANY_GPU "@GFXARCH@" // in a marker's path, it stands for a GPU's name

// Limits, beside EMU_MAX_OBJECT_BYTES for each code object.
#define KPACK_MAX_TOTAL_BYTES (UINT64_C(64) << 30) // of one archive's code objects, unpacked
enum { KPACK_MAX_ENTRIES = 1 << 20, KPACK_MAX_NAME_BYTES = 4095, KPACK_MAX_PATHS = 64 };

// The spans point into the archive, and the names hold no NUL.
struct kpack_entry {
    struct span owner;  // the host file's name in its marker, usually followed by '#' and a number
    struct span target; // such as gfx942:xnack-
    struct span stored;
    uint64_t size; // unpacked
};

struct kpack {
    ARRAY(struct kpack_entry) entries;
    bool compressed;
};

// Reads the table of contents, and unpacks nothing. Free `entries.items`, even after a refusal.
bool kpack_open(struct span file, struct kpack *archive, struct emu_refusal *refusal);

// The entry's `size` bytes, for free(); NULL after a refusal.
void *kpack_extract(const struct kpack *archive, const struct kpack_entry *entry, struct emu_refusal *refusal);

struct kpack_marker {
    struct span name;
    struct span paths[KPACK_MAX_PATHS]; // of archives, from the host file's folder
    unsigned path_count;
};

bool kpack_read_marker(struct span section, struct kpack_marker *marker, struct emu_refusal *refusal);
bool kpack_belongs_to(const struct kpack_entry *entry, const struct kpack_marker *marker);

// container.c: the marker's section in a host file. `bytes` is NULL for any other file.
struct span kpack_marker_section(struct span file);
