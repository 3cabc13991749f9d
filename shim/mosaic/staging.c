#include "shim/mosaic/staging.h"

#include <stdlib.h>

#include "emu/array.h"
#include "shim/collectives/communicator.h"

enum { ALIGNMENT = 256, LEAST_AREA = 2 << 20, MOST_KEPT = 256 << 20 };

// Another process's area, as it is mapped here.
struct import {
    struct import *next;
    const struct job *job;
    int process, device;
    struct offer offer;
};

static struct area {
    struct offer offer;
    bool is_fine_grained, is_exported;
    struct import *imports;
} areas[MOST_CHIPS];

static bool ranks_share_card(const struct visit *visit) {
    for (int64_t index = 0; index < visit->call->ranks; index++)
        if (visit->meeting->seats[index].card != visit->seat->card)
            return false;
    return true;
}

static bool ranks_share_process(const struct visit *visit) {
    for (int64_t index = 0; index < visit->call->ranks; index++)
        if (visit->meeting->seats[index].process != visit->seat->process)
            return false;
    return true;
}

// By XLA's number for the type; 0 for one that is not known.
static unsigned element_bits(int type) {
    static const uint8_t bits[] = {
        [1] = 8,                                                                               // bool
        [30] = 1,  [26] = 2,  [21] = 4,  [2] = 8,   [3] = 16,  [4] = 32,   [5] = 64,           // signed
        [31] = 1,  [27] = 2,  [22] = 4,  [6] = 8,   [7] = 16,  [8] = 32,   [9] = 64,           // unsigned
        [10] = 16, [16] = 16, [11] = 32, [12] = 64, [15] = 64, [18] = 128, [32] = 4,           // floats and complex
        [19] = 8,  [20] = 8,  [23] = 8,  [24] = 8,  [25] = 8,  [28] = 8,   [29] = 8, [33] = 8, // 8-bit floats
    };
    return (unsigned)type < sizeof bits ? bits[type] : 0;
}

static size_t size_of(const struct ffi_buffer *buffer) {
    size_t bits = element_bits(buffer->type);
    for (int64_t axis = 0; axis < buffer->rank; axis++)
        bits *= buffer->dimensions[axis];
    return (bits + 7) / 8;
}

// Alike is the same memory on every rank, as a result is that aliases an operand. Tangled is any other overlap.
static enum { APART, ALIKE, TANGLED } relation(const struct visit *visit, size_t one, size_t other) {
    const struct call *call = visit->call;
    size_t size = size_of(call->buffers[one]), other_size = size_of(call->buffers[other]);
    bool are_alike = size == other_size, overlap = false;
    for (int64_t seat = 0; seat < call->ranks; seat++) {
        const uintptr_t *row = &visit->meeting->addresses[seat * call->buffer_count];
        are_alike &= row[one] == row[other];
        overlap |= row[other] - row[one] < size || row[one] - row[other] < other_size;
    }
    return are_alike ? ALIKE : overlap ? TANGLED : APART;
}

static size_t first_alike(const struct visit *visit, size_t index) {
    size_t first = 0;
    while (relation(visit, first, index) != ALIKE)
        first++;
    return first;
}

// A kernel tells by an address which buffer a remote reference means, so it would take a tangled one for the other.
bool staging_is_needed(const struct visit *visit) {
    for (size_t one = 0; one < visit->call->buffer_count; one++)
        for (size_t other = 0; other < one; other++)
            if (relation(visit, one, other) == TANGLED)
                return true;
    return !ranks_share_card(visit) || !ranks_share_process(visit);
}

static void free_area(struct area *area) {
    if (area->offer.base)
        HIP(hipFree)(area->offer.base);
    area->offer = (struct offer){0};
    area->is_exported = false;
}

// Fine-grained memory goes through the hook, so that the atomics which a GPU drops on it are emulated.
static bool provide_area(struct call *call, struct area *area, size_t size, bool is_fine_grained) {
    static _Atomic uint64_t serials;
    if (size <= area->offer.size && area->is_fine_grained >= is_fine_grained)
        return true;
    free_area(area);
    size = align_up(size, LEAST_AREA);
    void *base;
    hipError_t result =
        is_fine_grained ? hipExtMallocWithFlags(&base, size, hipDeviceMallocFinegrained) : HIP(hipMalloc)(&base, size);
    if (result != hipSuccess) {
        hip_restore_last_error(hipSuccess);
        return call_fail(call,
                         "cannot allocate %zu MiB of %sdevice memory in which other ranks reach its buffers: %s. "
                         "XLA_PYTHON_CLIENT_MEM_FRACTION limits what XLA takes",
                         size >> 20, is_fine_grained ? "fine-grained " : "", HIP(hipGetErrorString)(result));
    }
    area->offer = (struct offer){.serial = ++serials, .size = size, .base = base};
    area->is_fine_grained = is_fine_grained;
    return true;
}

static bool copy(struct call *call, void *to, const void *from, size_t size) {
    return !size ||
           call_try(call, "copy a buffer", HIP(hipMemcpyAsync)(to, from, size, hipMemcpyDeviceToDevice, call->stream));
}

