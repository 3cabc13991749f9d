// Reads the ROCSIM_ settings.
#include "sim/settings.h"

#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/setting.h"
#include "sim/log.h"
#include "sim/wave.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (MIB * KIB)
#define MAX_THREADS 256
#define DAY_MS (UINT64_C(24) * 60 * 60 * 1000)

#define FIELD(member) SETTING_FIELD(struct sim_settings, member)
#define SWITCH(member, value)                                                                                          \
    SETTING_CHOICE, FIELD(member), .initial = (value), .expected = "on or off", .words = switch_words

static const struct setting table[] = {
    {"ROCSIM_GPUS", SETTING_TEXT, FIELD(gpus), .expected = "a list of GPUs"},
    {"ROCSIM_LDS", SETTING_SIZE, FIELD(lds_bytes), .expected = "a size from 1K to 1M", .least = KIB, .most = MIB},
    {"ROCSIM_COMPUTE_UNITS", SETTING_COUNT, FIELD(compute_units), .expected = "a number from 1 to 512", .least = 1,
     .most = CU_MASK_WORDS * 32},
    {"ROCSIM_MEMORY", SETTING_SIZE, FIELD(memory_bytes), .initial = "16G", .expected = "a size from 256M to 1024G",
     .least = 256 * MIB, .most = 1024 * GIB},
    {"ROCSIM_EXECUTE", SWITCH(execute, "on")},
    {"ROCSIM_STRICT", SWITCH(strict, "on")},
    {"ROCSIM_PCIE_ATOMICS", SWITCH(pcie_atomics, "on")},
    {"ROCSIM_XNACK_RULES", SWITCH(xnack_rules, "off")},
    {"ROCSIM_TRAP_SGPRS", SWITCH(trap_sgprs, "off")},
    {"ROCSIM_WATCHDOG_MS", SETTING_COUNT, FIELD(watchdog_ms), .expected = "a number of milliseconds, up to a day's",
     .most = DAY_MS},
    {"ROCSIM_SEED", SETTING_COUNT, FIELD(seed), .initial = "1", .expected = "a whole number", .most = UINT64_MAX},
    {"ROCSIM_THREADS", SETTING_COUNT, FIELD(threads), .expected = "a number from 1 to 256", .least = 1,
     .most = MAX_THREADS},
    {"ROCSIM_SIMD", SETTING_CHOICE, FIELD(simd), .initial = "avx512", .expected = "avx512, avx2 or portable",
     .words = SETTING_WORDS({"avx512|avx-512|auto|on", SIMD_AVX512}, {"avx2|avx-2", SIMD_AVX2},
                            {"portable|off|none", SIMD_PORTABLE})},
    {"ROCSIM_STATS", SETTING_PATH, FIELD(stats_path), .expected = "a path"},
    {0},
};

static struct sim_settings settings = {.gpus = "gfx1100", .valid = true};

static unsigned usable_cores(void) {
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return count < MAX_THREADS ? count : MAX_THREADS;
}

static char first_problem[1024];
static const char *_Atomic problem;

// For the pytest plugin, whose user does not see stderr.
__attribute__((visibility("default"))) const char *rocsim_problem(void);
const char *rocsim_problem(void) { return problem; }

// glibc goes on with the remaining handlers when one of them calls `exit`.
static void fail_at_exit(int status, void *unused) {
    (void)unused;
    if (status)
        return;
    sim_log("the program ran without a GPU, so its exit status is 2: %s", problem);
    exit(2);
}

void sim_refuse_setting(const char *format, ...) {
    char text[sizeof first_problem];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    sim_log("%s; no GPU is simulated", text);
    if (!problem) {
        problem = memcpy(first_problem, text, sizeof text);
        on_exit(fail_at_exit, NULL);
    }
}

static void warn_misspelt(const char *name, const char *nearest) {
    sim_log("%s is not a setting; the nearest is %s", name, nearest);
}

static void read_settings(void) {
    settings_set_defaults(table, &settings);
    settings.threads = usable_cores();
    for (const struct setting *row = table; row->name; row++)
        if (!setting_read(row, getenv(row->name), &settings)) {
            sim_refuse_setting("%s=%s: expected %s", row->name, getenv(row->name), row->expected);
            settings.valid = false;
        }
    settings.lds_bytes &= ~(KIB - 1);
    settings_find_misspelt(table, warn_misspelt);
}

const struct sim_settings *sim_settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}
