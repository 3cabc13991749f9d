// Compressed data, and compressed offload bundles.
#pragma once

#include "emu.h"
#include "emu/array.h"

#define COMPRESSED_MAGIC "CCOB"

enum method { METHOD_ZLIB, METHOD_ZSTD }; // as a bundle numbers them

// Unpacks the stream at the start of `packed`, which must give exactly `plain_size` bytes. Returns them for free(), or
// NULL after a refusal that calls the data `what`. `used` receives the stream's length.
void *decompress(enum method method, struct span packed, size_t plain_size, const char *what, size_t *used,
                 struct emu_refusal *refusal);

// The bytes that the bundle at the start of `data` takes; 0 if its header does not tell.
size_t compressed_bundle_size(struct span data);

// The caller frees `plain->bytes`. `size` receives the bytes that the compressed bundle takes.
bool decompress_bundle(struct span data, struct span *plain, size_t *size, struct emu_refusal *refusal);

// Unpacks the first bytes of a bundle, and returns how many. 0 unless it uses zstd, as clang's do.
size_t decompress_start(struct span data, void *start, size_t room);
