// Launches one kernel over and over. For each line of input it runs some batches, and prints the nanoseconds of a
// thread's CPU time that a launch took in the median batch. With -DCOUNT_CALLS, the next two numbers are the
// allocations and the locks that the shim has asked for in those batches.
//
// usage: launch_cost CODE_OBJECT LDS THREADS
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "mirror.h"

enum { BATCH = 200, BATCHES = 5, MOST_THREADS = 16 };

static hipFunction_t function;
static unsigned lds, *out;
static hipStream_t streams[MOST_THREADS];
static double times[MOST_THREADS * BATCHES];
static pthread_barrier_t together;
static __thread bool measuring;
static atomic_uint allocations, locks;

#ifdef COUNT_CALLS
static void count(atomic_uint *counter, const void *caller) {
    Dl_info info;
    if (measuring && dladdr(caller, &info) && strstr(info.dli_fname, "librocshim"))
        ++*counter;
}

#define COUNTED(counter, result, name, real, parameters, arguments)                                                    \
    result name parameters {                                                                                           \
        count(&counter, __builtin_return_address(0));                                                                  \
        return real arguments;                                                                                         \
    }
#define NEXT(name)                                                                                                     \
    ({                                                                                                                 \
        static __typeof__(name) *next;                                                                                 \
        next ? next : (next = dlsym(RTLD_NEXT, #name));                                                                \
    })

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
COUNTED(allocations, void *, malloc, __libc_malloc, (size_t size), (size))
COUNTED(allocations, void *, calloc, __libc_calloc, (size_t number, size_t size), (number, size))
COUNTED(allocations, void *, realloc, __libc_realloc, (void *old, size_t size), (old, size))
COUNTED(locks, int, pthread_mutex_lock, NEXT(pthread_mutex_lock), (pthread_mutex_t * mutex), (mutex))
COUNTED(locks, int, dl_iterate_phdr, NEXT(dl_iterate_phdr),
        (int (*visit)(struct dl_phdr_info *, size_t, void *), void *data), (visit, data))
#endif

static double thread_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static double time_batch(hipStream_t stream) {
    unsigned words = lds / 4, seed = 0;
    void *values[] = {&out, &words, &seed};
    pthread_barrier_wait(&together);
    double start = thread_nanoseconds();
    for (unsigned launch = 0; launch < BATCH; launch++)
        OK(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, lds, stream, values, NULL));
    double time = (thread_nanoseconds() - start) / BATCH;
    OK(hipStreamSynchronize(stream));
    return time;
}

static void *work(void *number) {
    size_t index = (uintptr_t)number;
    time_batch(streams[index]);
    measuring = true;
    for (unsigned batch = 0; batch < BATCHES; batch++)
        times[index * BATCHES + batch] = time_batch(streams[index]);
    measuring = false;
    return NULL;
}

static int compare(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static void run_round(size_t thread_count) {
    pthread_t threads[MOST_THREADS];
    for (size_t index = 0; index < thread_count; index++)
        OK(pthread_create(&threads[index], NULL, work, (void *)index));
    for (size_t index = 0; index < thread_count; index++)
        OK(pthread_join(threads[index], NULL));
    qsort(times, thread_count * BATCHES, sizeof *times, compare);
    printf("%.1f %u %u\n", times[thread_count * BATCHES / 2], allocations, locks);
    fflush(stdout);
}

int main(int count, char **arguments) {
    hipModule_t module;
    CHECK(count == 4);
    size_t thread_count = strtoul(arguments[3], NULL, 10);
    lds = strtoul(arguments[2], NULL, 10);
    CHECK(thread_count && thread_count <= MOST_THREADS);
    OK(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
    OK(hipModuleLoad(&module, arguments[1]));
    OK(hipModuleGetFunction(&function, module, "mirror"));
    OK(hipMalloc((void **)&out, MIRROR_SAMPLES * sizeof *out));
    OK(pthread_barrier_init(&together, NULL, thread_count));
    for (size_t index = 0; index < thread_count; index++)
        OK(hipStreamCreateWithFlags(&streams[index], hipStreamNonBlocking));
    while (getchar() != EOF)
        run_round(thread_count);
}
