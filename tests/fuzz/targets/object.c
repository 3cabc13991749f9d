// A whole code object, as a file and as loaded segments.
#include "tests/fuzz/fuzz.h"

static void try_object(struct emu_object *object, const struct emu_refusal *refusal) {
    if (!object) {
        check_refusal(refusal);
        return;
    }
    for (size_t index = 0; index < emu_kernel_count(object); index++) {
        const struct emu_kernel *kernel = emu_kernel_at(object, index);
        assert(emu_kernel_by_descriptor(object, kernel->descriptor));
    }
    if (emu_kernel_count(object))
        check_rewrite(object, emu_kernel_at(object, 0), 4096);
    emu_object_close(object);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct emu_refusal refusal = {0};
    try_object(emu_object_open(data, size, &refusal), &refusal);
    try_object(emu_object_open_loaded(data, size, &refusal), &refusal);
    void *copy = emu_retarget(data, size, "gfx950", &refusal);
    if (copy)
        try_object(emu_object_open(copy, size, &refusal), &refusal);
    free(copy);
    return 0;
}
