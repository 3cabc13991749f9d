/* The map is the program's memory, so nothing in it is trusted. */
#include "sim/origin.h"

#include "sim/address_space.h"

#include <stddef.h>

const struct origins_stretch *origin_of(const struct dispatch *dispatch, uint64_t pc, struct origins_header *header) {
    unsigned gpu = dispatch->gpu->index;
    uint64_t map = dispatch->origins, offset = pc - dispatch->entry;
    const struct origins_header *mapped = !map || map % 8 ? NULL : address_space_pointer(gpu, map, sizeof *mapped);
    if (!mapped)
        return NULL;
    *header = *mapped;
    const struct origins_stretch *stretches =
        address_space_pointer(gpu, map + sizeof *header, header->count * sizeof *stretches);
    return header->count && stretches && offset < header->code_size ? stretch_at(stretches, header->count, offset)
                                                                    : NULL;
}
