// Finds a ROCm that the loader does not know of, and offers it to a command that has none.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define HIP_LIBRARY "libamdhip64.so."
enum { OLDEST_HIP = 6, NEWEST_HIP = 31 }; // the numbers tried after HIP_LIBRARY; ROCm 7 and 10 both have 7

// The newest HIP in a folder, whose name has `length` bytes.
bool hip_in(const char *folder, size_t length, char hip[PATH_MAX]);

struct rocm {
    char root[PATH_MAX], hip[PATH_MAX];
    bool from_pip;
};

// Whether `root`, which may be NULL, has HIP in its lib folder.
bool rocm_at(const char *root, struct rocm *rocm);

// The ROCm that the user means: the one at ROCM_PATH, or else the nearest that pip installed. `program`, which may be
// NULL, is a command that is about to run, by a path that has a slash.
bool rocm_find(const char *program, struct rocm *rocm);

// Changes the environment so that `command` finds the ROCm libraries that it would not find by itself. False after a
// complaint.
bool rocm_offer(const char *command);
