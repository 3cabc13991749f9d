// The grain of the memory that the program maps by itself, of which ROCr's pointer queries tell little or nothing.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Whether the address lies in such a mapping. If so, it sets `is_fine`.
bool virtual_memory_holds(uint64_t address, bool *is_fine);

void virtual_memory_start(void);
