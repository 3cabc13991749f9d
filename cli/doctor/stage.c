// One stage of the doctor, in a child process: runs the built-in kernels on each kind of GPU and prints the findings.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "cli/doctor/workloads.h"
#include "common/clock.h"
#include "rocshim.h"

enum { WORKLOAD_LDS = 32 * 1024, EXTRA_LDS = 32 * 1024, PROBE_LDS = 1024, PROBE_WORDS = 8 };
enum { TIMED_RUNS = 3, MOST_SECONDS = 900, SHOWN_GPUS = 4 };

struct gpu {
    const struct options *options;
    const struct isa_target *chip;
    const char *name;
    hipModule_t module;
    unsigned groups, lds_bytes;
    unsigned *out; // device memory for 1 + groups * GROUP_SIZE words
};

__attribute__((format(printf, 4, 5))) static void finding(const char *status, const char *gpu, const char *name,
                                                          const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("%s\t%s\t%s\t", status, gpu, name);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
}

static const char *verdict(bool holds) { return holds ? STATUS_OK : STATUS_FAILED; }

// After an error nothing more that HIP says can be trusted, so it ends the stage.
static void require(hipError_t error, const char *call) {
    if (error == hipSuccess)
        return;
    finding(STATUS_FAILED, "", "HIP", "%s returned %s", call, hip.hipGetErrorName(error));
    _exit(EXIT_SUCCESS);
}
#define CALL(function, ...) require(hip.function(__VA_ARGS__), #function)

static uint64_t spilled_launches(void) {
    return ROCSHIM_FIND(rocshim_counter) ? ROCSHIM_FIND(rocshim_counter)("spilled_launches") : 0;
}

static void launch(const struct gpu *gpu, const char *kernel, unsigned groups, unsigned items, unsigned lds_bytes,
                   unsigned *out) {
    hipFunction_t function;
    unsigned words = lds_bytes / 4;
    void *arguments[] = {(void *)&out, &words};
    CALL(hipModuleGetFunction, &function, gpu->module, kernel);
    CALL(hipModuleLaunchKernel, function, groups, 1, 1, items, 1, 1, lds_bytes, NULL, arguments, NULL);
}

static unsigned *allocate_words(size_t count) {
    unsigned *words = calloc(count, sizeof *words);
    require(words ? hipSuccess : hipErrorOutOfMemory, "calloc");
    return words;
}

// Launches a kernel `times` over on zeroed memory, and returns the first word of it.
static unsigned probe(const struct gpu *gpu, const char *kernel, unsigned items, unsigned lds_bytes, unsigned times) {
    unsigned words[PROBE_WORDS] = {0};
    CALL(hipMemcpy, gpu->out, words, sizeof words, hipMemcpyHostToDevice);
    while (times--)
        launch(gpu, kernel, 1, items, lds_bytes, gpu->out);
    CALL(hipMemcpy, words, gpu->out, sizeof words, hipMemcpyDeviceToHost);
    return words[0];
}

// ---- Workloads

static unsigned count_wrong(enum workload workload, unsigned lds_bytes, unsigned group, const unsigned *results) {
    struct work_item items[GROUP_SIZE];
    unsigned *lds = allocate_words(lds_bytes / 4), zero = 0, wrong = 0;
    for (unsigned index = 0; index < GROUP_SIZE; index++)
        items[index] = (struct work_item){lds, lds_bytes / 4, index, group * GROUP_SIZE + index};
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned index = 0; index < GROUP_SIZE; index++)
            workload_fill(&items[index]);
        for (unsigned index = 0; index < GROUP_SIZE; index++)
            workload_update(workload, &items[index]);
        for (unsigned index = 0; index < GROUP_SIZE; index++)
            workload_read(workload, &items[index], &zero);
    }
    for (unsigned index = 0; index < GROUP_SIZE; index++)
        wrong += items[index].state != results[group * GROUP_SIZE + index];
    free(lds);
    return wrong;
}

