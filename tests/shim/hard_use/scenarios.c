// Uses HIP in the ways that break preloads. Every scenario checks its results against the CPU's.
//
// usage: scenarios SCENARIO CODE_OBJECT [COUNT]
#include <dlfcn.h>
#include <fcntl.h>
#include <hip/hip_runtime_api.h>
#include <hsa/hsa.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/shim/mirror.h"

enum { PLAIN = 8 << 10, SPILLED = 96 << 10, BLOCKS = 2, THREADS = 16, STREAMS = 32 };
#define OUT_BYTES (sizeof(unsigned) * BLOCKS * MIRROR_SAMPLES)

static char *image;
static unsigned count;
static hipModule_t module;
static hipFunction_t function;

static void load(void) {
    OK(hipModuleLoadData(&module, image));
    OK(hipModuleGetFunction(&function, module, "mirror"));
}

static unsigned *new_output(void) {
    unsigned *out;
    OK(hipMalloc((void **)&out, OUT_BYTES));
    return out;
}

static hipError_t launch(unsigned *out, unsigned lds, unsigned seed, hipStream_t stream) {
    unsigned words = lds / 4;
    return hipModuleLaunchKernel(function, BLOCKS, 1, 1, 128, 1, 1, lds, stream, (void *[]){&out, &words, &seed}, NULL);
}

static void check(const unsigned *out, unsigned seed, hipStream_t stream) {
    unsigned copy[BLOCKS * MIRROR_SAMPLES];
    OK(hipMemcpyAsync(copy, out, OUT_BYTES, hipMemcpyDeviceToHost, stream));
    OK(hipStreamSynchronize(stream));
    check_mirrored(copy, BLOCKS, seed);
}

static void run(unsigned lds, unsigned seed) {
    unsigned *out = new_output();
    OK(launch(out, lds, seed, NULL));
    check(out, seed, NULL);
    OK(hipFree(out));
}

static void once(void) {
    load();
    run(PLAIN, 1);
    run(SPILLED, 2);
}

static hipStream_t streams[STREAMS];
static pthread_barrier_t start;

// Threads move from stream to stream, and ask for the same few sizes at once, so they race to make pools and variants.
static void *launch_on_all_streams(void *number) {
    unsigned thread = (uintptr_t)number, *out[2] = {new_output(), new_output()};
    pthread_barrier_wait(&start);
    for (unsigned round = 0; round < count; round++) {
        unsigned seed = thread * count + round;
        hipStream_t pair[2] = {streams[(2 * thread + round) % STREAMS],
                               streams[(2 * thread + 7 * round + 1) % STREAMS]};
        OK(launch(out[0], SPILLED + round % 3 * (16 << 10), seed, pair[0]));
        OK(launch(out[1], PLAIN, ~seed, pair[1]));
        check(out[0], seed, pair[0]);
        check(out[1], ~seed, pair[1]);
    }
    return NULL;
}

static void threads(void) {
    pthread_t ids[THREADS];
    load();
    for (int stream = 0; stream < STREAMS; stream++)
        OK(hipStreamCreate(&streams[stream]));
    OK(pthread_barrier_init(&start, NULL, THREADS));
    for (uintptr_t thread = 0; thread < THREADS; thread++)
        OK(pthread_create(&ids[thread], NULL, launch_on_all_streams, (void *)thread));
    for (int thread = 0; thread < THREADS; thread++)
        OK(pthread_join(ids[thread], NULL));
    for (int stream = 0; stream < STREAMS; stream++)
        OK(hipStreamDestroy(streams[stream]));
}

static void print_memory(void) {
    char pages[32];
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*s %31s", pages) == 1);
    fclose(file);
    size_t resident = strtoul(pages, NULL, 10), free_on_gpu, total;
    OK(hipMemGetInfo(&free_on_gpu, &total));
    printf("%zu %zu %zu\n", mallinfo2().uordblks, resident * getpagesize(), total - free_on_gpu);
}

// Prints heap, resident and GPU bytes after each tenth of the loads.
static void modules(void) {
    unsigned *out = new_output();
    for (unsigned round = 1; round <= count; round++) {
        load();
        OK(launch(out, SPILLED, round, NULL));
        check(out, round, NULL);
        OK(hipModuleUnload(module));
        if (round % (count / 10) == 0)
            print_memory();
    }
}

// The kernel is rewritten with the functions of a second module, which comes and goes.
static void change_callees(void) {
    unsigned *out = new_output();
    for (unsigned round = 1; round <= count; round++) {
        hipModule_t other;
        hipFunction_t any;
        OK(hipModuleLoadData(&other, image));
        OK(hipModuleGetFunction(&any, other, "mirror"));
        OK(launch(out, SPILLED, round, NULL));
        check(out, round, NULL);
        OK(hipModuleUnload(other));
        if (round % (count / 10) == 0)
            print_memory();
    }
}

static void callees(void) {
    load();
    OK(hipModuleGetFunction(&function, module, "mirror_by_call"));
    change_callees();
}

