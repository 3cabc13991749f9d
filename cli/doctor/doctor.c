// `rocshim doctor`: runs the stages, and turns their findings into a report.
#include "cli/doctor/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "emu/array.h"

static const struct stage {
    const char *id, *title, *name;
    const char *resident; // ROCSHIM_LDS_RESIDENT, or NULL
} stages[] = {
    {"native", "Without the shim", STAGE_NATIVE, NULL},
    {"half_spilled", "With half of LDS spilled", STAGE_SPILLED, "16K"},
    {"all_spilled", "With all of LDS spilled", STAGE_SPILLED, "0"},
    {"default", "With the default settings", STAGE_SHIM, NULL},
};

struct native_time {
    char gpu[32];
    double seconds;
};

struct report {
    const struct options *options;
    const struct stage *stage;
    unsigned passed, failed;
    struct json json;
    ARRAY(struct native_time) native_times;
};

static void print_finding(struct report *report, const char *status, const char *gpu, const char *name,
                          const char *detail) {
    report->passed += !strcmp(status, STATUS_OK);
    report->failed += !strcmp(status, STATUS_FAILED);
    if (report->options->json) {
        struct json *json = &report->json;
        json_open_object(json, NULL);
        json_put_string(json, "stage", report->stage->id);
        json_put_string(json, "status", strcmp(status, STATUS_FAILED) ? status : "failed");
        json_put_string(json, "gpu", *gpu ? gpu : NULL);
        json_put_string(json, "name", name);
        json_put_string(json, "detail", detail);
        json_close(json);
        json_print(json);
    } else {
        struct text line = {0};
        text_printf(&line, "  %-7s%s%s%s: %s", status, gpu, *gpu ? " " : "", name, detail);
        put_escaped(line.data ? line.data : "");
        putchar('\n');
        text_free(&line);
    }
    fflush(stdout);
}

static void print_time(struct report *report, const char *gpu, const char *name, double seconds) {
    char storage[96];
    struct text detail = text_in(storage, sizeof storage);
    text_printf(&detail, "%.3f ms", seconds * 1e3);
    for (size_t index = 0; index < report->native_times.count; index++)
        if (!strcmp(report->native_times.items[index].gpu, gpu))
            text_printf(&detail, ", %.2f times the native", seconds / report->native_times.items[index].seconds);
    struct native_time time = {.seconds = seconds};
    snprintf(time.gpu, sizeof time.gpu, "%s", gpu);
    if (report->stage == stages) {
        if (!ARRAY_PUSH(&report->native_times, time))
            complain("out of memory");
    }
    print_finding(report, STATUS_NOTE, gpu, name, detail.data);
}

// What is no finding comes from the shim or the runtime, and is kept in `log`.
static void read_findings(struct report *report, FILE *child, struct text *log) {
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, child) > 0;) {
        char status[8], *rest = line, *fields[4];
        if (sscanf(line, "%7[^\t]", status) != 1 || line[strlen(status)] != '\t') {
            text_printf(log, "%s", line);
            continue;
        }
        for (size_t index = 0; index < 4; index++)
            fields[index] = rest ? strsep(&rest, index < 3 ? "\t" : "\n") : "";
        if (!strcmp(status, STATUS_TIME))
            print_time(report, fields[1], fields[2], strtod(fields[3], NULL));
        else
            print_finding(report, status, fields[1], fields[2], fields[3]);
    }
    free(line);
}

// The user's own settings would change what is tested.
static bool prepare_environment(const struct report *report) {
    for (char **entry = environ; *entry;) {
        char name[256];
        bool is_setting = !strncmp(*entry, "ROCSHIM_", 8) && sscanf(*entry, "%255[^=]", name) == 1 && getenv(name);
        entry = is_setting && !unsetenv(name) ? environ : entry + 1;
    }
    if (report->stage->resident) {
        setenv("ROCSHIM_LDS_RESIDENT", report->stage->resident, true);
        setenv("ROCSHIM_GPUS", "off", true);
    }
    return preload(report->stage != stages, report->options->sim) && (report->options->hip || hip_prepare_path());
}

