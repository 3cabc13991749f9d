// Compressed offload bundles.
#pragma once

#include "emu.h"
#include "emu/array.h"

#define COMPRESSED_MAGIC "CCOB"

// The bytes that the bundle at the start of `data` takes; 0 if its header does not tell.
size_t compressed_bundle_size(struct span data);

// The caller frees `plain->bytes`. `size` receives the bytes that the compressed bundle takes.
bool decompress_bundle(struct span data, struct span *plain, size_t *size, struct emu_refusal *refusal);
