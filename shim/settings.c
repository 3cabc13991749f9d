// Reads the environment into `struct settings`. A value that makes no sense gets a warning and the default.
#include "shim/settings.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/output.h"
#include "common/text.h"
#include "common/typed.h"
#include "shim/log.h"
#include "shim/trace/trace.h"

static struct settings current = {
    .lds = SIZE_UNSET,
    .lds_resident = SIZE_UNSET,
    .gpus = DEFAULT_GPUS,
    .atomics = true,
    .tf32 = TF32_SETTING_ON,
    .log = LOG_LEVEL_WARN,
};

// A number up to `most`, or a switch: `off` gives `when_off`, and `on` keeps the default.
static bool read_number(const char *typed, bool (*parse)(const char *, uint64_t *), uint32_t most, uint32_t when_off,
                        uint32_t *field) {
    uint64_t number;
    bool on;
    if (parse(typed, &number)) {
        if (number <= most)
            *field = number;
        return number <= most;
    }
    if (!parse_switch(typed, &on))
        return typed_is(typed, DEFAULT_WORDS);
    if (!on)
        *field = when_off;
    return true;
}

static bool read_lds(const char *typed, void *field) { return read_number(typed, parse_size, MOST_LDS, 0, field); }
static bool read_gpus(const char *typed, void *field) { return read_number(typed, parse_count, MOST_GPUS, 0, field); }
static bool read_switch(const char *typed, void *field) { return parse_switch(typed, field); }

static bool read_resident(const char *typed, void *field) {
    return typed_is(typed, "all") || read_number(typed, parse_size, MOST_LDS, SIZE_UNSET, field);
}

static bool read_gpu_memory(const char *typed, void *field) {
    *(bool *)field = typed_is(typed, "split");
    return typed_is(typed, "split|shared|share");
}

static bool read_collectives(const char *typed, void *field) {
    bool on = true;
    if (typed_is(typed, "shim|rocshim"))
        *(enum collectives_setting *)field = COLLECTIVES_SHIM;
    else if (typed_is(typed, "auto") || parse_switch(typed, &on))
        *(enum collectives_setting *)field = on ? COLLECTIVES_AUTO : COLLECTIVES_OFF;
    else
        return false;
    return true;
}

static bool read_tf32(const char *typed, void *field) {
    bool on;
    if (typed_is(typed, "fp32|f32|float32"))
        *(enum tf32_setting *)field = TF32_SETTING_FP32;
    else if (parse_switch(typed, &on))
        *(enum tf32_setting *)field = on ? TF32_SETTING_ON : TF32_SETTING_OFF;
    else
        return false;
    return true;
}

static bool read_level(const char *typed, void *field) {
    static const char *const words[] = {OFF_WORDS, WARN_WORDS, INFO_WORDS, TRACE_WORDS};
    for (enum log_level level = LOG_LEVEL_OFF; level <= LOG_LEVEL_TRACE; level++)
        if (typed_is(typed, words[level])) {
            *(enum log_level *)field = level;
            return true;
        }
    return false;
}

// A file of settings can bring along a carriage return, blanks, or quotes around the value.
static bool read_text(const char *typed, void *field) {
    static const char blanks[] = " \t\r\n";
    typed += strspn(typed, blanks);
    size_t length = strlen(typed);
    while (length && strchr(blanks, typed[length - 1]))
        length--;
    size_t quotes = length > 1 && strchr("'\"", typed[0]) && typed[length - 1] == typed[0];
    return (*(char **)field = strndup(typed + quotes, length - 2 * quotes));
}

// The path is made absolute now, since the program may change its folder before anything is written.
static bool read_path(const char *typed, void *field) {
    char folder[PATH_MAX], *given;
    if (!read_text(typed, (void *)&given))
        return false;
    struct text path = {0};
    const char *home = strncmp(given, "~/", 2) ? NULL : getenv("HOME");
    const char *base = home ? home : given[0] == '/' ? NULL : getcwd(folder, sizeof folder);
    output_quote_path(&path, base ? base : "");
    text_printf(&path, "%s%s", base ? "/" : "", home ? given + 2 : given);
    free(given);
    if (path.truncated)
        text_free(&path);
    return (*(char **)field = path.data);
}

