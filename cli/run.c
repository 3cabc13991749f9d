// `rocshim run`. The command replaces this process, so signals and the exit status need no passing on.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

static void set_if_given(const char *name, const char *value) {
    if (value)
        setenv(name, value, true);
}

int command_run(const struct options *options) {
    char **command = options->operands;
    if (!command[0])
        return complain("run needs a command, as in `rocshim run -- pytest`");
    if (!preload(true, options->sim))
        return EXIT_TROUBLE;
    set_if_given("ROCSHIM_GPUS", options->gpus);
    set_if_given("ROCSHIM_LOG", options->log);
    set_if_given("ROCSHIM_REPORT", options->report);
    if (options->lds != UNSET)
        setenv("ROCSHIM_LDS", options->lds ? size_text(options->lds).text : "off", true);
    if (options->resident != UNSET)
        setenv("ROCSHIM_LDS_RESIDENT", size_text(options->resident).text, true);
    execvp(command[0], command);
    int error = errno;
    complain("cannot run %s: %s", command[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
