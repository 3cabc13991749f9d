// A pool of flags. It never shrinks, because hipHostFree waits for every stream, and one of those may be stuck.
#include "shim/collectives/flags.h"

#include "shim/collectives/communicator.h"
#include "shim/hip/workspace.h"
#include "shim/hsa/fine_grained.h"

enum { FLAGS_AT_ONCE = 512 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct flag *spare;
static unsigned generation;

// In any mode but the relaxed one, an allocation would break a capture that is under way, even another thread's.
static hipError_t allocate_pinned(int device, void **memory, size_t size) {
    hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
    int previous = switch_device(device);
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    thread_allocates_for_shim = true;
    hipError_t error = HIP(hipHostMalloc)(memory, size, hipHostMallocPortable | hipHostMallocCoherent);
    thread_allocates_for_shim = false;
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    switch_device(previous);
    return error;
}

void await_streams(int device) {
    void *memory;
    hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
    if (allocate_pinned(device, &memory, 1) != hipSuccess)
        return;
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    HIP(hipHostFree)(memory);
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
}

hipError_t flag_acquire(int device, struct flag **flag) {
    hipError_t error = hipSuccess;
    pthread_mutex_lock(&lock);
    while (!spare && error == hipSuccess) {
        struct flag *more;
        pthread_mutex_unlock(&lock);
        error = allocate_pinned(device, (void **)&more, FLAGS_AT_ONCE * sizeof *more);
        pthread_mutex_lock(&lock);
        for (int index = 0; error == hipSuccess && index < FLAGS_AT_ONCE; index++) {
            more[index] = (struct flag){.next = spare, .generation = generation};
            spare = &more[index];
        }
    }
    if (error == hipSuccess) {
        *flag = spare;
        spare = spare->next;
    }
    pthread_mutex_unlock(&lock);
    return error;
}

void flag_release(struct flag *flag) {
    if (!flag)
        return;
    flag->done = flag->asked;
    pthread_mutex_lock(&lock);
    if (flag->generation == generation) {
        flag->next = spare;
        spare = flag;
    }
    pthread_mutex_unlock(&lock);
}

// In a process that sees one device, this frees pinned memory too.
HIP_HOOK(hipDeviceReset, (void), ()) {
    pthread_mutex_lock(&lock);
    spare = NULL;
    generation++;
    pthread_mutex_unlock(&lock);
    workspaces_forget_device();
    return NEXT(hipDeviceReset)();
}