// The log's own settings come first, so that they govern the warnings about the others.
static const struct row {
    const char *name;
    bool (*read)(const char *typed, void *field);
    void *field;
    const char *expected;
} rows[] = {
    {"ROCSHIM_LOG_FILE", read_path, &current.log_file, "a path"},
    {"ROCSHIM_LOG", read_level, &current.log, "off, warn, info or trace"},
    {"ROCSHIM_LDS", read_lds, &current.lds, "a size up to 1M, such as 96K, or off"},
    {"ROCSHIM_LDS_RESIDENT", read_resident, &current.lds_resident, "a size up to 1M, such as 4K"},
    {"ROCSHIM_GPUS", read_gpus, &current.gpus, "a number up to 64, or off"},
    {"ROCSHIM_GPU_MEMORY", read_gpu_memory, &current.split_gpu_memory, "shared or split"},
    {"ROCSHIM_COLLECTIVES", read_collectives, &current.collectives, "auto, shim or off"},
    {"ROCSHIM_ATOMICS", read_switch, &current.atomics, "on or off"},
    {"ROCSHIM_TF32", read_tf32, &current.tf32, "on, off or fp32"},
    {"ROCSHIM_TRACE", read_text, &current.trace_filter, "patterns such as hipMem*,-hsa_signal*"},
    {"ROCSHIM_REPORT", read_path, &current.report, "a path"},
    {"ROCSHIM_TIMELINE", read_path, &current.timeline, "a path"},
    {"ROCSHIM_PYTEST_REPORT", read_path, &current.pytest_report, "a path"},
    {"ROCSHIM_SKIPS", read_path, &current.skips, "a path"},
    {"ROCSHIM_RUN_REPORT", read_path, &current.run_report, "a path"},
};
enum { ROW_COUNT = sizeof rows / sizeof *rows };

static const char *canonical[ROW_COUNT];
static atomic_bool ready;
static __thread bool reading; // a warning from read_all comes back for the log's settings

static const char *number_text(const struct row *row) {
    static char texts[ROW_COUNT][sizeof "4294967295"];
    uint32_t number = *(uint32_t *)row->field;
    if (number == SIZE_UNSET)
        return "auto";
    if (!number && row->read != read_resident)
        return "off";
    snprintf(texts[row - rows], sizeof *texts, "%u", number);
    return texts[row - rows];
}

static const char *canonical_text(const struct row *row) {
    if (row->read == read_path || row->read == read_text)
        return *(char **)row->field ? *(char **)row->field : "";
    if (row->read == read_switch)
        return *(bool *)row->field ? "on" : "off";
    if (row->read == read_gpu_memory)
        return current.split_gpu_memory ? "split" : "shared";
    if (row->read == read_collectives)
        return (const char *[]){"auto", "shim", "off"}[current.collectives];
    if (row->read == read_tf32)
        return (const char *[]){"off", "on", "fp32"}[current.tf32];
    if (row->read == read_level)
        return (const char *[]){"off", "warn", "info", "trace"}[current.log];
    return number_text(row);
}

static void warn_misspelt(const char *name, const char *nearest) {
    log_warn("%s is not a setting and is ignored; did you mean %s?", name, nearest);
}

// These values are valid and stay in force, but are seldom what was meant.
static void warn_unlikely(void) {
    if (current.lds && current.lds < 1024)
        log_warn("ROCSHIM_LDS is %u bytes; did you mean %uK?", current.lds, current.lds);
    if (current.trace_filter && current.log != LOG_LEVEL_TRACE)
        log_warn("ROCSHIM_TRACE has no effect without ROCSHIM_LOG=trace");
    else
        trace_filter_check(current.trace_filter);
}

static void read_all(void) {
    int saved_errno = errno;
    const char *names[ROW_COUNT];
    reading = true;
    for (const struct row *row = rows; row < rows + ROW_COUNT; row++) {
        const char *typed = getenv(names[row - rows] = row->name);
        if (typed && !typed_is_empty(typed) && !row->read(typed, row->field))
            log_warn("%s=%s is ignored: expected %s", row->name, typed, row->expected);
        canonical[row - rows] = canonical_text(row);
    }
    find_misspelt_settings("ROCSHIM_", names, ROW_COUNT, warn_misspelt);
    warn_unlikely();
    reading = false;
    errno = saved_errno;
    atomic_store_explicit(&ready, true, memory_order_release);
}

const struct settings *settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!atomic_load_explicit(&ready, memory_order_acquire) && !reading)
        pthread_once(&once, read_all);
    return &current;
}

const char *setting_text(const char *name) {
    settings();
    for (unsigned index = 0; index < ROW_COUNT; index++)
        if (!strcmp(name, rows[index].name))
            return canonical[index];
    return NULL;
}

const char *setting_name(unsigned index) { return index < ROW_COUNT ? rows[index].name : NULL; }