static void await(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

static atomic_bool stop;

static void *keep_launching(void *unused) {
    for (unsigned seed = 0; !stop; seed++)
        run(SPILLED, seed);
    return unused;
}

static void callees_beside_launches(void) {
    pthread_t busy[2];
    once();
    OK(hipModuleGetFunction(&function, module, "mirror_by_call"));
    for (int thread = 0; thread < 2; thread++)
        OK(pthread_create(&busy[thread], NULL, keep_launching, NULL));
    change_callees();
    stop = true;
    for (int thread = 0; thread < 2; thread++)
        OK(pthread_join(busy[thread], NULL));
}

// HIP cannot be used in a child that was forked after it started, so those children only leave or start anew.
static void forks(void) {
    pid_t child = fork();
    if (!child) {
        once();
        exit(0);
    }
    await(child);
    once();
    pthread_t busy;
    OK(pthread_create(&busy, NULL, keep_launching, NULL));
    for (int round = 0; round < 20; round++) {
        if (!(child = fork()) && round)
            _exit(0);
        if (!child) {
            execv("/bin/sh", (char *[]){"sh", "-c", getenv("AGAIN"), NULL});
            _exit(1);
        }
        await(child);
    }
    stop = true;
    OK(pthread_join(busy, NULL));
    if (!(child = fork()))
        exit(0);
    await(child);
    run(SPILLED, 3);
}

// The last grid repeats its work for hours, so it is in flight however the host schedules its threads.
static void leave_work_in_flight(void) {
    once();
    unsigned words = SPILLED / 4, *endless_out = new_output();
    for (int index = 0; index < 4; index++) {
        unsigned *out = new_output();
        OK(hipStreamCreate(&streams[index]));
        for (unsigned seed = 0; seed < 500; seed++)
            OK(launch(out, SPILLED, seed, streams[index]));
    }
    void *values[] = {&endless_out, &words, &count};
    OK(hipModuleLaunchKernel(function, BLOCKS, 1 << 15, 1 << 15, 128, 1, 1, SPILLED, streams[3], values, NULL));
    CHECK(hipStreamQuery(streams[3]) == hipErrorNotReady);
}

static void exit_in_flight(void) {
    leave_work_in_flight();
    exit(7);
}

static void exec_in_flight(void) {
    leave_work_in_flight();
    execv("/bin/sh", (char *[]){"sh", "-c", getenv("AGAIN"), NULL});
}

// HIP holds ROCr for as long as it is loaded, so ROCr's own restarts come first.
static void restarts(void) {
    for (int round = 0; round < 3; round++) {
        OK(((__typeof__(hsa_init) *)dlsym(RTLD_DEFAULT, "hsa_init"))());
        OK(((__typeof__(hsa_shut_down) *)dlsym(RTLD_DEFAULT, "hsa_shut_down"))());
    }
    for (unsigned round = 0; round < count; round++) {
        OK(hipSetDevice(round % 2 * 3));
        once();
        OK(hipStreamCreate(&streams[0]));
        unsigned *out = new_output();
        OK(launch(out, SPILLED, round, streams[0]));
        check(out, round, streams[0]);
        OK(hipDeviceReset());
    }
}

static void no_room_for_a_pool(void) {
    void *blocks[4096];
    unsigned held = 0;
    load();
    run(PLAIN, 1);
    unsigned *out = new_output();
    while (held < 4096 && hipMalloc(&blocks[held], 2 << 20) == hipSuccess)
        held++;
    CHECK(held < 4096 && hipGetLastError() == hipErrorOutOfMemory);
    puts(hipGetErrorName(launch(out, SPILLED, 2, NULL)));
    OK(launch(out, PLAIN, 3, NULL));
    check(out, 3, NULL);
    while (held)
        OK(hipFree(blocks[--held]));
    run(SPILLED, 4);
}

static void closed_stderr(void) {
    OK(close(STDERR_FILENO));
    once();
}

static void broken_stderr(void) {
    int ends[2];
    signal(SIGPIPE, SIG_DFL);
    CHECK(!pipe(ends) && dup2(ends[1], STDERR_FILENO) == STDERR_FILENO && !close(ends[0]));
    once();
}

// The log file is at the limit already.
static void file_size_limit(void) {
    signal(SIGXFSZ, SIG_DFL);
    OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1ULL << 40, 1ULL << 40}));
    int log = open(getenv("ROCSHIM_LOG_FILE"), O_WRONLY | O_CREAT, 0600);
    CHECK(log >= 0 && !ftruncate(log, 1ULL << 40) && !close(log));
    once();
}

int main(int argc, char **argv) {
#define SCENARIO(name)                                                                                                 \
    {                                                                                                                  \
        #name, name                                                                                                    \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {SCENARIO(once),
                     SCENARIO(threads),
                     SCENARIO(modules),
                     SCENARIO(forks),
                     SCENARIO(exit_in_flight),
                     SCENARIO(exec_in_flight),
                     SCENARIO(restarts),
                     SCENARIO(closed_stderr),
                     SCENARIO(broken_stderr),
                     SCENARIO(file_size_limit),
                     SCENARIO(no_room_for_a_pool),
                     SCENARIO(callees),
                     SCENARIO(callees_beside_launches)};
    size_t size;
    CHECK(argc >= 3);
    image = read_file(argv[2], 0, &size);
    count = argc > 3 ? strtoul(argv[3], NULL, 10) : 0;
    for (size_t index = 0; index < sizeof scenarios / sizeof *scenarios; index++) {
        if (!strcmp(argv[1], scenarios[index].name)) {
            scenarios[index].run();
            puts("done");
            return 0;
        }
    }
    return 2;
}
