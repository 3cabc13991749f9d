// The table of settings. Parsing, the defaults, the report, the hints at misspelt names and the options of
// `rocshim run` all come from it.
#include "common/shim_settings.h"

#include "common/typed.h"

#define FIELD(member) SETTING_FIELD(struct settings, member)
#define PATH(member) SETTING_PATH, FIELD(member), .expected = "a path"
#define DEFAULT_WORDS "auto|default|" ON_WORDS

// The log's own settings come first, so that they govern the warnings about the others.
const struct setting shim_settings[] = {
    {"ROCSHIM_LOG_FILE", PATH(log_file)},
    {"ROCSHIM_LOG", SETTING_CHOICE, FIELD(log), .initial = "warn", .expected = "off, warn, info or trace",
     .words = SETTING_WORDS({OFF_WORDS "|quiet", LOG_LEVEL_OFF}, {"warn|warning|warnings|error", LOG_LEVEL_WARN},
                            {"info|verbose|" ON_WORDS, LOG_LEVEL_INFO}, {"trace|debug", LOG_LEVEL_TRACE}),
     .flag = {"log", "LEVEL", "off, warn, info or trace"}},
    {"ROCSHIM_LDS", SETTING_SIZE, FIELD(lds), .initial = "auto", .expected = "a size up to 1M, such as 96K, or off",
     .most = MOST_LDS, .words = SETTING_WORDS({DEFAULT_WORDS, SIZE_UNSET}, {OFF_WORDS, 0}),
     .flag = {"lds", "SIZE", "show this much LDS per workgroup, up to 1M; or off"}},
    {"ROCSHIM_LDS_RESIDENT", SETTING_SIZE, FIELD(lds_resident), .initial = "auto",
     .expected = "a size up to 1M, such as 4K", .most = MOST_LDS,
     .words = SETTING_WORDS({DEFAULT_WORDS "|all|" OFF_WORDS, SIZE_UNSET}),
     .flag = {"resident", "SIZE", RESIDENT_HELP}},
    {"ROCSHIM_LDS_SPILL_FROM", SETTING_SIZE, FIELD(lds_spill_from), .initial = "auto",
     .expected = "auto, top, or an address up to 1M, such as 32K", .most = MOST_LDS,
     .words = SETTING_WORDS({DEFAULT_WORDS, SIZE_UNSET}, {"top", MOST_LDS})},
    {"ROCSHIM_LDS_SHOWN", SETTING_CHOICE, FIELD(shows_real_lds), .initial = "all", .expected = "all or real",
     .words = SETTING_WORDS({"all|" DEFAULT_WORDS, false}, {"real|" OFF_WORDS, true})},
    {"ROCSHIM_COMPILERS", SETTING_CHOICE, FIELD(compilers), .initial = "on", .expected = "on or off",
     .words = switch_words},
    {"ROCSHIM_GRIDS", SETTING_CHOICE, FIELD(grids), .initial = "on", .expected = "on or off", .words = switch_words},
    {"ROCSHIM_GPUS", SETTING_COUNT, FIELD(gpus), .initial = "4", .expected = "a number up to 64, or off",
     .most = MOST_GPUS, .words = SETTING_WORDS({DEFAULT_WORDS, SETTING_UNCHANGED}, {OFF_WORDS, 0}),
     .flag = {"gpus", "N", "show at least N GPUs, up to 64; or off"}},
    {"ROCSHIM_GPUS_FROM", SETTING_CHOICE, FIELD(gpus_from_visible), .initial = "node", .expected = "node or visible",
     .words = SETTING_WORDS({"node|default", false}, {"visible", true})},
    {"ROCSHIM_GPU_MEMORY", SETTING_CHOICE, FIELD(split_gpu_memory), .initial = "shared", .expected = "shared or split",
     .words = SETTING_WORDS({"shared|share", false}, {"split", true})},
    {"ROCSHIM_SMI", SETTING_CHOICE, FIELD(smi), .initial = "on", .expected = "on or off", .words = switch_words},
    {"ROCSHIM_COLLECTIVES", SETTING_CHOICE, FIELD(collectives), .initial = "auto", .expected = "auto, shim or off",
     .words = SETTING_WORDS({"auto|" ON_WORDS, COLLECTIVES_AUTO}, {"shim|rocshim", COLLECTIVES_SHIM},
                            {OFF_WORDS, COLLECTIVES_OFF})},
    {"ROCSHIM_ATOMICS", SETTING_CHOICE, FIELD(atomics), .initial = "on", .expected = "on or off",
     .words = switch_words},
    {"ROCSHIM_BARRIERS", SETTING_CHOICE, FIELD(barriers), .initial = "on", .expected = "on or off",
     .words = switch_words},
    {"ROCSHIM_HOSTCALLS", SETTING_CHOICE, FIELD(hostcalls), .initial = "on", .expected = "on or off",
     .words = switch_words},
    {"ROCSHIM_PTX", SETTING_CHOICE, FIELD(ptx), .initial = "on", .expected = "on or off", .words = switch_words},
    {"ROCSHIM_WARPS", SETTING_CHOICE, FIELD(warps), .initial = "on", .expected = "on or off", .words = switch_words},
    {"ROCSHIM_MOSAIC", SETTING_CHOICE, FIELD(mosaic), .initial = "on", .expected = "on or off", .words = switch_words},
    {"ROCSHIM_MOSAIC_TIMEOUT", SETTING_COUNT, FIELD(mosaic_timeout), .initial = "600",
     .expected = "seconds, up to 1000000, or off", .most = 1000000,
     .words = SETTING_WORDS({"auto|default", SETTING_UNCHANGED}, {OFF_WORDS, 0})},
    {"ROCSHIM_SIBLINGS", SETTING_CHOICE, FIELD(siblings), .initial = "on", .expected = "on or off",
     .words = switch_words},
    {"ROCSHIM_TF32", SETTING_CHOICE, FIELD(tf32), .initial = "on", .expected = "on, always, fp32 or off",
     .words = SETTING_WORDS({ON_WORDS, TF32_SETTING_ON}, {OFF_WORDS, TF32_SETTING_OFF}, {"always", TF32_SETTING_ALWAYS},
                            {"fp32|f32|float32", TF32_SETTING_FP32})},
    {"ROCSHIM_TRACE", SETTING_TEXT, FIELD(trace_filter), .expected = "patterns such as hipMem*,-hsa_signal*"},
    {"ROCSHIM_REPORT", PATH(report), .flag = {"report", "FILE", "write a JSON summary"}},
    {"ROCSHIM_TIMELINE", PATH(timeline), .flag = {"timeline", "FILE", "write a trace for Perfetto"}},
    {"ROCSHIM_DUMP", PATH(dump)},
    {"ROCSHIM_PYTEST_REPORT", PATH(pytest_report)},
    {"ROCSHIM_SKIPS", PATH(skips)},
    {"ROCSHIM_RUN_REPORT", PATH(run_report)},
    {0},
};
_Static_assert(sizeof shim_settings / sizeof *shim_settings <= MOST_SETTINGS, "raise MOST_SETTINGS");