static void try_workload(const struct gpu *gpu, enum workload workload, unsigned lds_bytes, bool must_spill) {
    static const char *const kernels[WORKLOADS] = {"words", "widths", "atomics", "pointers"};
    static const char *const names[WORKLOADS] = {"LDS words", "unaligned and narrow LDS accesses", "LDS atomics",
                                                 "generic pointers into LDS"};
    size_t count = (size_t)gpu->groups * GROUP_SIZE, bytes = (1 + count) * sizeof(unsigned);
    unsigned *results = allocate_words(1 + count), wrong = 0;
    uint64_t spilled_before = spilled_launches();
    CALL(hipMemcpy, gpu->out, results, bytes, hipMemcpyHostToDevice);
    launch(gpu, kernels[workload], gpu->groups, GROUP_SIZE, lds_bytes, gpu->out);
    CALL(hipMemcpy, results, gpu->out, bytes, hipMemcpyDeviceToHost);
    for (unsigned group = 0; group < gpu->groups; group++)
        wrong += count_wrong(workload, lds_bytes, group, results + 1);
    bool unspilled = must_spill && spilled_launches() == spilled_before;
    finding(verdict(!wrong && !unspilled), gpu->name, names[workload],
            "%s of LDS, %u of %zu results differ from the CPU's%s", size_text(lds_bytes).text, wrong, count,
            unspilled ? ", and nothing was spilled" : "");
    free(results);
}

static void try_workloads(const struct gpu *gpu, bool must_spill) {
    for (enum workload workload = 0; workload < WORKLOADS; workload++)
        try_workload(gpu, workload, WORKLOAD_LDS, must_spill);
    double best = 0;
    for (unsigned run = 0; run < TIMED_RUNS; run++) {
        double start = seconds_now();
        launch(gpu, "words", gpu->groups, GROUP_SIZE, WORKLOAD_LDS, gpu->out);
        CALL(hipDeviceSynchronize);
        double taken = seconds_now() - start;
        best = !run || taken < best ? taken : best;
    }
    finding(STATUS_TIME, gpu->name, "time of the LDS words kernel", "%.9f", best);
}

// ---- Stages

static void try_host_atomics(const struct gpu *gpu, bool must_work) {
    unsigned *words;
    float sum;
    CALL(hipHostMalloc, (void **)&words, PROBE_WORDS * sizeof *words, hipHostMallocCoherent);
    memset(words, 0, PROBE_WORDS * sizeof *words);
    launch(gpu, "host_atomics", 1, 1, 0, words);
    CALL(hipDeviceSynchronize);
    memcpy(&sum, &words[2], sizeof sum);
    bool max_works = words[1] == 5, add_works = sum == 1.5F;
    finding(must_work ? verdict(max_works && add_works) : STATUS_NOTE, gpu->name, "atomics on fine-grained host memory",
            "integer max %s, float add %s", max_works ? "works" : "is dropped", add_works ? "works" : "is dropped");
}

static void try_xf32(const struct gpu *gpu) {
    unsigned bits = probe(gpu, "xf32_rounding", 64, 0, 1);
    float product;
    memcpy(&product, &bits, sizeof product);
    finding(STATUS_NOTE, gpu->name, "xf32 inputs", "%s (%a)",
            product == 4             ? "are truncated"
            : product == 4 + 0x1p-8F ? "are rounded"
                                     : "keep more than 10 bits",
            product);
}

static void native_stage(const struct gpu *gpu) {
    unsigned buffer = probe(gpu, "buffer_range", 1, 0, 1);
    finding(verdict(probe(gpu, "lds_range", 1, PROBE_LDS, 1) == 1), gpu->name, "LDS out of range",
            "a store must vanish and a load give 0");
    finding(verdict(probe(gpu, "lds_negative_base", 1, PROBE_LDS, 1) == 7), gpu->name, "negative LDS base",
            "the offset must be added modulo 2^32");
    finding(verdict(buffer & 2), gpu->name, "buffer out of range", "a store must vanish and a load give 0");
    finding(verdict(buffer & 1), gpu->name, "unaligned buffer access", "it must reach the bytes that it names");
    try_host_atomics(gpu, false);
    if (gpu->chip->features & ISA_HAS_XF32)
        try_xf32(gpu);
    try_workloads(gpu, false);
}

static void spilled_stage(const struct gpu *gpu) { try_workloads(gpu, true); }

