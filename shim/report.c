// Writes the report. Only a process that has started ROCm writes one, so a shell around it cannot overwrite it.
#include "shim/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static const char *separator(bool first) { return first ? "\n    " : ",\n    "; }
static const char *boolean(bool value) { return value ? "true" : "false"; }

static void describe_gpu(struct text *json, const struct gpu *gpu) {
    text_printf(json, "{\"index\": %u, \"virtual\": %s, \"real_gpu\": %u, \"target\": ", gpu->index,
                boolean(gpu->is_virtual), gpu->chip->index);
    text_json_string(json, gpu->chip->name);
    text_printf(json, ", \"uuid\": ");
    text_json_string(json, gpu->uuid);
    text_printf(json, ", \"supported\": %s, \"real_lds\": %u, \"lds\": %u}", boolean(gpu->chip->supported),
                gpu->chip->lds, gpu->chip->shown_lds ? gpu->chip->shown_lds : gpu->chip->lds);
}

static void describe_kernel(struct text *json, const struct ledger_entry *entry) {
    const struct ledger_facts *facts = &entry->facts;
    text_printf(json, "{\"name\": ");
    text_json_string(json, facts->kernel);
    text_printf(json, ", \"target\": ");
    text_json_string(json, facts->target);
    text_printf(json, ", \"launches\": %" PRIu64 ", \"emulations\": [", entry->launches);
    for (unsigned pass = EMU_PASSES, listed = 0; pass--;)
        if (facts->counts[pass])
            text_printf(json, "%s\"%s\"", listed++ ? ", " : "", emu_passes[pass].emulation);
    text_printf(json, "], \"refusal\": ");
    text_json_string(json, facts->refusal);
    text_printf(json, ", \"lds_bytes\": %u", facts->lds_size);
    for (unsigned pass = EMU_PASSES; pass--;)
        if (emu_passes[pass].counter)
            text_printf(json, ", \"%s\": %u", emu_passes[pass].counter, facts->counts[pass]);
    text_printf(json, "}");
}

static void write_report(void) {
    struct text json = {0};
    text_printf(&json, "{\n  \"version\": \"%s\",\n  \"pid\": %d,\n  \"settings\": {", ROCSHIM_VERSION, getpid());
    for (const struct setting *row = shim_settings; row->name; row++) {
        text_printf(&json, "%s\"%s\": ", separator(row == shim_settings), row->name);
        text_json_string(&json, setting_text(row));
    }
    text_printf(&json, "\n  },\n  \"counters\": {");
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        text_printf(&json, "%s\"%s\": %" PRIu64, separator(!counter), counter_names[counter], counter_value(counter));
    text_printf(&json, "\n  },\n  \"gpus\": [");
    for (unsigned index = 0; index < gpu_count; index++) {
        text_printf(&json, "%s", separator(!index));
        describe_gpu(&json, &gpus[index]);
    }
    text_printf(&json, "\n  ],\n  \"kernels\": [");
    for (const struct ledger_entry *entry = ledger_first(); entry; entry = entry->next) {
        text_printf(&json, "%s", separator(entry == ledger_first()));
        describe_kernel(&json, entry);
    }
    text_printf(&json, "\n  ],\n  \"unknown\": [");
    for (unsigned index = 0; unknown_at(index); index++) {
        text_printf(&json, "%s", separator(!index));
        text_json_string(&json, unknown_at(index));
    }
    text_printf(&json, "\n  ],\n  \"launches_unseen\": ");
    text_json_string(&json, sight_lost_because());
    text_printf(&json, "\n}\n");
    // A copy fails quietly: its folder is gone once the program that wanted it has finished.
    if (settings()->pytest_report)
        write_whole(settings()->pytest_report, &json);
    if (settings()->run_report)
        write_whole(settings()->run_report, &json);
    if (settings()->report)
        write_at_exit("report", settings()->report, &json);
    else
        text_free(&json);
}

void report_start(void) {
    if (settings()->report || settings()->pytest_report || settings()->run_report)
        at_own_exit(write_report);
}
