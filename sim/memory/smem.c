/* Scalar loads, and CDNA's scalar stores and atomics. An access of a dword or more ignores its address's low two bits.
 */
#include "sim/memory/coherence.h"
#include "sim/memory/handlers.h"
#include "sim/memory/port.h"

#include <string.h>

struct scalar_access {
    int32_t offset;
    uint8_t base, soffset, data, destination; /* slots */
    uint8_t bytes, bypass;
    bool through_resource, is_signed;
    struct atomic atomic;
};

/* The address, and in *room how many of the access's bytes are in range. */
static uint64_t address_of(const struct wave *wave, const struct scalar_access *access, unsigned *room) {
    uint64_t base = wave_sgpr64(wave, access->base), alignment = access->bytes < 4 ? access->bytes : 4;
    uint64_t offset = (uint64_t)wave->sgpr[access->soffset] + access->offset;
    *room = access->bytes;
    if (access->through_resource) {
        uint64_t stride = base >> 48 & 0x3fff, size = (stride ? stride : 1) * wave->sgpr[access->base + 2];
        offset &= ~(alignment - 1);
        if (offset >= size || size - offset < access->bytes)
            *room = offset >= size ? 0 : (unsigned)(size - offset) & ~3U;
        base &= (UINT64_C(1) << 48) - 1;
    }
    return (base + offset) & ~(alignment - 1);
}

static void read_dwords(struct wave *wave, const struct prepared *prepared, uint64_t address, uint32_t *dwords,
                        unsigned count) {
    while (count) {
        const struct memory_region *region = port_require(wave, prepared->site, address, false, "load from", -1);
        uint64_t left = (region->base + region->size - address) / 4;
        unsigned part = left < count ? (unsigned)left : count;
        const uint8_t *host = region->host + (address - region->base);
        if (coherence_applies(wave, region))
            coherence_scalar_load(wave, (uintptr_t)host, dwords, part,
                                  PREPARED_OPERANDS(const struct scalar_access, prepared)->bypass);
        else
            memcpy(dwords, host, sizeof *dwords * part);
        address += sizeof *dwords * part;
        dwords += part;
        count -= part;
    }
}

static void run_load(struct wave *wave, const struct prepared *prepared) {
    const struct scalar_access *access = PREPARED_OPERANDS(const struct scalar_access, prepared);
    unsigned room;
    uint64_t address = address_of(wave, access, &room);
    uint32_t *destination = &wave->sgpr[access->destination];
    read_dwords(wave, prepared, address, destination, room / 4);
    if (room < access->bytes)
        memset(destination + room / 4, 0, access->bytes - room);
}

static void run_narrow_load(struct wave *wave, const struct prepared *prepared) {
    const struct scalar_access *access = PREPARED_OPERANDS(const struct scalar_access, prepared);
    unsigned room, unused = 32 - 8 * access->bytes;
    uint64_t address = address_of(wave, access, &room);
    uint32_t dword = 0;
    read_dwords(wave, prepared, address & ~UINT64_C(3), &dword, room != 0);
    dword = dword >> 8 * (address % 4) << unused;
    wave->sgpr[access->destination] = access->is_signed ? (uint32_t)((int32_t)dword >> unused) : dword >> unused;
}

/* Scalar writes take effect at once, which is the earliest that s_dcache_wb allows. */
static void *writable(struct wave *wave, const struct prepared *prepared, uint64_t address, const char *verb) {
    const struct memory_region *region = port_require(wave, prepared->site, address, true, verb, -1);
    uint8_t *host = region->host + (address - region->base);
    if (coherence_applies(wave, region)) {
        coherence_before_atomic(wave, (uintptr_t)host, true);
        coherence_control(wave, INVALIDATE_SCALAR);
    }
    return host;
}

static void run_store(struct wave *wave, const struct prepared *prepared) {
    const struct scalar_access *access = PREPARED_OPERANDS(const struct scalar_access, prepared);
    unsigned room;
    uint64_t address = address_of(wave, access, &room);
    for (unsigned dword = 0; dword < room / 4; dword++)
        *(uint32_t *)writable(wave, prepared, address + 4 * dword, "store to") = wave->sgpr[access->data + dword];
}

static void run_atomic(struct wave *wave, const struct prepared *prepared) {
    const struct scalar_access *access = PREPARED_OPERANDS(const struct scalar_access, prepared);
    unsigned room, bytes = access->bytes;
    uint64_t address = address_of(wave, access, &room), data = 0, expected = 0, old = 0;
    memcpy(&data, &wave->sgpr[access->data], bytes);
    memcpy(&expected, &wave->sgpr[access->data + bytes / 4], bytes);
    if (address % bytes)
        wave_memory_fault(wave, prepared->site, address, "scalar atomic on misaligned address 0x%llx",
                          (unsigned long long)address);
    if (room == bytes)
        old = atomic_update(access->atomic, wave->mode, writable(wave, prepared, address, "atomic on"), bytes, data,
                            expected);
    memcpy(&wave->sgpr[access->destination], &old, bytes);
}

bool smem_prepare(struct prepare_context *context, const struct isa_inst *instruction, struct prepared *prepared) {
    static const char scratch[] = "s_scratch_";
    const struct isa_op_info *info = isa_info(instruction);
    if (strncmp(info->name, scratch, sizeof scratch - 1) == 0) {
        context->refusal = "scalar access to private memory is not simulated";
        return false;
    }
    *PREPARED_OPERANDS(struct scalar_access, prepared) = (struct scalar_access){
        .offset = instruction->offset,
        .base = (uint8_t)source_slot(&instruction->base),
        .soffset = (uint8_t)source_slot(&instruction->soffset),
        .data = (uint8_t)source_slot(&instruction->data),
        .destination = (uint8_t)destination_slot(&instruction->dst),
        .bytes = info->bytes,
        .bypass = bypass_of(instruction),
        .through_resource = instruction->base.dwords == 4,
        .is_signed = info->flags & ISA_SIGNED,
        .atomic = atomic_of(instruction),
    };
    if (info->flags & ISA_LOAD)
        prepared->run = info->bytes < 4 ? run_narrow_load : run_load;
    else
        prepared->run = info->flags & ISA_STORE ? run_store : run_atomic;
    return isa_is(instruction, ISA_LOAD | ISA_STORE | ISA_ATOMIC);
}
