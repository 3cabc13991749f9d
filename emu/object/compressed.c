// Unpacks with libzstd or zlib, which are opened privately, and only when they are needed.
//
// A bundle's magic is followed by a 16-bit version and method; the total size (not in version 1) and the plain size,
// of 32 bits each or from version 3 on of 64; and a 64-bit hash.
#include "emu/object/compressed.h"

#include <dlfcn.h>
#include <inttypes.h>

#include "common/private_library.h"
#include "emu/refusal.h"

#define ZSTD_FILE "libzstd.so.1"

enum { NEWEST_VERSION = 3, HASH_BYTES = 8 };

struct header {
    uint16_t version, method;
    uint64_t total_size, plain_size;
    size_t size;
};

static bool read_header(struct span data, struct header *header) {
    *header = (struct header){.size = strlen(COMPRESSED_MAGIC) + 4};
    if (!span_read(data, header->size - 4, &header->version, 2) ||
        !span_read(data, header->size - 2, &header->method, 2))
        return false;
    size_t width = header->version >= 3 ? 8 : 4, total_width = header->version >= 2 ? width : 0;
    bool read = span_read(data, header->size, &header->total_size, total_width) &&
                span_read(data, header->size + total_width, &header->plain_size, width);
    header->size += total_width + width + HASH_BYTES;
    return read && header->size <= data.size;
}

size_t compressed_bundle_size(struct span data) {
    struct header header;
    bool known = read_header(data, &header) && header.version <= NEWEST_VERSION && header.total_size <= data.size;
    return known ? header.total_size : 0;
}

// Both return the number of packed bytes that they used, or 0 unless those give exactly `plain_size` bytes.
static size_t unpack_zstd(void *library, struct span packed, uint8_t *plain, size_t plain_size) {
    size_t (*frame_size)(const void *, size_t) = dlsym(library, "ZSTD_findFrameCompressedSize");
    size_t (*unpack)(void *, size_t, const void *, size_t) = dlsym(library, "ZSTD_decompress");
    size_t used = frame_size && unpack ? frame_size(packed.bytes, packed.size) : SIZE_MAX;
    return used <= packed.size && unpack(plain, plain_size, packed.bytes, used) == plain_size ? used : 0;
}

static size_t unpack_zlib(void *library, struct span packed, uint8_t *plain, size_t plain_size) {
    int (*uncompress)(uint8_t *, unsigned long *, const uint8_t *, unsigned long *) = dlsym(library, "uncompress2");
    unsigned long made = plain_size, used = packed.size;
    return uncompress && !uncompress(plain, &made, packed.bytes, &used) && made == plain_size ? used : 0;
}

void *decompress(enum method method, struct span packed, size_t plain_size, const char *what, size_t *used,
                 struct emu_refusal *refusal) {
    // Neither method packs tighter than zstd's runs, 128 KiB in four bytes, so a small file cannot claim much memory.
    if (plain_size / (32 * 1024) > packed.size) {
        refuse(refusal, "the compressed %s is damaged", what);
        return NULL;
    }
    const char *name = method == METHOD_ZSTD ? ZSTD_FILE : "libz.so.1";
    void *library = private_library(name);
    if (!library) {
        refuse(refusal, "a compressed %s needs %s, which cannot be opened", what, name);
        return NULL;
    }
    uint8_t *bytes = malloc(plain_size + 1);
    *used = bytes ? (method == METHOD_ZSTD ? unpack_zstd : unpack_zlib)(library, packed, bytes, plain_size) : 0;
    if (*used)
        return bytes;
    refuse(refusal, bytes ? "the compressed %s is damaged" : "there is not enough memory to unpack the %s", what);
    free(bytes);
    return NULL;
}

bool decompress_bundle(struct span data, struct span *plain, size_t *size, struct emu_refusal *refusal) {
    struct header header;
    if (!read_header(data, &header))
        return refuse(refusal, "the compressed bundle is cut short in its header");
    if (!header.version || header.version > NEWEST_VERSION || header.method > METHOD_ZSTD)
        return refuse(refusal, "compressed bundles of version %u with method %u are not supported", header.version,
                      header.method);
    if (header.plain_size > EMU_MAX_OBJECT_BYTES)
        return refuse(refusal, "the compressed bundle unpacks to %" PRIu64 " bytes, and the limit is %u",
                      header.plain_size, EMU_MAX_OBJECT_BYTES);
    struct span packed = span_from(header.version >= 2 ? span_part(data, 0, header.total_size) : data, header.size);
    if (!packed.bytes)
        return refuse(refusal, "the compressed bundle is cut short");
    size_t used;
    const uint8_t *bytes = decompress(header.method, packed, header.plain_size, "bundle", &used, refusal);
    if (!bytes)
        return false;
    *plain = (struct span){bytes, header.plain_size};
    *size = header.version >= 2 ? header.total_size : header.size + used;
    return true;
}

// zstd's interface for streams, which stops when the output is full.
size_t decompress_start(struct span data, void *start, size_t room) {
    struct header header;
    void *library = read_header(data, &header) && header.method == METHOD_ZSTD ? private_library(ZSTD_FILE) : NULL;
    if (!library)
        return 0;
    struct buffer {
        const void *bytes;
        size_t size, used;
    } in = {data.bytes, data.size, header.size}, out = {start, room, 0};
    void *(*create)(void) = dlsym(library, "ZSTD_createDStream");
    size_t (*unpack)(void *, struct buffer *, struct buffer *) = dlsym(library, "ZSTD_decompressStream");
    size_t (*destroy)(void *) = dlsym(library, "ZSTD_freeDStream");
    void *stream = create && unpack && destroy ? create() : NULL;
    if (stream) {
        unpack(stream, &out, &in);
        destroy(stream);
    }
    return out.used;
}