// The shim edits a packet after HIP has written it. A GPU that read it earlier would run it with a few bytes of LDS.
static void try_burst(const struct gpu *gpu, unsigned lds_bytes) {
    unsigned launches = gpu->options->quick ? 50 : 5000,
             worked = probe(gpu, "last_word", GROUP_SIZE, lds_bytes, launches);
    finding(verdict(worked == launches), gpu->name, "packets are read only once published",
            "%u of %u launches in a row had their LDS", worked, launches);
}

static void shim_stage(const struct gpu *gpu) {
    unsigned real = ROCSHIM_FIND(rocshim_real_lds) ? ROCSHIM_FIND(rocshim_real_lds)(0) : 0;
    unsigned oversized = gpu->chip->lds_bytes + EXTRA_LDS;
    bool live = ROCSHIM_FIND(rocshim_active) && ROCSHIM_FIND(rocshim_active)() && real && gpu->lds_bytes >= oversized;
    finding(verdict(live), gpu->name, "hooks are live", "programs see %s of LDS", size_text(gpu->lds_bytes).text);
    if (!live)
        return;
    try_workload(gpu, WORKLOAD_WORDS, oversized, true);
    try_burst(gpu, oversized);
    try_host_atomics(gpu, true);
}

static void try_device(const struct options *options, int device, const hipDeviceProp_t *properties,
                       void (*stage)(const struct gpu *)) {
    // The grid is larger than the GPU, so that workgroups must take over each other's slots.
    struct gpu gpu = {options, isa_target_named(properties->gcnArchName), properties->gcnArchName,
                      .groups = options->quick ? 4 : 16 * properties->multiProcessorCount,
                      .lds_bytes = properties->sharedMemPerBlock};
    if (stage == native_stage)
        finding(gpu.chip ? STATUS_NOTE : STATUS_FAILED, gpu.name, "GPU", "%s, %d multiprocessors, %s of LDS%s",
                properties->name, properties->multiProcessorCount, size_text(gpu.lds_bytes).text,
                gpu.chip ? "" : "; rocshim does not support it");
    if (!gpu.chip)
        return;
    void *image = doctor_kernels(gpu.chip);
    require(image ? hipSuccess : hipErrorOutOfMemory, "malloc");
    gpu.name = gpu.chip->name;
    CALL(hipSetDevice, device);
    CALL(hipModuleLoadData, &gpu.module, image);
    CALL(hipMalloc, (void **)&gpu.out, (1 + (size_t)gpu.groups * GROUP_SIZE) * sizeof *gpu.out);
    stage(&gpu);
    CALL(hipFree, gpu.out);
    free(image);
}

// Of several GPUs of one kind, the first stands for all.
static void try_devices(const struct options *options, int count, void (*stage)(const struct gpu *)) {
    hipDeviceProp_t *properties = calloc(count, sizeof *properties);
    require(properties ? hipSuccess : hipErrorOutOfMemory, "calloc");
    for (int device = 0; device < count; device++) {
        CALL(hipGetDevicePropertiesR0600, &properties[device], device);
        int first = 0;
        while (strcmp(properties[first].gcnArchName, properties[device].gcnArchName) != 0)
            first++;
        if (first == device)
            try_device(options, device, &properties[device], stage);
    }
    free(properties);
}

int command_doctor_stage(const struct options *options) {
    const char *name = options->operands[0] ? options->operands[0] : "", *why;
    void (*stage)(const struct gpu *) = !strcmp(name, STAGE_NATIVE)    ? native_stage
                                        : !strcmp(name, STAGE_SPILLED) ? spilled_stage
                                                                       : shim_stage;
    alarm(MOST_SECONDS);
    const char *library = hip_open(options->hip, &why);
    if (!library) {
        finding(STATUS_FAILED, "", "ROCm", "%s", why);
        return EXIT_SUCCESS;
    }
    int version, count;
    CALL(hipRuntimeGetVersion, &version);
    char release[RELEASE_BYTES] = "";
    if (stage == native_stage)
        finding(STATUS_OK, "", "ROCm", "HIP %d.%d.%d%s%s in %s", version / 10000000, version / 100000 % 100,
                version % 100000, rocm_release(library, release) ? " of ROCm " : "", release, library);
    CALL(hipGetDeviceCount, &count);
    if (stage == shim_stage)
        finding(verdict(count >= SHOWN_GPUS), "", "virtual GPUs", "programs see %d GPUs", count);
    try_devices(options, count, stage);
    return EXIT_SUCCESS;
}
