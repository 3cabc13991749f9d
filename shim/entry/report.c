// Writes the report.
#include "shim/entry/report.h"

#include <unistd.h>

#include "common/json.h"
#include "shim/at_exit.h"
#include "shim/hsa/gpu_list.h"
#include "shim/hsa/sight.h"
#include "shim/ledger.h"
#include "shim/settings.h"
#include "shim/unknowns.h"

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
