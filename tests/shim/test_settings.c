// Settings and the log. Criterion gives each test a process of its own, so each reads the environment anew.
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <stdlib.h>
#include <unistd.h>

#include "shim/log.h"
#include "shim/trace/trace.h"

static void start(void) {
    clearenv();
    cr_redirect_stderr();
}

TestSuite(settings, .init = start);

static const char *logged(void) {
    static char text[4096];
    fclose(stderr);
    text[fread(text, 1, sizeof text - 1, cr_get_redirected_stderr())] = '\0';
    return text;
}

Test(settings, every_emulation_is_on_by_default) {
    cr_expect(settings()->lds == SIZE_UNSET && settings()->lds_resident == SIZE_UNSET && settings()->gpus == 4);
    cr_expect(settings()->atomics && settings()->tf32 == TF32_SETTING_ON && settings()->log == LOG_LEVEL_WARN);
    cr_expect_str_empty(logged());
}

Test(settings, values_as_typed) {
    putenv("ROCSHIM_LDS=96 KiB");
    putenv("ROCSHIM_LDS_RESIDENT=0");
    putenv("ROCSHIM_GPUS=OFF");
    putenv("ROCSHIM_TF32=FP32");
    putenv("ROCSHIM_ATOMICS=");
    putenv("ROCSHIM_REPORT=report-%p.json");
    cr_assert_eq(chdir("/tmp"), 0);
    cr_expect(settings()->lds == 98304 && settings()->lds_resident == 0 && settings()->gpus == 0);
    cr_expect(settings()->tf32 == TF32_SETTING_FP32 && settings()->atomics);
    cr_expect_str_eq(settings()->report, "/tmp/report-%p.json");
    cr_expect_str_empty(logged());
}

Test(settings, bad_values_and_names_are_explained) {
    putenv("ROCSHIM_LDS=2M");
    putenv("ROCSHIM_GPUS=65");
    putenv("ROCSHIM_LDS_RESIDNET=4k");
    putenv("rocshim_log=info");
    cr_expect(settings()->lds == SIZE_UNSET && settings()->gpus == 4);
    const char *text = logged();
    cr_expect(strstr(text, "ROCSHIM_LDS=2M is ignored: expected a size up to 1M"));
    cr_expect(strstr(text, "ROCSHIM_GPUS=65 is ignored"));
    cr_expect(strstr(text, "ROCSHIM_LDS_RESIDNET is not a setting and is ignored; did you mean ROCSHIM_LDS_RESIDENT?"));
    cr_expect(strstr(text, "did you mean ROCSHIM_LOG?"));
}

Test(settings, text_from_a_file_of_settings) {
    putenv("HOME=/100%");
    putenv("ROCSHIM_LOG=trace\r");
    putenv("ROCSHIM_TRACE=\"hipMalloc,-hsa_*\"\r");
    putenv("ROCSHIM_REPORT= '~/my report.json' ");
    putenv("ROCSHIM_TIMELINE=/tmp/it's'");
    cr_expect_str_eq(settings()->trace_filter, "hipMalloc,-hsa_*");
    cr_expect_str_eq(settings()->report, "/100%%/my report.json");
    cr_expect_str_eq(settings()->timeline, "/tmp/it's'");
    cr_expect_str_empty(logged());
}

Test(settings, unlikely_values_are_questioned) {
    putenv("ROCSHIM_LDS=96");
    putenv("ROCSHIM_TRACE=1");
    cr_expect_eq(settings()->lds, 96);
    const char *text = logged();
    cr_expect(strstr(text, "did you mean 96K?") && strstr(text, "no effect without ROCSHIM_LOG=trace"));
}

Test(settings, a_trace_pattern_that_matches_nothing_is_named) {
    putenv("ROCSHIM_LOG=trace");
    putenv("ROCSHIM_TRACE=hipmem*,hipMaloc");
    trace_closure("hipFree", NULL, NULL);
    const char *text = logged();
    cr_expect(strstr(text, "hipMaloc matches no") && !strstr(text, "hipmem"));
}

Test(settings, off_silences_the_log) {
    putenv("ROCSHIM_LOG=off");
    putenv("ROCSHIM_LSD=1");
    log_warn("anything");
    cr_expect_str_empty(logged());
}

Test(settings, a_full_log_file_gives_way_to_stderr) {
    putenv("ROCSHIM_LOG_FILE=/dev/full");
    log_warn("first");
    log_info("unwanted");
    const char *text = logged();
    cr_expect(strstr(text, "cannot write the log to /dev/full (No space left on device)"));
    cr_expect(strstr(text, "]: first\n") && !strstr(text, "unwanted"));
}
