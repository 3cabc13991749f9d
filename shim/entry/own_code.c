// Tells the companion whether a library was built for a chip itself. It is no part of rocshim.h.
#include <string.h>

#include "emu.h"
#include "shim/hook.h"

// A library's bundles all have the same targets, so the first tells.
static bool note_first(void *is_generic, const char *id, const void *image, size_t size) {
    (void)image, (void)size;
    *(bool *)is_generic = strstr(id, "-generic");
    return false;
}

// 1 if the chip would run the code of a generic target from this library, whose file is at `data`.
EXPORTED int rocshim_runs_generic_code(const void *data, size_t size, const char *chip);
int rocshim_runs_generic_code(const void *data, size_t size, const char *chip) {
    bool is_generic = false;
    struct emu_refusal refusal;
    emu_for_each_code_object(data, size, chip, note_first, &is_generic, &refusal);
    return is_generic;
}
