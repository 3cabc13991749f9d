// The `rocshim` command: its options, and what its subcommands share.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/json.h"
#include "common/shim_settings.h"
#include "common/text.h"
#include "isa.h"

enum { EXIT_REFUSED = 1, EXIT_TROUBLE = 2, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };
#define UNSET UINT64_MAX

// Texts are NULL, and numbers UNSET, where the option was not given.
struct options {
    bool json, quick;
    const char *sim, *settings[MOST_SETTINGS]; // as typed, for the libraries to read; by row of `shim_settings`
    const char *kernel, *output, *hip;
    const char *target; // a target id that isa_target_named knows
    uint64_t lds, resident, pool_address, load_address;
    char **operands; // ends in NULL
};

// Each returns the exit status.
int command_run(const struct options *options);
int command_check(const struct options *options);
int command_rewrite(const struct options *options);
int command_doctor(const struct options *options);
int command_doctor_stage(const struct options *options); // what `doctor` runs in its child processes

// Replaces this process with the command. If that fails, it complains and returns the exit status.
int become(char **command);
int run_with_json(char **command);

// Writes "rocshim: message" to standard error, escaped. Returns EXIT_TROUBLE.
int complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Writes text from users and files to standard output, escaped.
void put_escaped(const char *string);

// Writes what `json` holds so far to standard output, and empties it.
void json_print(struct json *json);

// A size as the settings take it: "96K", or "1000" where it is no whole number of KiB.
struct size_text {
    char text[24];
};
struct size_text size_text(uint64_t bytes);

// Appends `length` bytes so that glob() takes them literally.
void glob_quote(struct text *pattern, const char *bytes, size_t length);

bool is_same_file(const char *left, const char *right);

// This program's path; NULL after a complaint.
const char *own_path(void);

// Appends to a variable that holds a list of paths. False after a complaint.
bool append_to_variable(const char *name, const char *entries);

// Sets LD_PRELOAD for the programs that this one starts: what it held, then the shim if wanted, then the simulator if
// it was there or `sim` names GPUs. False after a complaint.
bool preload(bool shim, const char *sim);
bool preloads_simulator(void);

// Whether the simulator takes this list of GPUs. False after a complaint.
bool can_simulate(const char *list);
