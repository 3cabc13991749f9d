// The MessagePack that metadata and kpack archives need: a reader that never recurses or allocates, and a writer.
#pragma once

#include "emu/array.h"

// After any fault `failed` stays set and every read yields zero, so a caller checks once, at the end.
struct msgpack_reader {
    struct span rest;
    bool failed;
};

uint32_t msgpack_read_map(struct msgpack_reader *reader);   // the number of pairs that follow
uint32_t msgpack_read_array(struct msgpack_reader *reader); // the number of values that follow
uint32_t msgpack_read_number(struct msgpack_reader *reader);
uint64_t msgpack_read_wide_number(struct msgpack_reader *reader);
struct span msgpack_read_string(struct msgpack_reader *reader);
struct span msgpack_skip(struct msgpack_reader *reader); // one value with all that it holds; returns its bytes

struct msgpack_writer {
    ARRAY(uint8_t) bytes;
    bool failed;
};

void msgpack_write_map(struct msgpack_writer *writer, uint32_t pairs);
void msgpack_write_array(struct msgpack_writer *writer, uint32_t values);
void msgpack_write_number(struct msgpack_writer *writer, uint32_t value);
void msgpack_write_string(struct msgpack_writer *writer, struct span text);
void msgpack_write_encoded(struct msgpack_writer *writer, struct span value);
