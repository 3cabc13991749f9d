/* The addresses and range checks of buffer instructions. Out of range, a load gives zero and a store or atomic does
 * nothing. Loads and stores are checked dword by dword, and atomics whole. */
#include "sim/memory/handlers.h"

#include <string.h>

enum range_check {
    CHECK_RECORD, /* the index, and the offset against the stride. The first four are RDNA's OOB_SELECT. */
    CHECK_INDEX,
    CHECK_NOT_EMPTY,
    CHECK_BYTES, /* the offset plus the scalar offset, against the size in bytes */
    CHECK_NOTHING,
    CHECK_UNBOUND, /* everything is out of range */
};

struct resource {
    uint64_t base;
    uint32_t stride, records, soffset;
    unsigned element_size; /* of a swizzled buffer, else 0 */
    unsigned index_stride;
    bool adds_lane;
    enum range_check check;
};

static struct resource read_resource(const struct wave *wave, const struct access *access) {
    const uint32_t *words = &wave->sgpr[access->base];
    enum isa_generation generation = wave->target->generation;
    unsigned swizzle = generation >= ISA_GFX11 ? words[1] >> 30 : words[1] >> 31;
    struct resource resource = {
        .base = wave_sgpr64(wave, access->base) & ((UINT64_C(1) << 48) - 1),
        .stride = words[1] >> 16 & 0x3fff,
        .records = words[2],
        .soffset = wave->sgpr[access->soffset] + access->offset2,
        .element_size = swizzle ? 2U << swizzle : 0,
        .index_stride = 8U << (words[3] >> 21 & 3),
        .adds_lane = words[3] >> 23 & 1,
        .check = words[3] >> 28 & 3,
    };
    uint32_t format = words[3] >> 12 & 0x7f;
    if (isa_is_cdna(wave->target)) {
        format >>= 3;
        resource.stride |= resource.adds_lane ? format << 14 : 0;
        resource.check = access->idxen && resource.stride ? CHECK_INDEX
                         : resource.adds_lane             ? CHECK_NOTHING
                                                          : CHECK_BYTES;
    } else if (resource.check == CHECK_BYTES && swizzle && resource.stride) {
        resource.check = CHECK_RECORD;
    }
    if (!format && !resource.adds_lane && generation < ISA_GFX12)
        resource.check = CHECK_UNBOUND;
    return resource;
}

static bool in_range(const struct resource *resource, uint32_t index, uint64_t end) {
    switch (resource->check) {
    case CHECK_RECORD: return index < resource->records && end <= resource->stride;
    case CHECK_INDEX: return index < resource->records;
    case CHECK_NOT_EMPTY: return resource->records != 0;
    case CHECK_BYTES: return end + resource->soffset <= resource->records;
    default: return resource->check == CHECK_NOTHING;
    }
}

static uint32_t place_of(const struct resource *resource, uint32_t index, uint32_t offset) {
    unsigned element = resource->element_size, run = resource->index_stride;
    if (!element)
        return index * resource->stride + offset;
    return (index / run * resource->stride + offset / element * element) * run + index % run * element +
           offset % element;
}

/* One dword of a load or store, or a whole atomic. Returns the lanes that were in range. */
static uint64_t transfer_part(const struct transfer *part, uint64_t active, const struct resource *resource,
                              const uint32_t *indices, const uint32_t *offsets, uint32_t constant) {
    uint32_t places[MAX_LANES] = {0};
    uint64_t inside = 0;
    FOR_EACH_LANE (lane, active) {
        uint32_t index = indices[lane] + (resource->adds_lane ? lane : 0);
        uint64_t offset = (uint64_t)offsets[lane] + constant;
        inside |= (uint64_t)in_range(resource, index, offset + part->format->bytes) << lane;
        places[lane] = place_of(resource, index, (uint32_t)offset);
    }
    global_transfer(part, inside, resource->base + resource->soffset, places);
    transfer_skip(part, active & ~inside);
    return inside;
}

/* Handles the lanes of a plain buffer that are wholly in or wholly out of range, and returns the rest. */
static uint64_t transfer_raw(const struct transfer *transfer, uint64_t active, const struct resource *resource,
                             const uint32_t *offsets) {
    struct wave *wave = transfer->wave;
    uint64_t start = (uint64_t)resource->soffset + (uint32_t)transfer->access->offset;
    int64_t room = (int64_t)resource->records - (int64_t)start, bytes = transfer->format->bytes;
    uint64_t whole = room < bytes ? 0 : active & lanes_within(offsets, wave->lanes, 0, (uint32_t)(room - bytes));
    global_transfer(transfer, whole, resource->base + start, offsets);
    wave->counts->global_bytes += bytes * lanes_count(wave, whole);
    if (whole == active)
        return 0;
    uint64_t begun = room < 1 ? 0 : active & lanes_within(offsets, wave->lanes, 0, (uint32_t)(room - 1));
    transfer_skip(transfer, active & ~begun);
    return begun & ~whole;
}

static void buffer(const struct transfer *transfer, uint64_t active) {
    struct wave *wave = transfer->wave;
    const struct access *access = transfer->access;
    struct resource resource = read_resource(wave, access);
    uint32_t copy[2 * MAX_LANES];
    memcpy(copy, wave_at(wave, access->address), sizeof *copy * wave->lanes * (access->idxen + access->offen));
    const uint32_t *indices = access->idxen ? copy : zero_per_lane;
    const uint32_t *offsets = access->offen ? copy + access->idxen * wave->lanes : zero_per_lane;

    /* The private segment buffer. Its scalar offset counts the bytes of all lanes. */
    if (resource.element_size && resource.adds_lane && !access->idxen && resource.base == wave->scratch_address) {
        count_global(wave, active, transfer->format->bytes);
        private_transfer(transfer, active, (int32_t)resource.soffset / (int32_t)wave->lanes + access->offset, offsets);
        return;
    }
    wave->counts->global_instructions++;
    if (resource.check == CHECK_BYTES && !resource.element_size && !resource.adds_lane && !access->idxen)
        active = transfer_raw(transfer, active, &resource, offsets);
    unsigned parts = access->kind == ACCESS_ATOMIC ? 1 : (transfer->format->bytes + 3) / 4;
    for (unsigned dword = 0; active && dword < parts; dword++) {
        struct transfer part = parts == 1 ? *transfer : transfer_dword(transfer, dword);
        uint64_t inside = transfer_part(&part, active, &resource, indices, offsets, access->offset + 4 * dword);
        wave->counts->global_bytes += (uint64_t)part.format->bytes * lanes_count(wave, inside);
    }
}

static void run_buffer(struct wave *wave, const struct prepared *prepared) { run_addressing(wave, prepared, buffer); }

instruction_handler *buffer_handler(const struct isa_inst *instruction) {
    return isa_is(instruction, ISA_LOAD | ISA_STORE | ISA_ATOMIC) ? run_buffer : NULL;
}
