// Takes 96K of LDS through each HIP entry point that carries or reports a size, and prints the name of each.
//
// With `long`, it gives each one grids that no packet holds instead, and prints how many were refused.
//
// usage: entry_points link|dlsym|procedure|long CODE_OBJECT
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <stdbool.h>
#include <string.h>

#include <hip/hip_deprecated.h>

#include "mirror.h"

enum { LDS = 96 << 10, SHOWN = 160 << 10, BLOCKS = 2, THREADS = 64 };

#define TIMED                                                                                                          \
    hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, size_t, hipStream_t, void **, void **,  \
        hipEvent_t, hipEvent_t
#define MANGLED_HCC _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_
#define MANGLED_EXT _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j
hipError_t hipHccModuleLaunchKernel(TIMED), MANGLED_HCC(TIMED);
hipError_t hipExtModuleLaunchKernel(TIMED, unsigned), MANGLED_EXT(TIMED, unsigned);
#undef hipGetDeviceProperties
#undef hipChooseDevice
hipError_t hipGetDeviceProperties(hipDeviceProp_tR0000 *, int), hipChooseDevice(int *, const hipDeviceProp_tR0000 *);
void *__hipRegisterFatBinary(const void *wrapper);
void __hipRegisterFunction(void *binary, const void *stub, const char *name, const char *same, int limit, void *,
                           void *, void *, void *, void *);
// These came after ROCm 7.2, so they are declared under other names.
typedef hipError_t cluster_query(int *, const void *, const hipLaunchConfig_t *);
typedef hipError_t kernel_getter(int *, hipFunction_attribute, hipFunction_t, int);
typedef hipError_t kernel_setter(hipFunction_attribute, int, hipFunction_t, int);
#define NEWER(type, name) __attribute__((weak)) type newer_##name __asm__(#name)
NEWER(cluster_query, hipOccupancyMaxActiveClusters);
NEWER(cluster_query, hipOccupancyMaxPotentialClusterSize);
NEWER(kernel_getter, hipKernelGetAttribute);
NEWER(kernel_setter, hipKernelSetAttribute);
#pragma weak hipLaunchKernelExC
#pragma weak hipDrvLaunchKernelEx
#pragma weak hipOccupancyAvailableDynamicSMemPerBlock
#pragma weak hipGraphNodeSetParams

static const char *way;
static void *library;
static int major;

static void *find(const char *name, void *linked) {
    void *found = linked;
    if (!strcmp(way, "dlsym"))
        found = dlsym(library, name);
    if (!strcmp(way, "procedure"))
        OK(hipGetProcAddress(name, &found, 500, 0, NULL));
    CHECK(found);
    puts(name);
    return found;
}

#define QUOTE(name) #name
#define CALL(name, ...) OK(((__typeof__(name) *)find(QUOTE(name), (void *)name))(__VA_ARGS__))

#define HAS(name) dlsym(library, #name)
#define CALL_NEWER(name, ...) ((__typeof__(newer_##name) *)find(#name, (void *)newer_##name))(__VA_ARGS__)

static char stub;
static hipFunction_t function;
static unsigned *out, words = LDS / 4, seed;
static void *values[] = {&out, &words, &seed};
static const dim3 grid = {BLOCKS, 1, 1}, block = {THREADS, 1, 1};

#ifndef CHIP
#define CHIP "gfx1100"
#endif

// Registers the kernel as a compiled HIP program's constructor does.
static void load(const char *path) {
    enum { START = 4096 };
    static const char id[] = "hipv4-amdgcn-amd-amdhsa--" CHIP;
    size_t size;
    char *bundle = read_file(path, START, &size);
    uint64_t table[] = {1, START, size, strlen(id)};
    strcpy(memcpy(stpcpy(bundle, "__CLANG_OFFLOAD_BUNDLE__"), table, sizeof table) + sizeof table, id);
    static struct {
        unsigned magic, version;
        void *bundle, *unused;
    } wrapper = {0x48495046, 1};
    wrapper.bundle = bundle;
    __hipRegisterFunction(__hipRegisterFatBinary(&wrapper), &stub, "mirror", "mirror", -1, 0, 0, 0, 0, 0);
    hipModule_t module;
    OK(hipModuleLoadData(&module, bundle + START));
    OK(hipModuleGetFunction(&function, module, "mirror"));
}

