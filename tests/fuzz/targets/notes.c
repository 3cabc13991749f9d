// The metadata note of an otherwise sound object, read and then written for one kernel.
#include "emu/object/msgpack.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct emu_refusal refusal = {0};
    struct span image = sound_object(0);
    struct emu_object *object = emu_object_open(image.bytes, image.size, &refusal);
    assert(object);
    if (metadata_read(object, (struct span){data, size}, &refusal)) {
        struct msgpack_writer writer = {0};
        metadata_write(object, object->kernels.items, &object->kernels.items->descriptor, &writer);
        struct msgpack_reader reader = {{writer.bytes.items, writer.bytes.count}, false};
        msgpack_skip(&reader);
        assert(!writer.failed && !reader.failed && !reader.rest.size);
        free(writer.bytes.items);
    } else {
        check_refusal(&refusal);
    }
    emu_object_close(object);
    free((void *)image.bytes);
    return 0;
}