// Returns the child's output, or NULL after a complaint.
static FILE *start_stage(const struct report *report, pid_t *child) {
    const struct options *options = report->options;
    const char *arguments[8] = {own_path(), "doctor-stage", report->stage->name}, **next = arguments + 3;
    if (options->quick)
        *next++ = "--quick";
    if (options->hip) {
        *next++ = "--hip";
        *next++ = options->hip;
    }
    int ends[2];
    if (!arguments[0] || !prepare_environment(report))
        return NULL;
    int error = pipe2(ends, O_CLOEXEC) ? errno : 0;
    if (!error) {
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
        error = posix_spawn(child, arguments[0], &actions, NULL, (char **)arguments, environ);
        posix_spawn_file_actions_destroy(&actions);
        close(ends[1]);
    }
    FILE *output = error ? NULL : fdopen(ends[0], "r");
    if (!output)
        complain("cannot start %s: %s", arguments[0], strerror(error ? error : errno));
    return output;
}

static bool run_stage(struct report *report) {
    pid_t child;
    int status = 0;
    unsigned failed_before = report->failed;
    struct text log = {0};
    FILE *output = start_stage(report, &child);
    if (!output)
        return false;
    if (!report->options->json)
        printf("\n%s\n", report->stage->title);
    read_findings(report, output, &log);
    fclose(output);
    waitpid(child, &status, 0);
    if (status)
        print_finding(report, STATUS_FAILED, "", "the test process",
                      !WIFSIGNALED(status)          ? "ended with an error"
                      : WTERMSIG(status) == SIGALRM ? "hung"
                                                    : strsignal(WTERMSIG(status)));
    for (char *rest = log.data, *line; report->failed > failed_before && (line = strsep(&rest, "\n")) && rest;)
        print_finding(report, STATUS_NOTE, "", "log", line);
    text_free(&log);
    return true;
}

static void print_heading(const struct options *options, struct json *json) {
    struct utsname system;
    bool simulated = options->sim || preloads_simulator();
    uname(&system);
    if (options->json) {
        json_open_object(json, NULL);
        json_put_string(json, "version", ROCSHIM_VERSION);
        json_put_bool(json, "simulated", simulated);
        json_put_string(json, "linux", system.release);
        json_open_array(json, "findings");
    } else {
        printf("rocshim %s on Linux %s, %s\n", ROCSHIM_VERSION, system.release, system.machine);
        if (simulated)
            puts("This is the software GPU: the results say nothing about hardware, and the times mean nothing.");
    }
}

// The first test to pass is that ROCm was found.
static const char *advice_without_gpu(const struct report *report) {
    const char *sim = report->options->sim;
    if (!report->passed)
        return " No GPU could be tested: even the software GPU needs ROCm.";
    if (!sim)
        return " No GPU could be tested; `rocshim doctor --sim gfx1100` needs none.";
    return strstr(sim, "950") ? " No GPU could be tested; gfx950 needs ROCm 7." : " No GPU could be tested.";
}

int command_doctor(const struct options *options) {
    if (options->operands[0])
        return complain("doctor takes no operand, but got %s", options->operands[0]);
    struct report report = {.options = options, .json.lined_depth = 2};
    bool started = true, has_gpu = true;
    print_heading(options, &report.json);
    for (report.stage = stages; report.stage < stages + sizeof stages / sizeof *stages && started && has_gpu;
         report.stage++) {
        started = run_stage(&report);
        has_gpu = report.native_times.count > 0;
    }
    bool healthy = started && has_gpu && !report.failed;
    if (options->json) {
        json_close(&report.json);
        json_put_number(&report.json, "passed", report.passed);
        json_put_number(&report.json, "failed", report.failed);
        json_put_bool(&report.json, "healthy", healthy);
        json_close(&report.json);
        json_print(&report.json);
    } else {
        printf("\n%u passed, %u failed.%s\n", report.passed, report.failed, has_gpu ? "" : advice_without_gpu(&report));
    }
    free(report.native_times.items);
    return !started ? EXIT_TROUBLE : healthy ? EXIT_SUCCESS : EXIT_REFUSED;
}
