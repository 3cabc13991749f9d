// Another library in the process: a preload that wraps a launch call, or with -DPROFILER an HSA tool that turns
// every queue into an intercept queue, as profilers do. It says on stdout what it sees.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <hsa/hsa.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef PROFILER
enum { HEADER_WORDS = 2, CORE = 0, AMD = 1, QUEUE_CREATE = 7, INTERCEPT_CREATE = 37, INTERCEPT_REGISTER = 38 };

typedef void writer(const void *packets, uint64_t count);
typedef void handler(const void *packets, uint64_t count, uint64_t index, void *data, writer *write);
static __typeof__(hsa_queue_create) *intercept_create;
static hsa_status_t (*intercept_register)(hsa_queue_t *, handler *, void *);

static void see(const void *packets, uint64_t count, uint64_t index, void *data, writer *write) {
    for (const hsa_kernel_dispatch_packet_t *packet = packets; packet < (hsa_kernel_dispatch_packet_t *)packets + count;
         packet++)
        if ((packet->header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH && packet->group_segment_size)
            dprintf(1, "profiler saw %u\n", packet->group_segment_size);
    write(packets, count);
}

static hsa_status_t create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                           void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data, uint32_t private_size,
                           uint32_t group_size, hsa_queue_t **queue) {
    hsa_status_t status = intercept_create(agent, size, type, on_error, data, private_size, group_size, queue);
    return status ? status : intercept_register(*queue, see, NULL);
}

const uint32_t HSA_AMD_TOOL_PRIORITY = PROFILER;

bool OnLoad(void ***root) {
    void **core = root[HEADER_WORDS + CORE] + HEADER_WORDS, **amd = root[HEADER_WORDS + AMD] + HEADER_WORDS;
    intercept_create = amd[INTERCEPT_CREATE];
    intercept_register = amd[INTERCEPT_REGISTER];
    core[QUEUE_CREATE] = create;
    return true;
}
#else
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z, unsigned u, unsigned v,
                                 unsigned w, unsigned lds, hipStream_t stream, void **values, void **extra) {
    void *where = BY_HANDLE ? dlopen(getenv("HIP_LIBRARY"), RTLD_LAZY) : RTLD_NEXT;
    __typeof__(hipModuleLaunchKernel) *next = dlsym(where, "hipModuleLaunchKernel");
    dprintf(1, "preload saw a launch\n");
    return next(function, x, y, z, u, v, w, lds, stream, values, extra);
}
#endif