static void verify(void) {
    OK(hipDeviceSynchronize());
    check_mirrored(out, BLOCKS, seed++);
}

#define LAUNCH(...) (CALL(__VA_ARGS__), verify())
#define GROUPS function, BLOCKS, 1, 1, THREADS, 1, 1, LDS, NULL, values
#define ITEMS function, BLOCKS *THREADS, 1, 1, THREADS, 1, 1, LDS, NULL, values, NULL, NULL, NULL

static void launches(void) {
    LAUNCH(hipLaunchKernel, &stub, grid, block, values, LDS, NULL);
    LAUNCH(hipLaunchKernel_spt, &stub, grid, block, values, LDS, NULL);
    LAUNCH(hipExtLaunchKernel, &stub, grid, block, values, LDS, NULL, NULL, NULL, 0);
    LAUNCH(hipLaunchCooperativeKernel, &stub, grid, block, values, LDS, NULL);
    LAUNCH(hipLaunchCooperativeKernel_spt, &stub, grid, block, values, LDS, NULL);
    LAUNCH(hipModuleLaunchKernel, GROUPS, NULL);
    LAUNCH(hipModuleLaunchCooperativeKernel, GROUPS);
    LAUNCH(hipHccModuleLaunchKernel, ITEMS);
    LAUNCH(hipExtModuleLaunchKernel, ITEMS, 0);
    LAUNCH(MANGLED_HCC, ITEMS);
    LAUNCH(MANGLED_EXT, ITEMS, 0);

    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    hipLaunchParams by_stub = {&stub, grid, block, values, LDS, stream};
    hipFunctionLaunchParams by_module = {function, BLOCKS, 1, 1, THREADS, 1, 1, LDS, stream, values};
    LAUNCH(hipExtLaunchMultiKernelMultiDevice, &by_stub, 1, 0);
    LAUNCH(hipLaunchCooperativeKernelMultiDevice, &by_stub, 1, 0);
    LAUNCH(hipModuleLaunchCooperativeKernelMultiDevice, &by_module, 1, 0);
    CHECK(by_stub.sharedMem == LDS && by_module.sharedMemBytes == LDS);

    dim3 popped_grid, popped_block;
    size_t popped;
    CALL(__hipPushCallConfiguration, grid, block, LDS, NULL);
    CALL(__hipPopCallConfiguration, &popped_grid, &popped_block, &popped, &stream);
    CHECK(popped == LDS);
    CALL(hipConfigureCall, grid, block, LDS, NULL);
    OK(hipSetupArgument(&out, 8, 0) || hipSetupArgument(&words, 4, 8) || hipSetupArgument(&seed, 4, 12));
    LAUNCH(hipLaunchByPtr, &stub);
    if (major < 7)
        return;
    hipLaunchAttribute cooperative = {.id = hipLaunchAttributeCooperative, .val.cooperative = 1};
    LAUNCH(hipLaunchKernelExC, &(hipLaunchConfig_t){grid, block, LDS}, &stub, values);
    LAUNCH(hipLaunchKernelExC, &(hipLaunchConfig_t){grid, block, LDS, NULL, &cooperative, 1}, &stub, values);
    LAUNCH(hipDrvLaunchKernelEx, &(HIP_LAUNCH_CONFIG){BLOCKS, 1, 1, THREADS, 1, 1, LDS}, function, values, NULL);
}

static hipGraphExec_t instantiate(hipGraph_t graph) {
    hipGraphExec_t ready;
    OK(hipGraphInstantiate(&ready, graph, NULL, NULL, 0));
    return ready;
}

// Each step asks for more LDS than the last, so a size that did not arrive gives a wrong result.
static hipGraphNodeParams *larger(void) {
    static hipGraphNodeParams node = {.type = hipGraphNodeTypeKernel};
    words += 1024;
    node.kernel = (hipKernelNodeParams){block, NULL, &stub, grid, values, words * 4};
    return &node;
}

