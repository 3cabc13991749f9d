// The kernels that the program has made an occupancy call for. Only their grids can have been sized by one.
#pragma once

#include <stdbool.h>

// NULL stands for a kernel whose name is unknown, and so for every kernel.
void promise_note(const char *kernel_name);

bool promise_was_made(const char *kernel_name);
