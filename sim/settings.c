// Reads the ROCSIM_ settings.
#include "sim/settings.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "common/typed.h"
#include "sim/log.h"
#include "sim/wave.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (MIB * KIB)
#define MAX_THREADS 256

static const char *const names[] = {"ROCSIM_GPUS",   "ROCSIM_LDS",          "ROCSIM_MEMORY",     "ROCSIM_EXECUTE",
                                    "ROCSIM_STRICT", "ROCSIM_SEED",         "ROCSIM_SIMD",       "ROCSIM_THREADS",
                                    "ROCSIM_STATS",  "ROCSIM_PCIE_ATOMICS", "ROCSIM_XNACK_RULES"};

static struct sim_settings settings;

static void refuse(const char *name, const char *expected) {
    sim_log("%s=%s: expected %s; no GPU is simulated", name, getenv(name), expected);
    settings.valid = false;
}

static uint64_t number(const char *name, bool (*parse)(const char *, uint64_t *), uint64_t fallback, uint64_t least,
                       uint64_t most, const char *expected) {
    const char *typed = getenv(name);
    uint64_t value = fallback;
    if (typed_is_empty(typed) || (parse(typed, &value) && value >= least && value <= most))
        return value;
    refuse(name, expected);
    return fallback;
}

static bool is_on(const char *name, bool on) {
    const char *typed = getenv(name);
    if (!typed_is_empty(typed) && !parse_switch(typed, &on))
        refuse(name, "on or off");
    return on;
}

static const char *string(const char *name, const char *fallback) {
    const char *typed = getenv(name);
    const char *copy = typed_is_empty(typed) ? NULL : strdup(typed);
    return copy ? copy : fallback;
}

static unsigned usable_cores(void) {
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return count < MAX_THREADS ? count : MAX_THREADS;
}

static enum host_simd simd_limit(const char *name) {
    const char *typed = getenv(name);
    if (typed_is_empty(typed) || typed_is(typed, "auto|on|avx512|avx-512"))
        return SIMD_AVX512;
    if (typed_is(typed, "avx2|avx-2"))
        return SIMD_AVX2;
    if (!typed_is(typed, "portable|off|none"))
        refuse(name, "avx512, avx2 or portable");
    return SIMD_PORTABLE;
}

static void warn_misspelt(const char *name, const char *nearest) {
    sim_log("%s is not a setting; the nearest is %s", name, nearest);
}

static void read_settings(void) {
    settings.valid = true;
    settings.gpus = string("ROCSIM_GPUS", "gfx1100");
    settings.lds_bytes = number("ROCSIM_LDS", parse_size, 0, KIB, MIB, "a size from 1K to 1M") & ~(KIB - 1);
    settings.memory_bytes =
        number("ROCSIM_MEMORY", parse_size, 16 * GIB, 256 * MIB, 1024 * GIB, "a size from 256M to 1024G");
    settings.execute = is_on("ROCSIM_EXECUTE", true);
    settings.strict = is_on("ROCSIM_STRICT", true);
    settings.pcie_atomics = is_on("ROCSIM_PCIE_ATOMICS", true);
    settings.xnack_rules = is_on("ROCSIM_XNACK_RULES", false);
    settings.seed = number("ROCSIM_SEED", parse_count, 1, 0, UINT64_MAX, "a whole number");
    settings.threads = number("ROCSIM_THREADS", parse_count, usable_cores(), 1, MAX_THREADS, "a number from 1 to 256");
    settings.simd = simd_limit("ROCSIM_SIMD");
    settings.stats_path = string("ROCSIM_STATS", NULL);
    find_misspelt_settings("ROCSIM_", names, sizeof names / sizeof *names, warn_misspelt);
}

const struct sim_settings *sim_settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}
