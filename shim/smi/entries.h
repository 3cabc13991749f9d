// The ways into amdsmi and rocm-smi that lead through the shim.
#pragma once

#include <stdbool.h>

// Whether a name is of either library. It may be asked while a sanitizer is still starting.
bool is_smi_name(const char *name);

// `dlsym` for such a name. It must be jumped to, since it goes by its return address.
void *dlsym_smi(void *handle, const char *name);
