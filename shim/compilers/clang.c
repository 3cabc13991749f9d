// Static LDS in a clang that starts under the preload, as hipcc's does.
//
// The process that was started only waits. Each run is a child whose stderr is held back, so that the caller sees the
// messages and the status of the last run alone. The first run has the arguments and the environment as they were.
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shim/compilers/retry.h"
#include "shim/imports.h"

#define OWN_PROGRAM "/proc/self/exe"

static bool matches(const char *text, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns;
}

static bool any_matches(char **arguments, const char *const *patterns) {
    while (*arguments && !matches(*arguments, patterns))
        arguments++;
    return *arguments;
}

static bool is_clang(void) {
    static const char *const names[] = {"clang", "clang++", "clang-[0-9]*", "clang++-[0-9]*", NULL};
    char path[PATH_MAX] = "";
    return readlink(OWN_PROGRAM, path, sizeof path - 1) > 0 && matches(basename(path), names);
}

// A second run would find a stream used up, or write to it twice.
static bool names_a_stream(char **arguments) {
    static const char *const streams[] = {"-", "-o-", "*/dev/std*", "*/dev/fd/*", "*/proc/self/fd/*", NULL};
    struct stat file;
    for (; *arguments; arguments++)
        if (matches(*arguments, streams) || (!stat(*arguments, &file) && S_ISFIFO(file.st_mode)))
            return true;
    return false;
}

static bool may_need_retry(char **arguments) {
    static const char *const for_gpu[] = {"hip",          "-xhip",     "*.hip", "--hip-link", "--offload-arch*",
                                          "-*=gfx[0-9]*", "*amdgcn-*", "@*",    NULL};
    static const char *const exempt[] = {"-cc1*", "-E", "-M", "-MM", "-###", "-fsyntax-only", ("*" LDS_FEATURE "*"),
                                         NULL};
    struct sigaction on_child;
    return is_clang() && any_matches(arguments, for_gpu) && !any_matches(arguments, exempt) &&
           !names_a_stream(arguments) && !sigaction(SIGCHLD, NULL, &on_child) && on_child.sa_handler != SIG_IGN;
}

static int stderr_is_terminal(int file) { return file == STDERR_FILENO || isatty(file); }

static void *choose_isatty(const char *name, const void *object) {
    bool is_own = object == (const void *)_DYNAMIC;
    return is_own || strcmp(name, "isatty") != 0 ? NULL : (void *)stderr_is_terminal;
}

// The supervisor keeps `awaited` blocked: SIGCHLD, and the usual signals that would have ended the compiler.
static sigset_t awaited, own_mask;

static void block_signals(void) {
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, 0};
    struct sigaction action;
    sigprocmask(SIG_BLOCK, NULL, &own_mask);
    sigaddset(&awaited, SIGCHLD);
    for (const int *number = endings; *number; number++)
        if (!sigismember(&own_mask, *number) && !sigaction(*number, NULL, &action) && action.sa_handler == SIG_DFL)
            sigaddset(&awaited, *number);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
}

static void restore_signals(void) { sigprocmask(SIG_SETMASK, &own_mask, NULL); }

// As fork. The child's stderr is `held`, which starts empty, and the child ends with this process.
static pid_t start_run(int held) {
    pid_t parent = getpid(), child = ftruncate(held, 0) ? -1 : fork();
    if (child)
        return child;
    restore_signals();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    if (isatty(STDERR_FILENO)) // clang keeps its colours
        redirect_imports(NULL, choose_isatty);
    dup2(held, STDERR_FILENO);
    close(held);
    return 0;
}

// If a file of arguments names stdin, the run fails. It must not compile what is left of that.
static _Noreturn void run_with_options(char **arguments, const struct retry *retry) {
    size_t count = 0;
    while (arguments[count])
        count++;
    const char **longer = (const char **)calloc(count + RETRY_OPTIONS + 1, sizeof *longer);
    if (longer) {
        longer[0] = arguments[0];
        memcpy((void *)(longer + 1), (const void *)retry->options, sizeof retry->options);
        memcpy((void *)(longer + 1 + RETRY_OPTIONS), (void *)(arguments + 1), (count - 1) * sizeof *longer);
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDIN_FILENO);
        execv(OWN_PROGRAM, (char **)longer);
    }
    perror("rocshim: cannot start the compiler again");
    _exit(EXIT_FAILURE);
}

static bool ends_soon(pid_t child) {
    siginfo_t ended = {0};
    for (int round = 0; round < 100 && !ended.si_pid; round++) {
        poll(NULL, 0, 5);
        waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT);
    }
    return ended.si_pid;
}

// A signal is passed on, and is the result once the child has removed its unfinished files. One that went to the whole
// group has reached the child too, and a second would cut that short; hence the pause.
static int await(pid_t child) {
    int status = W_EXITCODE(EXIT_FAILURE, 0), ending = 0;
    while (!waitpid(child, &status, WNOHANG)) {
        int number = sigwaitinfo(&awaited, NULL);
        if (number < 0 || number == SIGCHLD)
            continue;
        ending = number;
        if (!ends_soon(child))
            kill(child, number);
    }
    return ending ? W_EXITCODE(0, ending) : status;
}

// As clang does, it waits for a stderr that is full and does not block.
static void pass_on(const char *text, size_t length) {
    while (length) {
        ssize_t written = write(STDERR_FILENO, text, length);
        if (written > 0)
            text += written, length -= written;
        else if (errno == EAGAIN || errno == EINTR)
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        else
            return;
    }
}

// With a `retry` it reads the messages, and without it passes them on. The host's half of a compilation gets the switch
// too, and its remark that it ignores that is left out.
static void go_through(int held, struct retry *retry) {
    char *line = NULL;
    size_t room = 0;
    FILE *file = lseek(held, 0, SEEK_SET) ? NULL : fdopen(dup(held), "r");
    if (!file)
        return;
    for (ssize_t length; (length = getline(&line, &room, file)) > 0;)
        if (retry)
            retry_read(retry, line);
        else if (fnmatch("'" LDS_FEATURE "*' is not a recognized feature*", line, 0) != 0)
            pass_on(line, length);
    free(line);
    fclose(file);
}

static _Noreturn void end_as(int status) {
    if (WIFSIGNALED(status)) {
        prctl(PR_SET_DUMPABLE, 0); // the child's core is the one to keep
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

static _Noreturn void supervise(pid_t child, int held, char **arguments) {
    struct retry retry = {0};
    int status;
    while ((status = await(child)) && WIFEXITED(status)) {
        go_through(held, &retry);
        if (!retry_prepare(&retry) || (child = start_run(held)) < 0)
            break;
        if (!child)
            run_with_options(arguments, &retry);
    }
    restore_signals();
    go_through(held, NULL);
    if (!status)
        retry_succeeded(&retry);
    end_as(status);
}

void clang_supervise(char **arguments) {
    if (!arguments || !*arguments || !may_need_retry(arguments + 1) || fcntl(STDERR_FILENO, F_GETFD) < 0)
        return;
    int held = memfd_create("rocshim-messages", MFD_CLOEXEC);
    if (held < 0)
        return;
    fcntl(held, F_SETFL, O_APPEND); // parallel jobs write to it at once
    block_signals();
    pid_t child = start_run(held);
    if (child > 0)
        supervise(child, held, arguments);
    if (child < 0) {
        restore_signals();
        close(held);
    }
}
