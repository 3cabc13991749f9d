// Reads the command line and runs a subcommand.
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "common/spelling.h"
#include "common/typed.h"

enum { RUN = 1, CHECK = 2, REWRITE = 4, DOCTOR = 8, STAGE = 16, ANY = 31 };

static const struct command {
    unsigned bit;
    const char *name, *operands, *summary;
    int (*function)(const struct options *options);
} commands[] = {
    {RUN, "run", "[--] COMMAND [ARGUMENT]...", "Run a program with the shim preloaded", command_run},
    {CHECK, "check", "FILE...", "List the kernels in code objects, libraries, wheels or folders, and what each needs",
     command_check},
    {REWRITE, "rewrite", "FILE", "Write one kernel as the shim would rewrite it, and show the changes",
     command_rewrite},
    {DOCTOR, "doctor", "", "Test the shim on this machine's GPUs, and print a report", command_doctor},
    {STAGE, "doctor-stage", "STAGE", NULL, command_doctor_stage},
};
static const struct command *const commands_end = commands + sizeof commands / sizeof *commands;

static struct options options = {.lds = UNSET, .resident = UNSET, .pool_address = UNSET, .load_address = UNSET};
static bool wants_help, wants_version;

static bool read_flag(const char *typed, void *field) {
    (void)typed;
    return *(bool *)field = true;
}

static bool read_text(const char *typed, void *field) { return *(*(const char **)field = typed) != '\0'; }
static bool read_address(const char *typed, void *field) { return parse_count(typed, field); }
static bool read_size(const char *typed, void *field) {
    return parse_size(typed, field) && *(uint64_t *)field <= MOST_LDS;
}

// `field` is one of `options.settings`.
static bool read_setting(const char *typed, void *field) {
    static struct settings tried;
    return read_text(typed, field) && !typed_is(typed, "") &&
           setting_read(&shim_settings[(const char **)field - options.settings], typed, &tried);
}

static bool read_target(const char *typed, void *field) {
    for (size_t index = 0; index < isa_target_count; index++)
        if (typed_is(typed, isa_targets[index].name))
            return (*(const char **)field = isa_targets[index].name);
    return isa_target_named(*(const char **)field = typed);
}

static const struct flag {
    unsigned commands;
    char letter;
    const char *name, *value;
    bool (*read)(const char *typed, void *field);
    void *field;
    const char *help;
} flags[] = {
    {RUN | DOCTOR, 0, "sim", "GPUS", read_text, &options.sim, "use software GPUs, such as gfx1100 or gfx942,gfx942"},
    {RUN, .read = read_setting}, // stands for the flags in `shim_settings`
    {CHECK | REWRITE, 0, "lds", "SIZE", read_size, &options.lds, "assume this much dynamic LDS, up to 1M, such as 96K"},
    {CHECK | REWRITE, 0, "resident", "SIZE", read_size, &options.resident, RESIDENT_HELP},
    {CHECK | REWRITE, 't', "target", "GPU", read_target, &options.target,
     "take only the code that a GPU such as gfx1100 or gfx942:xnack- would run"},
    {CHECK | REWRITE, 'k', "kernel", "NAME", read_text, &options.kernel, "take only the kernel with this name"},
    {REWRITE, 'o', "output", "FILE", read_text, &options.output,
     "write to FILE, not to INPUT.rewritten.hsaco in this folder"},
    {REWRITE, 0, "pool-address", "ADDRESS", read_address, &options.pool_address,
     "the GPU address of the spill's pool; 0 by default"},
    {REWRITE, 0, "load-address", "ADDRESS", read_address, &options.load_address,
     "the GPU address of the original's globals; 0 by default"},
    {DOCTOR | STAGE, 0, "hip", "FILE", read_text, &options.hip, "use this libamdhip64"},
    {DOCTOR | STAGE, 0, "quick", NULL, read_flag, &options.quick, "run small grids, which prove less"},
    {RUN, 0, "json", NULL, read_flag, &options.json, "print the outcome as JSON; the command's output goes to stderr"},
    {ANY & ~RUN, 0, "json", NULL, read_flag, &options.json, "print JSON"},
    {ANY, 'h', "help", NULL, read_flag, &wants_help, "print this text"},
    {ANY, 'V', "version", NULL, read_flag, &wants_version, "print the version"},
};
enum { FLAG_COUNT = sizeof flags / sizeof *flags, MOST_FLAGS = FLAG_COUNT + MOST_SETTINGS, FIRST_LONG = 256 };

// Lists the flags of a subcommand, or those that may stand before one, and returns the end of the list.
static const struct flag *list_flags(const struct command *command, struct flag list[MOST_FLAGS]) {
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
        if (command ? !(flag->commands & command->bit) : (flag->commands | RUN) != ANY)
            continue;
        if (flag->name)
            *list++ = *flag;
        for (const struct setting *row = shim_settings; !flag->name && row->name; row++)
            if (row->flag.name)
                *list++ = (struct flag){.name = row->flag.name,
                                        .value = row->flag.operand,
                                        .read = flag->read,
                                        .field = (void *)&options.settings[row - shim_settings],
                                        .help = row->flag.help};
    }
    return list;
}

