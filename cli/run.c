// `rocshim run`. Without --json the command replaces this process, so signals and the exit status need no passing on.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/rocm.h"
#include "common/typed.h"

// A size is passed on in its shortest spelling, and anything else as typed.
static void pass_on(const struct setting *setting, const char *typed) {
    struct settings values = {0};
    char storage[SETTING_TEXT_BYTES];
    uint64_t bytes;
    if (setting->kind == SETTING_SIZE && setting_read(setting, typed, &values)) {
        const char *spelt = setting_spell(setting, &values, storage);
        setenv(setting->name, parse_size(spelt, &bytes) ? size_text(bytes).text : spelt, true);
    } else {
        setenv(setting->name, typed, true);
    }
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
    for (size_t index = 0; shim_settings[index].name; index++)
        if (options->settings[index])
            pass_on(&shim_settings[index], options->settings[index]);
    return options->json ? run_with_json(command) : become(command);
}