static void graphs(void) {
    hipGraph_t graph;
    hipGraphNode_t node;
    hipKernelNodeParams found;
    OK(hipGraphCreate(&graph, 0));
    CALL(hipGraphAddKernelNode, &node, graph, NULL, 0, &larger()->kernel);
    LAUNCH(hipGraphLaunch, instantiate(graph), NULL);
    CALL(hipGraphKernelNodeSetParams, node, &larger()->kernel);
    CALL(hipGraphKernelNodeGetParams, node, &found);
    CHECK(found.sharedMemBytes == words * 4);
    hipGraphExec_t ready = instantiate(graph);
    LAUNCH(hipGraphLaunch_spt, ready, NULL);
    CALL(hipGraphExecKernelNodeSetParams, ready, node, &larger()->kernel);
    LAUNCH(hipGraphLaunch, ready, NULL);
    CALL(hipGraphExecNodeSetParams, ready, node, larger());
    if (major >= 7) // HIP 6 goes on replaying the packet that it captured before
        LAUNCH(hipGraphLaunch, ready, NULL);

    OK(hipGraphCreate(&graph, 0));
    CALL(hipGraphAddNode, &node, graph, NULL, 0, larger());
    LAUNCH(hipGraphLaunch, instantiate(graph), NULL);
    if (major < 7)
        return;
    CALL(hipGraphNodeSetParams, node, larger());
    LAUNCH(hipGraphLaunch, instantiate(graph), NULL);
}

static unsigned refusals;
#define REFUSED(call)                                                                                                  \
    (CHECK((call) == hipErrorInvalidConfiguration && hipGetLastError() == hipErrorInvalidConfiguration), refusals++)

static void long_launches(dim3 many, dim3 each, hipStream_t stream) {
#define SHAPE many.x, many.y, many.z, each.x, each.y, each.z, LDS, stream
    REFUSED(hipLaunchKernel(&stub, many, each, values, LDS, stream));
    REFUSED(hipLaunchKernel_spt(&stub, many, each, values, LDS, stream));
    REFUSED(hipExtLaunchKernel(&stub, many, each, values, LDS, stream, NULL, NULL, 0));
    REFUSED(hipLaunchCooperativeKernel(&stub, many, each, values, LDS, stream));
    REFUSED(hipLaunchCooperativeKernel_spt(&stub, many, each, values, LDS, stream));
    REFUSED(hipModuleLaunchKernel(function, SHAPE, values, NULL));
    REFUSED(hipModuleLaunchCooperativeKernel(function, SHAPE, values));
    hipLaunchParams by_stub = {&stub, many, each, values, LDS, stream};
    REFUSED(hipExtLaunchMultiKernelMultiDevice(&by_stub, 1, 0));
    REFUSED(hipLaunchCooperativeKernelMultiDevice(&by_stub, 1, 0));
    REFUSED(hipModuleLaunchCooperativeKernelMultiDevice(&(hipFunctionLaunchParams){function, SHAPE, values}, 1, 0));
    if (major < 7)
        return;
    REFUSED(hipLaunchKernelExC(&(hipLaunchConfig_t){many, each, LDS, stream}, &stub, values));
    REFUSED(hipDrvLaunchKernelEx(&(HIP_LAUNCH_CONFIG){SHAPE}, function, values, NULL));
}

// The graph and the stack of configurations work as before.
static void long_grids(void) {
    const dim3 shapes[][2] = {
        {{1 << 26, 1, 1}, block}, {{1, (1 << 30) + 1, 1}, {16, 4, 1}}, {{1, 1, (1 << 26) + 1}, {1, 1, 64}}};
    hipGraph_t graph, captured;
    hipGraphNode_t node, unmade;
    hipStream_t stream;
    OK(hipStreamCreate(&stream) || hipGraphCreate(&graph, 0));
    OK(hipGraphAddKernelNode(&node, graph, NULL, 0, &larger()->kernel));
    hipGraphExec_t ready = instantiate(graph);
    for (size_t index = 0; index < sizeof shapes / sizeof *shapes; index++) {
        dim3 many = shapes[index][0], each = shapes[index][1];
        long_launches(many, each, stream);
        size_t nodes;
        OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
        long_launches(many, each, stream);
        OK(hipStreamEndCapture(stream, &captured) || hipGraphGetNodes(captured, NULL, &nodes) || nodes);

        OK(hipConfigureCall(many, each, LDS, NULL) || hipSetupArgument(&out, 8, 0));
        REFUSED(hipLaunchByPtr(&stub));

        hipGraphNodeParams any = {.type = hipGraphNodeTypeKernel, .kernel = {each, NULL, &stub, many, values, LDS}};
        REFUSED(hipGraphAddKernelNode(&unmade, graph, NULL, 0, &any.kernel));
        REFUSED(hipGraphKernelNodeSetParams(node, &any.kernel));
        REFUSED(hipGraphExecKernelNodeSetParams(ready, node, &any.kernel));
        REFUSED(hipGraphAddNode(&unmade, graph, NULL, 0, &any));
        REFUSED(hipGraphExecNodeSetParams(ready, node, &any));
        if (major < 7)
            continue;
        any.kernel.func = function;
        REFUSED(hipGraphNodeSetParams(node, &any));
    }
    OK(hipGraphLaunch(ready, NULL));
    verify();
    OK(hipConfigureCall(grid, block, words * 4, NULL));
    OK(hipSetupArgument(&out, 8, 0) || hipSetupArgument(&words, 4, 8) || hipSetupArgument(&seed, 4, 12));
    OK(hipLaunchByPtr(&stub));
    verify();
    printf("%u\n", refusals);
}

