// A file that one process writes again and again, at a path that others may have been given too. Nobody's is lost:
// what an ended process left in `report.json` is first copied to `report.1.json`, or the next number that is free, and
// while a running one holds the path, this process takes such a name itself.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct own_file {
    const char *pattern; // as for common/output.h, or NULL
    bool is_stream;      // a terminal, pipe or device, which own_file_write cannot serve
    char path[PATH_MAX]; // the one that was claimed
    dev_t device;
    ino_t inode;
    int descriptor;
};

struct own_file own_file(const char *pattern);

// Replaces all from `offset` on. It allocates only to log. Returns 0 or an error number. If the file has been removed,
// a write at 0 claims a new one, and any other gives ESTALE.
int own_file_write(struct own_file *file, uint64_t offset, const char *bytes, size_t length);

// Keeps writes rare: each costs time, which is paid off as the clock runs.
struct allowance {
    _Atomic uint64_t paid_at;
};

bool allowance_covers(struct allowance *allowance, uint64_t most_debt_ns);
void allowance_spend(struct allowance *allowance, uint64_t cost_ns);
