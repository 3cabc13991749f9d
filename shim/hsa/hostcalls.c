// The device library's hostcall takes a packet off a stack, fills it, sets its `is_pending`, pushes it on another
// stack, and signals the doorbell, which stores 64 bits to that signal's mailbox. Then it waits until `is_pending` is
// 0.
//
// In a sink the stacks and the signal lie in device memory, where atomics work. All waves share one packet, and the
// mailbox is its `is_pending`. So each wave clears what it has set, and none waits for the host. The answer to a call
// is its own first words: to a request for memory, that is a null pointer.
#include "shim/hsa/hostcalls.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "shim/hsa/dispatch.h"
#include "shim/hsa/packet_copies.h"
#include "shim/hsa/refusals.h"
#include "shim/log.h"

enum { SINKS_PER_SLAB = 64, SERVICE_PRINTF = 2 };

struct header {
    uint64_t next, lanes;
    uint32_t service, is_pending, rest_of_mailbox;
};

// HIP's HostcallBuffer, and ROCr's amd_signal_t.
struct buffer {
    void *headers, *payloads, *doorbell;
    uint64_t free_stack, ready_stack, index_mask;
    struct {
        uint64_t kind, value;
        void *mailbox;
        uint32_t event;
    } signal;
};

struct on_device {
    struct buffer buffers[SINKS_PER_SLAB];
    uint64_t payloads[SINKS_PER_SLAB][64][8];
};

struct on_host {
    struct header headers[SINKS_PER_SLAB];
    struct buffer drafts[SINKS_PER_SLAB];
};

struct sink {
    const struct chip *chip;
    struct kernel *kernel; // NULL while it is free
    struct buffer *buffer;
    struct header *header;
    bool was_logged;
};

static struct slab {
    struct sink sinks[SINKS_PER_SLAB];
    struct slab *next;
} *_Atomic slabs;

atomic_bool hostcalls_are_hidden;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // never held while waiting for a GPU

static bool fill(struct slab *slab, const struct chip *chip, struct on_host *host, struct on_device *device) {
    memset(host, 0, sizeof *host);
    for (unsigned index = 0; index < SINKS_PER_SLAB; index++) {
        struct sink *sink = &slab->sinks[index];
        *sink = (struct sink){chip, .buffer = &device->buffers[index], .header = &host->headers[index]};
        host->drafts[index] = (struct buffer){sink->header, device->payloads[index], &sink->buffer->signal,
                                              .signal.mailbox = &sink->header->is_pending};
    }
    return HSA(hsa_memory_copy)(device->buffers, host->drafts, sizeof host->drafts) == HSA_STATUS_SUCCESS;
}

static bool add_slab(const struct chip *chip) {
    struct slab *slab = malloc(sizeof *slab);
    void *host = NULL, *device = NULL;
    if (slab && allocate_like_arguments(chip, sizeof(struct on_host), &host) == HSA_STATUS_SUCCESS &&
        HSA(hsa_amd_memory_pool_allocate)(chip->memory, sizeof(struct on_device), 0, &device) == HSA_STATUS_SUCCESS &&
        fill(slab, chip, host, device)) {
        pthread_mutex_lock(&lock);
        slab->next = slabs;
        slabs = slab;
        pthread_mutex_unlock(&lock);
        return true;
    }
    if (device)
        HSA(hsa_amd_memory_pool_free)(device);
    if (host)
        HSA(hsa_memory_free)(host);
    free(slab);
    return false;
}

static bool take_sink(const struct chip *chip, struct kernel *kernel) {
    pthread_mutex_lock(&lock);
    for (struct slab *slab = slabs; slab; slab = slab->next)
        for (struct sink *sink = slab->sinks; sink < slab->sinks + SINKS_PER_SLAB && !kernel->sink; sink++)
            if (sink->chip == chip && !sink->kernel) {
                sink->kernel = kernel;
                sink->was_logged = false;
                kernel->sink = sink;
            }
    pthread_mutex_unlock(&lock);
    return kernel->sink;
}

bool hostcalls_examine(const struct chip *chip, struct kernel *kernel) {
    const struct emu_kernel *metadata = hostcalls_are_hidden && !kernel->sink ? kernel_metadata(kernel, NULL) : NULL;
    while (metadata && metadata->hostcall_buffer_offset >= 0 && !take_sink(chip, kernel))
        if (!add_slab(chip))
            return false;
    return true;
}

// A graph's arguments keep the sink from one launch to the next.
void hostcalls_serve(const struct kernel *kernel, void *arguments) {
    if (!arguments)
        return;
    void *volatile *argument = (void *volatile *)((char *)arguments + kernel->metadata->hostcall_buffer_offset);
    void *given = *argument, *own = kernel->sink->buffer;
    if (given && given != own)
        return;
    *argument = own;
    flush_to_device((volatile uint32_t *)argument);
    counter_add(COUNTER_HOSTCALL_LAUNCHES, 1);
}

// The kernel may still be running, and its stores may arrive in any order. So one word says it all: no service is 0.
static void collect(struct sink *sink) {
    if (!sink->kernel || !__atomic_load_n(&sink->header->service, __ATOMIC_RELAXED))
        return;
    if (__atomic_exchange_n(&sink->header->service, 0, __ATOMIC_RELAXED) != SERVICE_PRINTF) {
        refuse_afterwards(sink->chip, sink->kernel,
                          "it ran, and asked the host for memory or another service. Without PCIe atomics it got none");
    } else if (!sink->was_logged) {
        sink->was_logged = true;
        log_warn("kernel %s called printf or failed an assertion. Without PCIe atomics the text is lost; compile with "
                 "-mprintf-kind=buffered to see what printf prints",
                 kernel_name(sink->kernel));
    }
}

// Also at the exit, since most programs never shut ROCr down. A forked child has no such memory.
__attribute__((destructor)) void hostcalls_collect(void) {
    if (!slabs || sight_is_inherited())
        return;
    pthread_mutex_lock(&lock);
    for (struct slab *slab = slabs; slab; slab = slab->next)
        for (unsigned index = 0; index < SINKS_PER_SLAB; index++)
            collect(&slab->sinks[index]);
    pthread_mutex_unlock(&lock);
}

void hostcalls_drop_kernel(const struct kernel *kernel) {
    if (!kernel->sink)
        return;
    pthread_mutex_lock(&lock);
    collect(kernel->sink);
    kernel->sink->kernel = NULL;
    pthread_mutex_unlock(&lock);
}

// ROCr frees the memory itself.
void hostcalls_stop(void) {
    pthread_mutex_lock(&lock);
    for (struct slab *slab = atomic_exchange(&slabs, NULL), *next; slab; slab = next) {
        next = slab->next;
        free(slab);
    }
    pthread_mutex_unlock(&lock);
}