static void device_reports(void) {
    hipDeviceProp_tR0600 current;
    hipDeviceProp_tR0000 old, plain;
    CALL(hipGetDevicePropertiesR0600, &current, 0);
    CALL(hipGetDevicePropertiesR0000, &old, 0);
    CALL(hipGetDeviceProperties, &plain, 0);
    CHECK(current.sharedMemPerBlock == SHOWN && current.sharedMemPerBlockOptin == SHOWN);
    CHECK(current.maxSharedMemoryPerMultiProcessor == SHOWN && current.sharedMemPerMultiprocessor >= SHOWN);
    CHECK(old.sharedMemPerBlock == SHOWN && old.maxSharedMemoryPerMultiProcessor == SHOWN);
    CHECK(plain.sharedMemPerBlock == SHOWN);

    int devices[] = {-1, -1, -1}, sizes[4];
    CALL(hipChooseDeviceR0600, &devices[0], &(hipDeviceProp_tR0600){.sharedMemPerBlock = LDS});
    CALL(hipChooseDeviceR0000, &devices[1], &(hipDeviceProp_tR0000){.sharedMemPerBlock = LDS});
    CALL(hipChooseDevice, &devices[2], &(hipDeviceProp_tR0000){.sharedMemPerBlock = LDS});
    CHECK(!devices[0] && !devices[1] && !devices[2]);
    CALL(hipDeviceGetAttribute, &sizes[0], hipDeviceAttributeMaxSharedMemoryPerBlock, 0);
    CALL(hipDeviceGetAttribute, &sizes[1], hipDeviceAttributeSharedMemPerBlockOptin, 0);
    CALL(hipDeviceGetAttribute, &sizes[2], hipDeviceAttributeMaxSharedMemoryPerMultiprocessor, 0);
    CALL(hipDeviceGetAttribute, &sizes[3], hipDeviceAttributeSharedMemPerMultiprocessor, 0);
    CHECK(sizes[0] == SHOWN && sizes[1] == SHOWN && sizes[2] == SHOWN && sizes[3] >= SHOWN);
}

static void function_reports(void) {
    hipFuncAttributes attributes;
    int most;
    CALL(hipFuncGetAttributes, &attributes, &stub);
    CALL(hipFuncGetAttribute, &most, HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function);
    CHECK(attributes.maxDynamicSharedSizeBytes == SHOWN && most == SHOWN);
    OK(hipFuncSetAttribute(&stub, hipFuncAttributePreferredSharedMemoryCarveout, 50));
    OK(hipFuncGetAttributes(&attributes, &stub));
    int carve_out = attributes.preferredShmemCarveout;
    CALL(hipFuncSetAttribute, &stub, hipFuncAttributeMaxDynamicSharedMemorySize, LDS);
    OK(hipGetLastError());
    OK(hipFuncGetAttributes(&attributes, &stub));
    CHECK(attributes.maxDynamicSharedSizeBytes >= LDS && attributes.preferredShmemCarveout == carve_out);
    CHECK(hipFuncSetAttribute(&stub, hipFuncAttributeMaxDynamicSharedMemorySize, SHOWN + 4) == hipErrorInvalidValue);
    CHECK(hipGetLastError() == hipErrorInvalidValue);
    if (major >= 7) // as XLA does
        OK(hipFuncSetAttribute(function, hipFuncAttributeMaxDynamicSharedMemorySize, LDS) || hipGetLastError());
    if (HAS(hipKernelSetAttribute)) {
        hipFunction_attribute which = HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        OK(CALL_NEWER(hipKernelSetAttribute, which, LDS + 1024, function, 0));
        OK(CALL_NEWER(hipKernelGetAttribute, &most, which, function, 0));
        CHECK(most == LDS + 1024);
        CHECK(newer_hipKernelSetAttribute(which, SHOWN + 4, function, 0) == hipErrorInvalidValue && hipGetLastError());
    }

    void *junk = calloc(1, 8);
    CHECK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&most, junk, THREADS, LDS) != hipSuccess);
    CHECK(hipGetLastError() != hipSuccess);
    free(junk);
}

