// Launches one kernel over and over. For each line of input it runs some batches, and prints the nanoseconds of a
// thread's CPU time that a launch took in the median batch. With -DCOUNT_CALLS it reads no input, and prints the
// functions that the shim called in one such round, after another.
//
// usage: launch_cost CODE_OBJECT LDS THREADS
#define _GNU_SOURCE
#include <hip/hip_runtime_api.h>
#include <pthread.h>
#include <time.h>

#include "shim_imports.h"

enum { BATCH = 200, BATCHES = 5, MOST_THREADS = 16 };

static hipFunction_t function;
static unsigned lds, *out;
static hipStream_t streams[MOST_THREADS];
static double times[MOST_THREADS * BATCHES];
static pthread_barrier_t together;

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

static double run_round(size_t thread_count) {
    pthread_t threads[MOST_THREADS];
    for (size_t index = 0; index < thread_count; index++)
        OK(pthread_create(&threads[index], NULL, work, (void *)index));
    for (size_t index = 0; index < thread_count; index++)
        OK(pthread_join(threads[index], NULL));
    qsort(times, thread_count * BATCHES, sizeof *times, compare);
    return times[thread_count * BATCHES / 2];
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
#ifdef COUNT_CALLS
    run_round(thread_count);
    watch_shim_imports();
    run_round(thread_count);
    print_shim_imports();
#else
    while (getchar() != EOF) {
        printf("%.1f\n", run_round(thread_count));
        fflush(stdout);
    }
#endif
}
