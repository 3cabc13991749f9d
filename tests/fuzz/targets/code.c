// Any machine code as the body of a sound kernel, through the whole rewriter.
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 4)
        return 0;
    struct emu_refusal refusal = {0};
    struct span image = sound_object(data[0]);
    struct emu_object *object = emu_object_open(image.bytes, image.size, &refusal);
    assert(object);
    const struct emu_kernel *kernel = emu_kernel_at(object, 0);
    struct span code = object_code(object, kernel->entry);
    memcpy((void *)code.bytes, data + 4, size - 4 < code.size ? size - 4 : code.size);
    check_rewrite(object, kernel, data[1] * 512);
    emu_object_close(object);
    free((void *)image.bytes);
    return 0;
}
