// Writes the report. Only a process that has started ROCm writes one, so a shell around it cannot overwrite it.
#include "shim/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/json.h"
#include "common/output.h"
#include "shim/gpus/gpus.h"
#include "shim/hsa/sight.h"
#include "shim/ledger.h"
#include "shim/log.h"
#include "shim/unknowns.h"

enum { MOST_WRITERS = 2 };
static void (*writers[MOST_WRITERS])(void);
static pid_t owner;

static void run_writers(void) {
    for (unsigned index = 0; index < MOST_WRITERS && writers[index] && getpid() == owner; index++)
        writers[index]();
}

// Registered while ROCr runs, the handler comes before ROCr's own destructors.
void at_own_exit(void (*write)(void)) {
    if (!owner)
        atexit(run_writers);
    owner = getpid();
    unsigned index = 0;
    while (index < MOST_WRITERS - 1 && writers[index] && writers[index] != write)
        index++;
    writers[index] = write;
}

// Opened by name, a stream that goes to a file would lose what the program has written to it.
static int write_whole(const char *pattern, const struct text *text) {
    int stream = !strcmp(pattern, "/dev/stdout") ? STDOUT_FILENO : !strcmp(pattern, "/dev/stderr") ? STDERR_FILENO : -1;
    if (text->truncated)
        return ENOMEM;
    return stream < 0 ? output_to_file(pattern, O_TRUNC, text->data, text->length)
                      : output_write(stream, text->data, text->length);
}

void write_at_exit(const char *what, const char *pattern, struct text *text) {
    int error = write_whole(pattern, text);
    if (error)
        log_warn("cannot write the %s to %s: %s", what, pattern, strerror(error));
    text_free(text);
}

static void describe_gpu(struct json *json, const struct gpu *gpu) {
    json_open_object(json, NULL);
    json_put_number(json, "index", gpu->index);
    json_put_bool(json, "virtual", gpu->is_virtual);
    json_put_number(json, "real_gpu", gpu->chip->index);
    json_put_string(json, "target", gpu->chip->name);
    json_put_string(json, "uuid", gpu->uuid);
    json_put_bool(json, "supported", gpu->chip->supported);
    json_put_number(json, "real_lds", gpu->chip->lds);
    json_put_number(json, "lds", gpu->chip->shown_lds ? gpu->chip->shown_lds : gpu->chip->lds);
    json_close(json);
}

static void describe_kernel(struct json *json, const struct ledger_entry *entry) {
    const struct ledger_facts *facts = &entry->facts;
    json_open_object(json, NULL);
    json_put_string(json, "name", facts->kernel);
    json_put_string(json, "target", facts->target);
    json_put_number(json, "launches", entry->launches);
    json_open_array(json, "emulations");
    for (unsigned pass = EMU_PASSES; pass--;)
        if (facts->counts[pass])
            json_put_string(json, NULL, emu_passes[pass].emulation);
    json_close(json);
    json_put_string(json, "refusal", facts->refusal);
    json_put_number(json, "lds_bytes", facts->lds_size);
    for (unsigned pass = EMU_PASSES; pass--;)
        if (emu_passes[pass].counter)
            json_put_number(json, emu_passes[pass].counter, facts->counts[pass]);
    json_close(json);
}

static void describe_process(struct json *json) {
    json_open_object(json, NULL);
    json_put_string(json, "version", ROCSHIM_VERSION);
    json_put_number(json, "pid", getpid());
    json_open_object(json, "settings");
    for (const struct setting *row = shim_settings; row->name; row++)
        json_put_string(json, row->name, setting_text(row));
    json_close(json);
    json_open_object(json, "counters");
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        json_put_number(json, counter_names[counter], counter_value(counter));
    json_close(json);
    json_open_array(json, "gpus");
    for (unsigned index = 0; index < gpu_count; index++)
        describe_gpu(json, &gpus[index]);
    json_close(json);
    json_open_array(json, "kernels");
    for (const struct ledger_entry *entry = ledger_first(); entry; entry = entry->next)
        describe_kernel(json, entry);
    json_close(json);
    json_open_array(json, "unknown");
    for (unsigned index = 0; unknown_at(index); index++)
        json_put_string(json, NULL, unknown_at(index));
    json_close(json);
    json_put_string(json, "launches_unseen", sight_lost_because());
    json_close(json);
}

static void write_report(void) {
    struct json json = {.lined_depth = 2};
    describe_process(&json);
    // A copy fails quietly: its folder is gone once the program that wanted it has finished.
    if (settings()->pytest_report)
        write_whole(settings()->pytest_report, &json.text);
    if (settings()->run_report)
        write_whole(settings()->run_report, &json.text);
    if (settings()->report)
        write_at_exit("report", settings()->report, &json.text);
    else
        text_free(&json.text);
}

void report_start(void) {
    if (settings()->report || settings()->pytest_report || settings()->run_report)
        at_own_exit(write_report);
}
