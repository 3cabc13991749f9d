// Only a process that has started ROCm writes files. A forked worker ends by `_exit`, so that is hooked.
#include "shim/at_exit.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/hook.h"

enum { MOST_WRITERS = 2, PATIENCE_SECONDS = 10 };
static void (*_Atomic writers[MOST_WRITERS])(void);
static _Atomic pid_t owner;
static void (*next_exit)(int status);
static _Atomic int exit_status;

bool is_own_process(void) { return owner && getpid() == owner; }

bool lock_at_exit(pthread_mutex_t *lock) {
    return !pthread_mutex_timedlock(lock, &(struct timespec){time(NULL) + PATIENCE_SECONDS, 0});
}

// A child of vfork shares this memory, and must change none of it.
static void run_writers(void) {
    for (unsigned index = MOST_WRITERS; index-- && is_own_process();) {
        void (*write)(void) = atomic_exchange(&writers[index], NULL);
        if (write)
            write();
    }
}

// Registered while ROCr runs, the handler comes before ROCr's own destructors.
void at_own_exit(void (*write)(void)) {
    if (!atomic_exchange(&owner, getpid())) {
        atexit(run_writers);
        at_quick_exit(run_writers);
    }
    unsigned index = 0;
    while (index < MOST_WRITERS - 1 && writers[index] && writers[index] != write)
        index++;
    writers[index] = write;
}

// Neither a signal handler nor a child of vfork may call dlsym.
__attribute__((constructor)) static void find_next_exit(void) {
    next_exit = (__typeof__(next_exit))look_up(RTLD_NEXT, "_exit");
}

static void give_up(int number) {
    (void)number;
    syscall(SYS_exit_group, exit_status);
}

// A signal handler may have interrupted malloc or ROCr, and a writer that needs their locks would wait for ever.
static void run_writers_in_time(int status) {
    exit_status = status;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGALRM);
    signal(SIGALRM, SIG_IGN); // which drops one that is pending
    alarm(PATIENCE_SECONDS);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = give_up}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    run_writers();
    alarm(0);
}

EXPORTED void _exit(int status) {
    if (is_own_process())
        run_writers_in_time(status);
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

EXPORTED void _Exit(int status) { _exit(status); }
