// Reads and writes MessagePack.
#include "emu/object/msgpack.h"

enum kind { INVALID, NUMBER, SIGNED_NUMBER, STRING, LIST, MAP, OPAQUE };

// `value` is a number, a count of members or a count of payload bytes.
struct header {
    enum kind kind;
    uint64_t value;
};

#define FIRST_LONG_TAG 0xc0
#define TAG_UINT32 0xce
#define TAG_STRING32 0xdb
#define TAG_ARRAY32 0xdd
#define TAG_MAP32 0xdf

// Tags from 0xc0 on: how many big-endian bytes hold the value, and how many payload bytes come on top of it.
static const struct {
    uint8_t kind, value_bytes, fixed_payload;
} long_tags[32] = {
    {OPAQUE, 0, 0},        {INVALID, 0, 0},       {OPAQUE, 0, 0},        {OPAQUE, 0, 0},        // nil, -, booleans
    {OPAQUE, 1, 0},        {OPAQUE, 2, 0},        {OPAQUE, 4, 0},                               // binary
    {OPAQUE, 1, 1},        {OPAQUE, 2, 1},        {OPAQUE, 4, 1},                               // extensions
    {OPAQUE, 0, 4},        {OPAQUE, 0, 8},                                                      // floats
    {NUMBER, 1, 0},        {NUMBER, 2, 0},        {NUMBER, 4, 0},        {NUMBER, 8, 0},        // unsigned
    {SIGNED_NUMBER, 1, 0}, {SIGNED_NUMBER, 2, 0}, {SIGNED_NUMBER, 4, 0}, {SIGNED_NUMBER, 8, 0}, // signed
    {OPAQUE, 0, 2},        {OPAQUE, 0, 3},        {OPAQUE, 0, 5},        {OPAQUE, 0, 9},        // fixed extensions
    {OPAQUE, 0, 17},       {STRING, 1, 0},        {STRING, 2, 0},        {STRING, 4, 0},        // strings
    {LIST, 2, 0},          {LIST, 4, 0},          {MAP, 2, 0},           {MAP, 4, 0},
};

static struct span take(struct msgpack_reader *reader, uint64_t size) {
    struct span taken = reader->failed ? (struct span){0} : span_part(reader->rest, 0, size);
    if (taken.bytes)
        reader->rest = span_from(reader->rest, size);
    else
        reader->failed = true;
    return taken;
}

static uint64_t take_big_endian(struct msgpack_reader *reader, unsigned size) {
    struct span taken = take(reader, size);
    uint64_t value = 0;
    for (size_t i = 0; i < taken.size; i++)
        value = value << 8 | taken.bytes[i];
    return value;
}

static struct header take_header(struct msgpack_reader *reader) {
    unsigned tag = take_big_endian(reader, 1);
    if (tag < 0x80)
        return (struct header){NUMBER, tag};
    if (tag < 0xa0)
        return (struct header){tag < 0x90 ? MAP : LIST, tag & 15};
    if (tag < FIRST_LONG_TAG)
        return (struct header){STRING, tag & 31};
    if (tag >= 0xe0)
        return (struct header){SIGNED_NUMBER, tag};
    tag -= FIRST_LONG_TAG;
    struct header header = {long_tags[tag].kind, take_big_endian(reader, long_tags[tag].value_bytes)};
    if (header.kind == SIGNED_NUMBER && !(header.value >> (8 * long_tags[tag].value_bytes - 1)))
        header.kind = NUMBER;
    header.value += long_tags[tag].fixed_payload;
    reader->failed |= header.kind == INVALID;
    return header;
}

// A member takes at least a byte, so a count beyond the bytes left is false and must not drive a loop.
static uint32_t expect(struct msgpack_reader *reader, enum kind kind) {
    struct header header = take_header(reader);
    reader->failed |= header.kind != kind || header.value > (kind == NUMBER ? UINT32_MAX : reader->rest.size);
    return reader->failed ? 0 : header.value;
}

uint32_t msgpack_read_map(struct msgpack_reader *reader) { return expect(reader, MAP); }
uint32_t msgpack_read_array(struct msgpack_reader *reader) { return expect(reader, LIST); }
uint32_t msgpack_read_number(struct msgpack_reader *reader) { return expect(reader, NUMBER); }
struct span msgpack_read_string(struct msgpack_reader *reader) { return take(reader, expect(reader, STRING)); }

uint64_t msgpack_read_wide_number(struct msgpack_reader *reader) {
    struct header header = take_header(reader);
    reader->failed |= header.kind != NUMBER;
    return reader->failed ? 0 : header.value;
}

struct span msgpack_skip(struct msgpack_reader *reader) {
    struct span start = reader->rest;
    for (uint64_t owed = 1; owed && !reader->failed; owed--) {
        struct header header = take_header(reader);
        if (header.kind == STRING || header.kind == OPAQUE)
            take(reader, header.value);
        else if (header.kind == LIST || header.kind == MAP)
            owed += header.kind == MAP ? 2 * header.value : header.value;
        reader->failed |= owed - 1 > reader->rest.size;
    }
    return reader->failed ? (struct span){0} : span_part(start, 0, start.size - reader->rest.size);
}

void msgpack_write_encoded(struct msgpack_writer *writer, struct span value) {
    writer->failed |= !ARRAY_RESERVE(&writer->bytes, value.size);
    if (writer->failed || !value.size)
        return;
    memcpy(writer->bytes.items + writer->bytes.count, value.bytes, value.size);
    writer->bytes.count += value.size;
}

static void write_header(struct msgpack_writer *writer, uint8_t tag, uint32_t value) {
    uint8_t header[] = {tag, value >> 24, value >> 16, value >> 8, value};
    msgpack_write_encoded(writer, (struct span){header, sizeof header});
}

void msgpack_write_map(struct msgpack_writer *writer, uint32_t pairs) { write_header(writer, TAG_MAP32, pairs); }
void msgpack_write_array(struct msgpack_writer *writer, uint32_t values) { write_header(writer, TAG_ARRAY32, values); }
void msgpack_write_number(struct msgpack_writer *writer, uint32_t value) { write_header(writer, TAG_UINT32, value); }

void msgpack_write_string(struct msgpack_writer *writer, struct span text) {
    write_header(writer, TAG_STRING32, text.size);
    msgpack_write_encoded(writer, text);
}
