// Keeps the attributes of ranges of managed memory. Pages never migrate: a preferred or prefetch location is only
// remembered. Nothing here allocates, because an allocator may call munmap.
#include "sim/driver/managed.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "sim/driver/kfd_abi.h"
#include "sim/driver/machine.h"

enum { SET_ATTRIBUTES, GET_ATTRIBUTES };
enum { PREFERRED_PLACE, PREFETCH_PLACE, ACCESS, ACCESS_IN_PLACE, NO_ACCESS, SET_FLAGS, CLEAR_FLAGS, GRANULARITY };
enum { HOST_ACCESS = 1, COHERENT = 2, GPU_READ_ONLY = 8, ALWAYS_MAPPED = 0x40, EXTENDED_COHERENT = 0x80 };

#define NO_PLACE UINT32_MAX
#define MAX_RANGES 65536

struct attribute {
    uint32_t type, value;
};

struct request {
    uint64_t start, size;
    uint32_t operation, count;
    struct attribute attributes[];
};

struct range {
    uint64_t start, end;
    uint32_t places[2]; // by PREFERRED_PLACE and PREFETCH_PLACE
    uint32_t flags, granularity;
    uint16_t access, in_place; // a bit for each GPU
};

static const struct range defaults = {
    .places = {NO_PLACE, NO_PLACE}, .flags = HOST_ACCESS | COHERENT, .granularity = 9};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct range ranges[MAX_RANGES]; // ascending, and apart
static _Atomic size_t count;

void managed_reset_after_fork(void) {
    pthread_mutex_init(&lock, NULL);
    count = 0;
}

