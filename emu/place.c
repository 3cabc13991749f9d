// Fills in the addresses that a rewritten kernel refers to.
#include <stdlib.h>
#include <string.h>

#include "emu.h"

uint32_t emu_resolve(struct emu_reference reference, const uint64_t addresses[EMU_SYMBOLS]) {
    uint64_t address = addresses[reference.symbol] + reference.addend;
    return reference.part == EMU_LOW_32    ? (uint32_t)address
           : reference.part == EMU_HIGH_32 ? address >> 32
                                           : (uint16_t)(address >> 32);
}

void *emu_place(const struct emu_result *result, const uint64_t addresses[EMU_SYMBOLS]) {
    uint8_t *image = malloc(result->size);
    if (!image)
        return NULL;
    memcpy(image, result->image, result->size);
    for (const struct emu_fixup *fixup = result->fixups; fixup < result->fixups + result->fixup_count; fixup++) {
        uint32_t word = emu_resolve(fixup->reference, addresses);
        memcpy(image + fixup->offset, &word, sizeof word);
    }
    return image;
}
