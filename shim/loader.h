// What the dynamic loader is doing.
#pragma once

#include <stdbool.h>

// Whether this thread is in a constructor or destructor that `dlopen` or `dlclose` runs, and so holds the loader's
// lock.
bool loader_is_held(void);

// How many objects it has loaded so far.
unsigned long long loader_load_count(void);
