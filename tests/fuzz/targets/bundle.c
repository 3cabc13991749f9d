// Offload bundles, compressed ones, and host files that hold them.
#include "tests/fuzz/fuzz.h"

static bool visit(void *context, const char *id, const void *image, size_t size) {
    struct emu_refusal refusal = {0};
    *(size_t *)context += strlen(id) + (size ? ((const uint8_t *)image)[size - 1] : 0); // both must be readable
    struct emu_object *object = emu_object_open(image, size, &refusal);
    if (object)
        emu_object_close(object);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct emu_refusal refusal = {0};
    size_t sum = 0;
    if (!emu_for_each_code_object(data, size, size % 2 ? "gfx950:xnack-" : NULL, visit, &sum, &refusal))
        check_refusal(&refusal);
    return 0;
}
