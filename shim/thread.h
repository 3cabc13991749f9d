// The shim's own threads.
#pragma once

#include <pthread.h>

// Like pthread_create, but the thread takes none of the program's signals.
int start_quiet_thread(pthread_t *thread, void *(*run)(void *), void *argument);
