// Writes the report. A pool of workers ends by a signal, as a server does, so the report is kept current while the
// process runs, as far as that is cheap. A signal handler may call `_exit`, so only a warning here uses the heap.
#include "shim/entry/report.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/output.h"
#include "shim/at_exit.h"
#include "shim/hsa/gpu_list.h"
#include "shim/hsa/sight.h"
#include "shim/ledger.h"
#include "shim/log.h"
#include "shim/own_file.h"
#include "shim/unknowns.h"

// A write costs this much of the time that passes, and more for each byte. The first count of a kind may go further
// into debt than a repeat.
#define WRITE_COST_NS (NANOSECONDS_PER_SECOND / 20)
#define BYTE_COST_NS 1000
#define REPEAT_DEBT_NS (10 * NANOSECONDS_PER_SECOND)
#define FIRST_DEBT_NS (60 * NANOSECONDS_PER_SECOND)

enum { USERS_FILE, PYTEST_FILE, RUN_FILE, FILE_COUNT };
static struct own_file files[FILE_COUNT];
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static struct allowance allowance;
static size_t room = 1 << 16; // for the text
static bool has_ended;

static void describe_gpu(struct json *json, const struct gpu *gpu) {
    json_open_object(json, NULL);
    json_put_number(json, "index", gpu->index);
    json_put_bool(json, "virtual", gpu->is_virtual);
    json_put_number(json, "real_gpu", gpu->chip->index);
    json_put_string(json, "target", gpu->chip->name);
    json_put_string(json, "uuid", gpu->uuid);
    json_put_bool(json, "supported", gpu->chip->supported);
    json_put_number(json, "real_lds", gpu->chip->lds);
    bool is_hidden = settings()->shows_real_lds && gpu->chip->shown_lds > gpu->chip->lds;
    json_put_number(json, "lds", gpu->chip->shown_lds && !is_hidden ? gpu->chip->shown_lds : gpu->chip->lds);
    json_close(json);
}

static void describe_kernel(struct json *json, const struct ledger_entry *entry) {
    const struct ledger_facts *facts = &entry->facts;
    json_open_object(json, NULL);
    json_put_string(json, "name", facts->kernel);
    json_put_string(json, "target", facts->target);
    json_put_string(json, "built_for", facts->built_for);
    json_put_number(json, "launches", entry->launches);
    json_open_array(json, "emulations");
    for (unsigned pass = EMU_PASSES; pass--;)
        if (facts->counts[pass])
            json_put_string(json, NULL, emu_passes[pass].emulation);
    if (facts->built_for && !facts->counts[EMU_PASS_TF32]) // which implies it
        json_put_string(json, NULL, "sibling");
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
    json_put_bool(json, "complete", has_ended);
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

// A stream cannot be written again, and gets only the last report.
static int write_file(struct own_file *file, const struct text *text) {
    if (text->truncated)
        return ENOMEM;
    if (file->is_stream)
        return has_ended ? output_to_file(file->pattern, O_APPEND, text->data, text->length) : 0;
    return own_file_write(file, 0, text->data, text->length);
}

// A copy fails quietly: its folder is gone once the program that wanted it has finished.
static void write_files(const struct text *text) {
    for (unsigned index = 0; index < FILE_COUNT; index++) {
        int error = files[index].pattern ? write_file(&files[index], text) : 0;
        if (error && index == USERS_FILE && has_ended)
            log_warn("cannot write the report to %s: %s", files[index].pattern, strerror(error));
    }
    allowance_spend(&allowance, WRITE_COST_NS + BYTE_COST_NS * text->length);
}

static void write_report(void) {
    for (char *storage;
         (storage = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) != MAP_FAILED;
         room *= 2) {
        struct json json = {text_in(storage, room), .lined_depth = 2};
        describe_process(&json);
        if (!json.text.truncated)
            write_files(&json.text);
        munmap(storage, room);
        if (!json.text.truncated)
            return;
    }
    write_files(&(struct text){.truncated = true});
}

static void update_report(bool is_first) {
    if (!allowance_covers(&allowance, is_first ? FIRST_DEBT_NS : REPEAT_DEBT_NS) || !is_own_process() ||
        pthread_mutex_lock(&lock))
        return;
    int saved_errno = errno;
    if (!has_ended)
        write_report();
    errno = saved_errno;
    pthread_mutex_unlock(&lock);
}

static void end_report(void) {
    if (!lock_at_exit(&lock))
        return;
    has_ended = true;
    write_report();
    pthread_mutex_unlock(&lock);
}

// The pytest plugin leaves this to the first process that uses ROCm.
static void make_folder_of(const char *path) {
    char copy[PATH_MAX];
    mkdir(dirname(memcpy(copy, path, sizeof copy)), S_IRWXU);
}

void report_start(void) {
    static pid_t started_in;
    const char *patterns[FILE_COUNT] = {settings()->report, settings()->pytest_report, settings()->run_report};
    if ((!patterns[USERS_FILE] && !patterns[PYTEST_FILE] && !patterns[RUN_FILE]) || started_in == getpid())
        return;
    if (started_in)
        ledger_restart();
    started_in = getpid();
    for (unsigned index = 0; index < FILE_COUNT; index++)
        files[index] = own_file(patterns[index]);
    if (patterns[PYTEST_FILE])
        make_folder_of(files[PYTEST_FILE].path);
    at_own_exit(end_report);
    ledger_watcher = update_report;
    update_report(true);
}