bool staging_offer(struct visit *visit, uintptr_t *places) {
    struct call *call = visit->call;
    struct area *area = &areas[call->device];
    size_t size = 0;
    for (size_t index = 0; index < call->buffer_count; index++) {
        if (!element_bits(call->buffers[index]->type))
            return call_fail(call, "its buffer %zu has XLA's type %d, whose size is not known", index,
                             call->buffers[index]->type);
        size_t first = first_alike(visit, index);
        places[index] = first < index ? places[first] : size;
        size += first < index ? 0 : align_up(size_of(call->buffers[index]) + 1, ALIGNMENT);
    }
    if (!provide_area(call, area, size ?: 1, !ranks_share_card(visit)))
        return false;
    if (!ranks_share_process(visit) && !area->is_exported &&
        !(area->is_exported = call_try(call, "share its buffers with other processes",
                                       HIP(hipIpcGetMemHandle)(&area->offer.handle, area->offer.base))))
        return false;
    visit->seat->offer = area->offer;
    for (size_t index = 0; index < call->buffer_count; index++) {
        const struct ffi_buffer *buffer = call->buffers[index];
        call->argument.buffers[index] = area->offer.base + places[index];
        if (index < call->operand_count && first_alike(visit, index) == index &&
            !copy(call, call->argument.buffers[index], buffer->data, size_of(buffer)))
            return false;
    }
    return call_await(call);
}

bool staging_copy_back(struct call *call) {
    for (size_t index = call->operand_count; index < call->buffer_count; index++)
        if (!copy(call, call->buffers[index]->data, call->argument.buffers[index], size_of(call->buffers[index])))
            return false;
    return call_await(call);
}

// A semaphore is an atomic in the other card's memory.
static bool check_link(struct call *call, const struct seat *seat) {
    const struct chip *other = chips;
    while (other < chips + chip_count && card_of(other) != seat->card)
        other++;
    if (other == chips + chip_count)
        return call_fail(call,
                         "rank %u is on a GPU that this process cannot see; choose devices with "
                         "HIP_VISIBLE_DEVICES, not ROCR_VISIBLE_DEVICES",
                         seat->rank);
    if (other == call->card)
        return true;
    __auto_type get_info = HSA(hsa_amd_agent_memory_pool_get_info);
    hsa_amd_memory_pool_access_t access = HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
    hsa_amd_memory_pool_link_info_t links[8] = {0};
    uint32_t hops = 0;
    get_info(call->card->agent, other->memory, HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, &access);
    get_info(call->card->agent, other->memory, HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS, &hops);
    if (access == HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED || !hops || hops > sizeof links / sizeof *links)
        return call_fail(call, "real GPU %u has no peer access to real GPU %u", call->card->index, other->index);
    get_info(call->card->agent, other->memory, HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, links);
    return (links[0].atomic_support_32bit && links[0].atomic_support_64bit) ||
           call_fail(call, "the link from real GPU %u to real GPU %u carries no atomics", call->card->index,
                     other->index);
}

static void close_import(struct import *import) {
    if (import->offer.base)
        HIP(hipIpcCloseMemHandle)(import->offer.base);
    import->offer = (struct offer){0};
}

static char *import_area(struct visit *visit, const struct seat *seat) {
    struct import **list = &areas[visit->call->device].imports, *import = *list;
    while (import && (import->job != visit->job || import->process != seat->process || import->device != seat->device))
        import = import->next;
    if (!import) {
        if (!(import = malloc(sizeof *import))) {
            call_fail(visit->call, "out of memory");
            return NULL;
        }
        *import = (struct import){*list, visit->job, seat->process, .device = seat->device};
        *list = import;
    }
    if (import->offer.serial != seat->offer.serial) {
        close_import(import);
        void *base;
        if (call_try(visit->call, "map another process's buffers",
                     HIP(hipIpcOpenMemHandle)(&base, seat->offer.handle, hipIpcMemLazyEnablePeerAccess)))
            import->offer = (struct offer){.serial = seat->offer.serial, .size = seat->offer.size, .base = base};
    }
    return import->offer.base;
}

char *staging_reach(struct visit *visit, const struct seat *seat) {
    if (!check_link(visit->call, seat))
        return NULL;
    if (seat->process != visit->seat->process)
        return import_area(visit, seat);
    if (seat->card == visit->seat->card)
        return seat->offer.base;
    hipError_t result = HIP(hipDeviceEnablePeerAccess)(seat->device, 0);
    if (result == hipErrorPeerAccessAlreadyEnabled) {
        hip_restore_last_error(hipSuccess);
        return seat->offer.base;
    }
    return call_try(visit->call, "enable peer access", result) ? seat->offer.base : NULL;
}

void staging_trim(const struct call *call) {
    struct area *area = &areas[call->device];
    for (struct import *import = area->imports; import; import = import->next)
        if (import->offer.size > MOST_KEPT)
            close_import(import);
    if (area->offer.size > MOST_KEPT)
        free_area(area);
}
