// The simulator's own threads, which must never take a signal that is meant for the program.
#include <pthread.h>
#include <signal.h>

#include "sim/dispatch.h"

int sim_start_thread(const char *name, void *(*run)(void *), void *argument) {
    static const int synchronous[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof synchronous / sizeof *synchronous; i++)
        sigdelset(&blocked, synchronous[i]);

    pthread_t thread;
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    int error = pthread_create(&thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error == 0) {
        pthread_setname_np(thread, name);
        pthread_detach(thread);
    }
    return error;
}
