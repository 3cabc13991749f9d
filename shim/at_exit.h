// What the shim does when its process ends.
#pragma once

#include <pthread.h>
#include <stdbool.h>

// Arranges for `write` to run once when this process ends by `exit`, `quick_exit` or `_exit`, and not in a child that
// it forks. A repeat is ignored. The last to be arranged runs first.
void at_own_exit(void (*write)(void));

// False in a forked child of the process that called at_own_exit.
bool is_own_process(void);

// Locks an error-checking mutex, unless a signal handler has interrupted its holder or the holder never lets go.
bool lock_at_exit(pthread_mutex_t *lock);
