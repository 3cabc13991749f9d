// The ROCSHIM_ settings, for the shim and for the command. To add one: a field here, a row in shim_settings.c and a
// row in LD_PRELOAD.md; with a flag, a paragraph in cli/rocshim.1 too.
#pragma once

#include "common/setting.h"

enum log_level { LOG_LEVEL_OFF, LOG_LEVEL_WARN, LOG_LEVEL_INFO, LOG_LEVEL_TRACE };
enum collectives_setting { COLLECTIVES_AUTO, COLLECTIVES_SHIM, COLLECTIVES_OFF };
enum tf32_setting { TF32_SETTING_OFF, TF32_SETTING_ON, TF32_SETTING_ALWAYS, TF32_SETTING_FP32 };

enum { USUAL_LDS = 160 << 10 };  // what ROCSHIM_LDS is by default on a GPU that has less
enum { MOSAIC_LDS = 231 << 10 }; // and for a Mosaic kernel: Hopper's 227K, and 4K for the compiler
enum { MOST_LDS = 1 << 20, MOST_GPUS = 64, MOST_SETTINGS = 32 };
#define SIZE_UNSET UINT32_MAX
#define RESIDENT_HELP "keep only this much in real LDS, up to 1M; 0 spills all"

struct settings {
    uint32_t lds;            // 0 when off; SIZE_UNSET leaves it to the chip
    uint32_t lds_resident;   // SIZE_UNSET: all that fits
    uint32_t lds_spill_from; // SIZE_UNSET: where LDS is coldest
    bool shows_real_lds, compilers, grids;
    uint32_t gpus; // 0 when off
    bool gpus_from_visible, split_gpu_memory, smi;
    enum collectives_setting collectives;
    bool atomics, barriers, hostcalls, ptx, warps, mosaic, siblings;
    uint32_t mosaic_timeout; // seconds; 0 when off
    enum tf32_setting tf32;
    enum log_level log;
    const char *skips;                        // for the pytest plugin
    const char *trace_filter;                 // NULL: every call
    const char *log_file, *report, *timeline; // absolute patterns for common/output.h, or NULL
    const char *dump;                         // the same, of a folder
    const char *pytest_report, *run_report;   // the same; copies of the report, for the plugin and `run --json`
};

extern const struct setting shim_settings[];
