// MessagePack values: whatever is read must be written so that it reads back.
#include "emu/object/msgpack.h"

#include "tests/fuzz/fuzz.h"

static void try_count(struct span value, uint32_t (*read)(struct msgpack_reader *),
                      void (*write)(struct msgpack_writer *, uint32_t)) {
    struct msgpack_reader reader = {value, false};
    struct msgpack_writer writer = {0};
    uint32_t count = read(&reader);
    if (reader.failed)
        return;
    write(&writer, count);
    msgpack_write_encoded(&writer, reader.rest);
    reader = (struct msgpack_reader){{writer.bytes.items, writer.bytes.count}, false};
    assert(read(&reader) == count && !reader.failed);
    free(writer.bytes.items);
}

static void try_string(struct span value) {
    struct msgpack_reader reader = {value, false};
    struct msgpack_writer writer = {0};
    struct span text = msgpack_read_string(&reader);
    if (reader.failed)
        return;
    msgpack_write_string(&writer, text);
    reader = (struct msgpack_reader){{writer.bytes.items, writer.bytes.count}, false};
    struct span again = msgpack_read_string(&reader);
    assert(again.size == text.size && !memcmp(again.bytes, text.bytes, text.size));
    free(writer.bytes.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (struct msgpack_reader reader = {{data, size}, false}; reader.rest.size && !reader.failed;) {
        struct span value = msgpack_skip(&reader);
        assert(reader.failed || (value.size && value.bytes + value.size == reader.rest.bytes));
        try_count(value, msgpack_read_map, msgpack_write_map);
        try_count(value, msgpack_read_array, msgpack_write_array);
        try_count(value, msgpack_read_number, msgpack_write_number);
        try_string(value);
    }
    return 0;
}