static size_t first_ending_after(uint64_t address) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ranges[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool insert(size_t index, struct range range) {
    if (count == MAX_RANGES)
        return false;
    memmove(ranges + index + 1, ranges + index, sizeof range * (count++ - index));
    ranges[index] = range;
    return true;
}

static bool split_at(uint64_t address) {
    size_t index = first_ending_after(address);
    if (index == count || ranges[index].start >= address)
        return true;
    if (!insert(index, ranges[index]))
        return false;
    ranges[index].end = ranges[index + 1].start = address;
    return true;
}

// The range that starts at `at`, which is no range's middle. A gap up to `end` gets one. NULL if there are too many.
static struct range *range_from(uint64_t at, uint64_t end) {
    size_t index = first_ending_after(at);
    if (index < count && ranges[index].start == at)
        return &ranges[index];
    struct range gap = defaults;
    gap.start = at;
    gap.end = index < count && ranges[index].start < end ? ranges[index].start : end;
    return insert(index, gap) ? &ranges[index] : NULL;
}

static uint16_t gpu_bit(uint32_t id) {
    const struct device *device = device_by_id(id);
    return device ? 1U << device->gpu.index : 0;
}

static void apply(struct range *range, struct attribute attribute) {
    uint16_t gpu = gpu_bit(attribute.value);
    switch (attribute.type) {
    case PREFERRED_PLACE: range->places[PREFERRED_PLACE] = attribute.value; break;
    case PREFETCH_PLACE: range->places[PREFETCH_PLACE] = attribute.value; break;
    case SET_FLAGS: range->flags |= attribute.value; break;
    case CLEAR_FLAGS: range->flags &= ~attribute.value; break;
    case GRANULARITY: range->granularity = attribute.value; break;
    default:
        range->access = (range->access & ~gpu) | (attribute.type == ACCESS ? gpu : 0);
        range->in_place = (range->in_place & ~gpu) | (attribute.type == ACCESS_IN_PLACE ? gpu : 0);
    }
}

static int set_attributes(const struct request *request) {
    uint64_t end = request->start + request->size;
    if (!split_at(request->start) || !split_at(end))
        return -ENOMEM;
    address_space_changes++;
    for (uint64_t at = request->start; at < end;) {
        struct range *range = range_from(at, end);
        if (!range)
            return -ENOMEM;
        for (uint32_t index = 0; index < request->count; index++)
            apply(range, request->attributes[index]);
        at = range->end;
    }
    return 0;
}

// What all the request's pages have in common.
static void get_attributes(struct request *request) {
    struct range common = defaults;
    uint32_t any_flags = 0;
    for (uint64_t at = request->start; at < request->start + request->size;) {
        size_t index = first_ending_after(at);
        bool known = index < count && ranges[index].start <= at;
        const struct range *range = known ? &ranges[index] : &defaults;
        common = at == request->start ? *range : common;
        for (unsigned place = 0; place < 2; place++)
            common.places[place] = common.places[place] == range->places[place] ? range->places[place] : NO_PLACE;
        common.flags &= range->flags;
        common.access &= range->access;
        common.in_place &= range->in_place;
        any_flags |= range->flags;
        at = known ? range->end : index < count ? ranges[index].start : UINT64_MAX;
    }
    for (struct attribute *asked = request->attributes; asked < request->attributes + request->count; asked++) {
        uint16_t gpu = gpu_bit(asked->value);
        if (asked->type <= PREFETCH_PLACE)
            asked->value = common.places[asked->type];
        else if (asked->type <= NO_ACCESS)
            asked->type = common.access & gpu ? ACCESS : common.in_place & gpu ? ACCESS_IN_PLACE : NO_ACCESS;
        else
            asked->value = asked->type == SET_FLAGS     ? common.flags
                           : asked->type == CLEAR_FLAGS ? ~any_flags
                                                        : common.granularity;
    }
}

// The thunk also tries this ioctl for pinning and for a queue's save area, and uses buffers when it fails. Those keep
// their pages alive while a kernel runs, and give pinned memory a GPU address of its own.
static bool is_for_managed_memory(const struct request *request) {
    for (const struct attribute *each = request->attributes; each < request->attributes + request->count; each++) {
        bool flags = each->type == SET_FLAGS || each->type == CLEAR_FLAGS;
        bool pins = request->count == 2 && each->value == EXTENDED_COHERENT;
        if (each->type > GRANULARITY || (flags && (pins || each->value & ALWAYS_MAPPED)))
            return false;
    }
    return true;
}

int kfd_svm(void *arguments) {
    struct request *request = arguments;
    bool sets = request->operation == SET_ATTRIBUTES;
    if (!request->size || (request->start | request->size) % PAGE_BYTES || (sets && !is_for_managed_memory(request)))
        return -EINVAL;
    if (msync((void *)request->start, request->size, MS_ASYNC) != 0)
        return -EFAULT;
    pthread_mutex_lock(&lock);
    int result = sets ? set_attributes(request) : (get_attributes(request), 0);
    pthread_mutex_unlock(&lock);
    return result;
}

bool managed_find(unsigned gpu, uint64_t address, struct memory_region *region) {
    pthread_mutex_lock(&lock);
    size_t index = first_ending_after(address);
    const struct range *range = &ranges[index];
    bool found = index < count && range->start <= address && (range->access | range->in_place) >> gpu & 1;
    if (found) {
        unsigned flags = MEMORY_HOST | (range->flags & GPU_READ_ONLY ? 0 : MEMORY_WRITABLE) |
                         (range->flags & (COHERENT | EXTENDED_COHERENT) ? MEMORY_FINE_GRAINED : 0);
        *region = (struct memory_region){range->start, range->end - range->start, (uint8_t *)range->start, flags};
    }
    pthread_mutex_unlock(&lock);
    return found;
}

// A range that cannot be split goes whole.
void managed_forget(uintptr_t start, size_t size) {
    if (!count)
        return;
    uint64_t end = (start + size + PAGE_BYTES - 1) & -PAGE_BYTES;
    pthread_mutex_lock(&lock);
    split_at(start);
    split_at(end);
    size_t first = first_ending_after(start), last = first;
    while (last < count && ranges[last].start < end)
        last++;
    if (last > first) {
        memmove(ranges + first, ranges + last, sizeof *ranges * (count - last));
        count -= last - first;
        address_space_changes++;
    }
    pthread_mutex_unlock(&lock);
}
