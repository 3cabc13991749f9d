// The ROCSHIM_ settings. They are read once, when the process first touches ROCm, so a program may still set them
// after it has started. To add one: a field here, a row in settings.c and a row in LD_PRELOAD.md.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum log_level { LOG_LEVEL_OFF, LOG_LEVEL_WARN, LOG_LEVEL_INFO, LOG_LEVEL_TRACE };
enum collectives_setting { COLLECTIVES_AUTO, COLLECTIVES_SHIM, COLLECTIVES_OFF };
enum tf32_setting { TF32_SETTING_OFF, TF32_SETTING_ON, TF32_SETTING_FP32 };

enum { MOST_LDS = 1 << 20, MOST_GPUS = 64, DEFAULT_GPUS = 4 };
#define SIZE_UNSET UINT32_MAX
#define DEFAULT_WORDS "default|auto"
#define OFF_WORDS "off|no|none|false|quiet|0"
#define WARN_WORDS "warn|warning|warnings|error"
#define INFO_WORDS "info|on|yes|true|verbose|1"
#define TRACE_WORDS "trace|debug"

struct settings {
    uint32_t lds;          // 0 when off; SIZE_UNSET leaves it to the chip
    uint32_t lds_resident; // SIZE_UNSET: all that fits
    uint32_t gpus;         // 0 when off
    bool split_gpu_memory;
    enum collectives_setting collectives;
    bool atomics;
    enum tf32_setting tf32;
    enum log_level log;
    const char *skips;                        // for the pytest plugin
    const char *trace_filter;                 // NULL: every call
    const char *log_file, *report, *timeline; // absolute patterns for common/output.h, or NULL
    const char *pytest_report, *run_report;   // the same; copies of the report, for the plugin and `run --json`
};

const struct settings *settings(void);

// A setting's value in one canonical spelling; NULL for an unknown name.
const char *setting_text(const char *name);

// The name of setting `index`, from 0; NULL past the last.
const char *setting_name(unsigned index);
