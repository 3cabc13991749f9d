// `rocshim run --json`: runs the command as a child, and prints how it ended and its processes' reports.
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "common/output.h"

// The path is absolute, since the command may change its folder.
static bool make_folder(char folder[PATH_MAX]) {
    const char *parent = getenv("TMPDIR") && *getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    char resolved[PATH_MAX];
    struct text path = text_in(folder, PATH_MAX), pattern = {0};
    bool found = realpath(parent, resolved);
    if (found)
        text_printf(&path, "%s/rocshim-XXXXXX", resolved);
    if (!found || !mkdtemp(folder))
        return !complain("cannot make a folder in %s: %s", parent, strerror(errno));
    output_quote_path(&pattern, folder);
    text_printf(&pattern, "/%%p.json");
    bool set = !pattern.truncated && !setenv("ROCSHIM_RUN_REPORT", pattern.data, true);
    text_free(&pattern);
    if (!set)
        rmdir(folder);
    return set || !complain("out of memory");
}

// Returns the wait status. A terminal sends its keys' signals to the child as well, so those are not passed on.
static int wait_and_pass_signals(pid_t child, const sigset_t *signals) {
    int status = 0;
    for (siginfo_t got; !waitpid(child, &status, WNOHANG);) {
        if (sigwaitinfo(signals, &got) < 0 || got.si_signo == SIGCHLD)
            continue;
        bool from_key = got.si_code == SI_KERNEL && (got.si_signo == SIGINT || got.si_signo == SIGQUIT);
        if (!from_key)
            kill(child, got.si_signo);
    }
    return status;
}

// Returns the wait status, or -1 after a complaint. The signals stay blocked, so that none cuts the JSON short.
static int run_child(char **command) {
    static const int awaited[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
    sigset_t signals, inherited_mask;
    sigemptyset(&signals);
    for (size_t index = 0; index < sizeof awaited / sizeof *awaited; index++)
        sigaddset(&signals, awaited[index]);
    sigprocmask(SIG_BLOCK, &signals, &inherited_mask);
    sighandler_t inherited_handler = signal(SIGCHLD, SIG_DFL); // an ignored SIGCHLD would lose the status
    pid_t parent = getpid(), child = fork();
    if (child < 0) {
        complain("cannot start %s: %s", command[0], strerror(errno));
        return -1;
    }
    if (child)
        return wait_and_pass_signals(child, &signals);
    prctl(PR_SET_PDEATHSIG, SIGKILL); // the one signal that cannot be passed on
    if (getppid() != parent)
        _exit(EXIT_TROUBLE);
    signal(SIGCHLD, inherited_handler);
    sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
    if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        close(STDOUT_FILENO);
    _exit(become(command));
}

// A process that was killed while it wrote, or met a full disk, leaves a part. Only a whole report ends this way.
static void put_report(struct json *json, const char *path) {
    static const char ending[] = "\n}\n";
    char *report = NULL;
    size_t room = 0;
    FILE *file = fopen(path, "r");
    ssize_t length = file ? getdelim(&report, &room, '\0', file) : -1;
    bool whole = length >= (ssize_t)strlen(ending) && !strcmp(report + length - strlen(ending), ending);
    if (whole)
        json_put_spelt(json, NULL, "%.*s", (int)length - 1, report);
    else
        complain("the report %s is incomplete, and is left out", path);
    free(report);
    if (file)
        fclose(file);
    json_print(json);
}

static void take_reports(struct json *json, const char *folder) {
    glob_t files = {0};
    if (!chdir(folder) && !glob("*.json", 0, NULL, &files)) {
        for (size_t index = 0; index < files.gl_pathc; index++) {
            put_report(json, files.gl_pathv[index]);
            unlink(files.gl_pathv[index]);
        }
    }
    globfree(&files);
    rmdir(folder);
}

// The command has dumped its own core, if any.
static void die_of(int number) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, number);
    fflush(stdout);
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    raise(number);
}

int run_with_json(char **command) {
    char folder[PATH_MAX];
    if (!make_folder(folder))
        return EXIT_TROUBLE;
    int status = run_child(command);
    if (status < 0) {
        rmdir(folder);
        return EXIT_CANNOT_RUN;
    }
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0, exit_status = number ? 128 + number : WEXITSTATUS(status);
    struct json json = {0};
    json_open_object(&json, NULL);
    json_open_array(&json, "command");
    for (char **word = command; *word; word++)
        json_put_string(&json, NULL, *word);
    json_close(&json);
    json_put_number(&json, "exit_status", exit_status);
    json_put_spelt(&json, "signal", number ? "%d" : "null", number);
    json_open_array(&json, "reports");
    take_reports(&json, folder);
    json_close(&json);
    json_close(&json);
    json_print(&json);
    if (number)
        die_of(number);
    return exit_status;
}