static void print_help(const struct command *command) {
    if (command) {
        printf("Usage: rocshim %s [OPTION]... %s\n\n%s.\n", command->name, command->operands,
               command->summary ? command->summary : "Run one stage of doctor");
    } else {
        puts("Usage: rocshim COMMAND [OPTION]...\n\nRuns programs that want more LDS, more atomics or more GPUs than "
             "an AMD GPU has.\n\nCommands:");
        for (const struct command *each = commands; each < commands_end && each->summary; each++)
            printf("  %-9s%s\n", each->name, each->summary);
    }
    puts("\nOptions:");
    struct flag list[MOST_FLAGS];
    for (const struct flag *flag = list, *end = list_flags(command, list); flag < end; flag++) {
        char left[48];
        snprintf(left, sizeof left, "--%s %s", flag->name, flag->value ? flag->value : "");
        printf("  %c%c%c %-24s%s\n", flag->letter ? '-' : ' ', flag->letter ? flag->letter : ' ',
               flag->letter ? ',' : ' ', left, flag->help);
    }
    puts(command ? "\nSee rocshim(1) for the exit status and the JSON fields."
                 : "\nSee `rocshim COMMAND --help` and rocshim(1).");
}

static void print_version(void) {
    if (!options.json) {
        puts("rocshim " ROCSHIM_VERSION);
        return;
    }
    struct json json = {0};
    json_open_object(&json, NULL);
    json_put_string(&json, "version", ROCSHIM_VERSION);
    json_close(&json);
    json_print(&json);
}

static int unknown_option(const struct command *command, const char *typed, bool lacks_value) {
    if (lacks_value)
        return complain("%s needs a value", typed);
    return complain("unknown option %s; see `rocshim %s%s--help`", typed, command ? command->name : "",
                    command ? " " : "");
}

// Options end at the first operand before a subcommand and for `run`; elsewhere they may stand anywhere.
static int read_options(const struct command *command, int count, char **arguments) {
    struct flag list[MOST_FLAGS];
    const struct flag *end = list_flags(command, list);
    struct option table[MOST_FLAGS + 1] = {0}, *row = table;
    char storage[64];
    struct text letters = text_in(storage, sizeof storage);
    text_printf(&letters, "%s:", !command || command->bit == RUN ? "+" : "");
    for (const struct flag *flag = list; flag < end; flag++) {
        *row++ = (struct option){flag->name, flag->value ? required_argument : no_argument, NULL,
                                 FIRST_LONG + (int)(flag - list)};
        if (flag->letter)
            text_printf(&letters, "%c%s", flag->letter, flag->value ? ":" : "");
    }
    optind = opterr = 0;
    for (int found; (found = getopt_long(count, arguments, letters.data, table, NULL)) != -1;) {
        const struct flag *flag = list;
        while (flag < end && found != flag->letter && found != FIRST_LONG + flag - list)
            flag++;
        char letter[] = {'-', (char)optopt, '\0'};
        if (flag == end)
            return unknown_option(command, optopt > 0 && optopt < FIRST_LONG ? letter : arguments[optind - 1],
                                  found == ':');
        if (!flag->read(optarg, flag->field))
            return complain("--%s cannot be \"%s\": %s", flag->name, optarg, flag->help);
    }
    options.operands = arguments + optind;
    return EXIT_SUCCESS;
}

static const struct command *find_command(const char *name) {
    const struct command *nearest = commands;
    for (const struct command *command = commands; command < commands_end; command++) {
        if (!strcmp(name, command->name))
            return command;
        if (command->summary && edit_distance(name, command->name) < edit_distance(name, nearest->name))
            nearest = command;
    }
    complain("unknown command \"%s\"; did you mean %s?", name, nearest->name);
    return NULL;
}

static int dispatch(int count, char **arguments) {
    const struct command *command = NULL;
    if (read_options(NULL, count, arguments))
        return EXIT_TROUBLE;
    if (options.operands[0] && !strcmp(options.operands[0], "help")) {
        wants_help = true;
        options.operands++;
    } else if (options.operands[0] && !strcmp(options.operands[0], "version")) {
        wants_version = true;
        options.operands++;
    }
    if (options.operands[0]) {
        command = find_command(options.operands[0]);
        if (!command || read_options(command, count - (int)(options.operands - arguments), options.operands))
            return EXIT_TROUBLE;
    }
    if (wants_help)
        print_help(command);
    else if (wants_version)
        print_version();
    else if (!command)
        return complain("a command is missing: run, check, rewrite or doctor; see `rocshim --help`");
    else if (options.sim && !can_simulate(options.sim))
        return EXIT_TROUBLE;
    else
        return command->function(&options);
    return EXIT_SUCCESS;
}

int main(int count, char **arguments) {
    int status = dispatch(count, arguments);
    if (fflush(stdout) || ferror(stdout))
        return complain("cannot write to standard output: %s", strerror(errno));
    return status;
}
