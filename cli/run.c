// `rocshim run`. Without --json the command replaces this process, so signals and the exit status need no passing on.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/rocm.h"

static void set_if_given(const char *name, const char *value) {
    if (value)
        setenv(name, value, true);
}

static void set_size_if_given(const char *name, uint64_t size) {
    if (size != UNSET)
        setenv(name, size == AUTOMATIC ? "auto" : size_text(size).text, true);
}

int become(char **command) {
    execvp(command[0], command);
    int error = errno;
    const char *hint = error != ENOENT           ? ""
                       : strchr(command[0], '=') ? "; put NAME=VALUE in front of rocshim"
                       : strchr(command[0], ' ') ? "; give the command and its arguments as separate words"
                                                 : "";
    complain("cannot run %s: %s%s", command[0], strerror(error), hint);
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int command_run(const struct options *options) {
    char **command = options->operands;
    if (!command[0])
        return complain("run needs a command, as in `rocshim run -- pytest`");
    if (!preload(true, options->sim) || !rocm_offer(command[0]))
        return EXIT_TROUBLE;
    set_if_given("ROCSHIM_GPUS", options->gpus);
    set_if_given("ROCSHIM_LOG", options->log);
    set_if_given("ROCSHIM_REPORT", options->report);
    set_if_given("ROCSHIM_TIMELINE", options->timeline);
    set_size_if_given("ROCSHIM_LDS_RESIDENT", options->resident);
    if (options->lds)
        set_size_if_given("ROCSHIM_LDS", options->lds);
    else
        setenv("ROCSHIM_LDS", "off", true);
    return options->json ? run_with_json(command) : become(command);
}
