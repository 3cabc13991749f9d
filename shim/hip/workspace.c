// A running stream gets memory from HIP's stream-ordered pool. A capturing one gets an ordinary allocation that its
// graph owns, because a graph with allocation nodes cannot be cloned, nested or instantiated twice.
#include "shim/hip/workspace.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "shim/thread.h"

enum { PRODUCT_PATIENCE_MS = 50, EXIT_PATIENCE_MS = 10 * 1000 };

// Later work of the same capture and stream is ordered after the earlier, and so shares its memory.
struct graph_memory {
    struct graph_memory *next;
    void *memory;
    size_t size;
    unsigned long long capture;
    hipStream_t stream;
    atomic_bool orphaned;
    bool is_kept;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct graph_memory *owned;
static atomic_uint owned_count;
static atomic_uint orphans;
static pthread_cond_t freed = PTHREAD_COND_INITIALIZER;
static bool freeing;
static _Atomic pid_t freeing_process;

// HIP calls this when the graph and its instances are gone. It may call no HIP function.
static void orphan(void *memory) {
    ((struct graph_memory *)memory)->orphaned = true;
    orphans++;
}

// The caller holds the lock.
static struct graph_memory *take_orphan(void) {
    struct graph_memory **link = &owned;
    while (*link && !(*link)->orphaned)
        link = &(*link)->next;
    struct graph_memory *entry = *link;
    if (entry) {
        *link = entry->next;
        orphans--;
        owned_count--;
    }
    return entry;
}

static void *free_orphans(void *unused) {
    HIP(hipThreadExchangeStreamCaptureMode)(&(hipStreamCaptureMode){hipStreamCaptureModeRelaxed});
    pthread_mutex_lock(&lock);
    for (struct graph_memory *entry; (entry = take_orphan()); free(entry)) {
        pthread_mutex_unlock(&lock);
        if (!entry->is_kept)
            HIP(hipFree)(entry->memory);
        pthread_mutex_lock(&lock);
    }
    freeing = false;
    pthread_cond_broadcast(&freed);
    pthread_mutex_unlock(&lock);
    return unused;
}

// The caller holds the lock.
static void await_freeing(long milliseconds) {
    struct timespec end = deadline_in(milliseconds * 1000000);
    while (freeing && pthread_cond_clockwait(&freed, &lock, CLOCK_MONOTONIC, &end) == 0)
        continue;
}

// Registered while HIP runs, it comes before HIP's own destructors.
static void finish_freeing(void) {
    if (freeing_process != getpid())
        return;
    pthread_mutex_lock(&lock);
    await_freeing(EXIT_PATIENCE_MS);
    pthread_mutex_unlock(&lock);
}

// hipFree waits for every stream of the memory's device, and one of those may be waiting for the caller's next call.
// So another thread frees, and the caller gives it a moment, in which an idle device has its memory back.
static void start_freeing(void) {
    pthread_t thread;
    pthread_mutex_lock(&lock);
    if (!freeing && start_quiet_thread(&thread, free_orphans, NULL) == 0) {
        pthread_detach(thread);
        freeing = true;
        if (!atomic_exchange(&freeing_process, getpid()))
            atexit(finish_freeing);
        await_freeing(PRODUCT_PATIENCE_MS);
    }
    pthread_mutex_unlock(&lock);
}

bool any_graph_owns_a_workspace(void) { return owned_count > 0; }

void keep_graph_workspaces_for_ever(void) {
    pthread_mutex_lock(&lock);
    for (struct graph_memory *entry = owned; entry; entry = entry->next)
        entry->is_kept |= !entry->orphaned;
    pthread_mutex_unlock(&lock);
}

static hipError_t give_to_graph(hipGraph_t graph, struct graph_memory *entry) {
    hipUserObject_t object;
    hipError_t error = HIP(hipUserObjectCreate)(&object, entry, orphan, 1, hipUserObjectNoDestructorSync);
    if (error != hipSuccess) {
        orphan(entry);
        return error;
    }
    error = HIP(hipGraphRetainUserObject)(graph, object, 1, hipGraphUserObjectMove);
    if (error != hipSuccess)
        HIP(hipUserObjectRelease)(object, 1);
    return error;
}

static hipError_t acquire_for_graph(hipGraph_t graph, struct graph_memory wanted, void **memory) {
    hipError_t error = hipSuccess;
    pthread_mutex_lock(&lock);
    struct graph_memory *entry = owned;
    while (entry && (entry->capture != wanted.capture || entry->stream != wanted.stream || entry->size < wanted.size))
        entry = entry->next;
    if (!entry) {
        entry = calloc(1, sizeof *entry);
        error = entry ? HIP(hipMalloc)(&wanted.memory, wanted.size) : hipErrorOutOfMemory;
        if (error == hipSuccess) {
            *entry = wanted;
            entry->next = owned;
            owned = entry;
            owned_count++;
            error = give_to_graph(graph, entry);
        } else {
            free(entry);
        }
    }
    *memory = error == hipSuccess ? entry->memory : NULL;
    pthread_mutex_unlock(&lock);
    return error;
}

hipError_t workspace_acquire(hipStream_t stream, size_t size, struct workspace *workspace) {
    hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
    struct graph_memory wanted = {.size = size, .stream = stream};
    hipGraph_t graph = NULL;
    hipError_t error = HIP(hipStreamGetCaptureInfo_v2)(stream, &status, &wanted.capture, &graph, NULL, NULL);
    *workspace = (struct workspace){.stream = stream, .is_captured = status != hipStreamCaptureStatusNone};
    if (error != hipSuccess)
        return error;
    if (orphans)
        start_freeing();
    if (workspace->is_captured)
        return acquire_for_graph(graph, wanted, &workspace->memory);
    return HIP(hipMallocAsync)(&workspace->memory, size, stream);
}

void workspace_release(struct workspace *workspace) {
    if (workspace->memory && !workspace->is_captured)
        HIP(hipFreeAsync)(workspace->memory, workspace->stream);
    workspace->memory = NULL;
}
