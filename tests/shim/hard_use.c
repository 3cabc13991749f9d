// Ways in which programs strain the shim. Each compares its kernels' results with the CPU's.
//
// usage: hard_use SCENARIO CODE_OBJECT [COUNT]
#include <hip/hip_runtime_api.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mirror.h"

enum { SPILLED = 96 << 10, PLAIN = 4 << 10, BYTES = MIRROR_SAMPLES * 4 };

static char **arguments, *image;
static unsigned count;
static hipModule_t module;
static hipFunction_t function;

static void load(void) {
    OK(hipModuleLoadData(&module, image));
    OK(hipModuleGetFunction(&function, module, "mirror"));
}

static unsigned *new_output(unsigned blocks) {
    unsigned *out;
    OK(hipMalloc((void **)&out, blocks * BYTES));
    return out;
}

static hipError_t launch(unsigned *out, unsigned blocks, unsigned lds, unsigned seed, hipStream_t stream) {
    unsigned words = lds / 4;
    return hipModuleLaunchKernel(function, blocks, 1, 1, 64, 1, 1, lds, stream, (void *[]){&out, &words, &seed}, NULL);
}

static void verify(const unsigned *out, unsigned seed, hipStream_t stream) {
    unsigned host[MIRROR_SAMPLES];
    OK(hipMemcpyWithStream(host, out, BYTES, hipMemcpyDeviceToHost, stream));
    check_mirrored(host, 1, seed);
}

static void run_once(unsigned seed) {
    unsigned *out = new_output(1);
    OK(launch(out, 1, SPILLED, seed, NULL));
    verify(out, seed, NULL);
    OK(hipFree(out));
}

static void once(void) {
    load();
    run_once(1);
}

// Every launch has an output of its own, so one that is lost or runs with the wrong size shows.
static void *launch_on_two_streams(void *number) {
    unsigned *out = new_output(count), first_seed = (uintptr_t)number * count;
    hipStream_t streams[2];
    OK(hipStreamCreate(&streams[0]) || hipStreamCreate(&streams[1]));
    for (unsigned round = 0; round < count; round++) {
        unsigned seed = first_seed + round, sizes[] = {SPILLED, PLAIN, SPILLED + (16 << 10), PLAIN + 1, PLAIN};
        OK(launch(out + round * MIRROR_SAMPLES, 1, sizes[seed % 5], seed, streams[round % 2]));
    }
    for (unsigned round = 0; round < count; round++)
        verify(out + round * MIRROR_SAMPLES, first_seed + round, streams[round % 2]);
    OK(hipStreamDestroy(streams[0]) || hipStreamDestroy(streams[1]));
    return NULL;
}

static void threads(void) {
    pthread_t all[16];
    load();
    for (uintptr_t number = 0; number < 16; number++)
        OK(pthread_create(&all[number], NULL, launch_on_two_streams, (void *)number));
    for (unsigned number = 0; number < 16; number++)
        OK(pthread_join(all[number], NULL));
}

// Prints the heap and the free device memory after a fifth of the loads and after all of them.
static void reload(void) {
    unsigned *out = new_output(1);
    for (unsigned round = 1; round <= count; round++) {
        load();
        OK(launch(out, 1, SPILLED, round, NULL));
        verify(out, round, NULL);
        OK(hipModuleUnload(module));
        size_t free, total;
        if ((round == count / 5 || round == count) && !hipMemGetInfo(&free, &total))
            printf("%zu %zu\n", mallinfo2().uordblks + mallinfo2().hblkhd, total - free);
    }
}

static void await_success(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && !status);
}

// The command that started this program, which on ROCm 7 begins with a loader, with `once` as its scenario.
static void run_again(void) {
    static char line[1 << 14], *words[64];
    FILE *file = fopen("/proc/self/cmdline", "r");
    size_t length = fread(line, 1, sizeof line - 1, file), used = 0;
    for (char *word = line; word < line + length; word += strlen(word) + 1)
        words[used++] = strcmp(word, arguments[1]) ? word : "once";
    execv(words[0], words);
    _exit(1);
}

static void fork_and_exec(void) {
    pid_t before = fork();
    if (!before) {
        once();
        exit(0);
    }
    await_success(before);
    once();
    pid_t after = fork();
    if (!after)
        run_again();
    run_once(2);
    await_success(after);
    run_again();
}

static void exit_in_flight(void) {
    once();
    unsigned *out = new_output(64);
    for (unsigned round = 0; round < 8; round++)
        OK(launch(out, 64, SPILLED, round, NULL));
}

static void reset(void) {
    for (unsigned round = 0; round < 3; round++) {
        load();
        run_once(round);
        OK(hipDeviceReset());
    }
}

static void no_room_for_a_pool(void) {
    void *hogs[256];
    unsigned *out = new_output(1), hog_count = 0;
    load();
    OK(launch(out, 1, PLAIN, 1, NULL));
    verify(out, 1, NULL);
    while (!hipMalloc(&hogs[hog_count], 2 << 20))
        CHECK(++hog_count < 256);
    (void)hipGetLastError();
    CHECK(launch(out, 1, SPILLED, 2, NULL) == hipErrorOutOfMemory && hipGetLastError() == hipErrorOutOfMemory);
    verify(out, 1, NULL);
    while (hog_count)
        OK(hipFree(hogs[--hog_count]));
    OK(launch(out, 1, SPILLED, 3, NULL));
    verify(out, 3, NULL);
}

int main(int argument_count, char **given) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"once", once},           {"threads", threads}, {"reload", reload},          {"fork", fork_and_exec},
        {"exit", exit_in_flight}, {"reset", reset},     {"full", no_room_for_a_pool}};
    size_t size, index = 0;
    CHECK(argument_count >= 3);
    arguments = given;
    image = read_file(arguments[2], 0, &size);
    count = argument_count > 3 ? strtoul(arguments[3], NULL, 10) : 0;
    while (strcmp(scenarios[index].name, arguments[1]) != 0)
        CHECK(++index < sizeof scenarios / sizeof *scenarios);
    scenarios[index].run();
}