static void occupancy(void) {
    int blocks[4], grids[3], size, full_grid;
    CALL(hipOccupancyMaxActiveBlocksPerMultiprocessor, &blocks[0], &stub, THREADS, LDS);
    CALL(hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, &blocks[1], &stub, THREADS, LDS, 0);
    CALL(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, &blocks[2], function, THREADS, LDS);
    CALL(hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, &blocks[3], function, THREADS, LDS, 0);
    CHECK(blocks[0] == 1 && blocks[1] == 1 && blocks[2] == 1 && blocks[3] == 1);
    OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks[0], &stub, THREADS, 16 << 10));
    OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks[1], &stub, THREADS, SHOWN + 4));
    CHECK(blocks[0] == 4 && blocks[1] == 0);

    OK(hipOccupancyMaxPotentialBlockSize(&full_grid, &size, &stub, 64 << 10, 0));
    CALL(hipOccupancyMaxPotentialBlockSize, &grids[0], &size, &stub, LDS, 0);
    CALL(hipModuleOccupancyMaxPotentialBlockSize, &grids[1], &size, function, LDS, 0);
    CALL(hipModuleOccupancyMaxPotentialBlockSizeWithFlags, &grids[2], &size, function, LDS, 0, 0);
    CHECK(full_grid > 0 && grids[0] == full_grid && grids[1] == full_grid && grids[2] == full_grid);
    if (major < 7)
        return;
    size_t available;
    CALL(hipOccupancyAvailableDynamicSMemPerBlock, &available, &stub, 1, THREADS);
    CHECK(available == SHOWN);
    if (!HAS(hipOccupancyMaxActiveClusters))
        return;
    // The answers are those for a kernel that fills the chip's LDS, and not those for one that is too large.
    hipLaunchAttribute cluster = {.id = 4, .val.pad = {[0] = 1, [4] = 1, [8] = 1}};
    hipLaunchConfig_t spills = {grid, block, LDS, NULL, &cluster, 1}, fills = spills;
    fills.dynamicSmemBytes = 64 << 10;
    int answers[4] = {0};
    CHECK(CALL_NEWER(hipOccupancyMaxActiveClusters, &answers[0], &stub, &spills) ==
          newer_hipOccupancyMaxActiveClusters(&answers[1], &stub, &fills));
    CHECK(CALL_NEWER(hipOccupancyMaxPotentialClusterSize, &answers[2], &stub, &spills) ==
          newer_hipOccupancyMaxPotentialClusterSize(&answers[3], &stub, &fills));
    CHECK(answers[0] == answers[1] && answers[2] == answers[3]);
    fills.dynamicSmemBytes = SHOWN + 4;
    hipError_t beyond = newer_hipOccupancyMaxPotentialClusterSize(&answers[3], &stub, &fills);
    CHECK(beyond != newer_hipOccupancyMaxPotentialClusterSize(&answers[2], &stub, &spills) || answers[2] != answers[3]);
    hipGetLastError();
}

int main(int count, char **arguments) {
    CHECK(count == 3);
    way = arguments[1];
    CHECK(library = dlopen(getenv("HIP_LIBRARY"), RTLD_LAZY));
    load(arguments[2]);
    OK(hipRuntimeGetVersion(&major));
    major /= 10000000;
    OK(hipHostMalloc((void **)&out, BLOCKS * MIRROR_SAMPLES * sizeof *out, 0));
    if (!strcmp(way, "long"))
        return long_grids(), 0;
    device_reports();
    function_reports();
    occupancy();
    launches();
    graphs();
}
