// OpenCL's hooks. Every loader calls a platform through the table that its objects begin with, so the hooks go into
// AMD's table. The shim exports nothing for them, and other vendors' platforms never meet it.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim/choosers.h"
#include "shim/hip/hip.h"
#include "shim/opencl/opencl.h"

// Places in Khronos's cl_icd_dispatch, which only grows at its end.
enum slot {
    clGetDeviceInfo = 3,
    clGetCommandQueueInfo = 12,
    clGetKernelInfo = 39,
    clGetKernelWorkGroupInfo = 40,
    clWaitForEvents = 41,
    clGetEventInfo = 42,
    clFinish = 47,
    clEnqueueReadBuffer = 48,
    clEnqueueReadImage = 51,
    clEnqueueMapBuffer = 56,
    clEnqueueMapImage = 57,
    clEnqueueNDRangeKernel = 59, // clEnqueueTask comes here too
    clEnqueueReadBufferRect = 86,
    clEnqueueSVMMemcpy = 129,
    clEnqueueSVMMap = 131,
    SLOTS
};
enum { CL_QUEUE_DEVICE = 0x1091, CL_KERNEL_FUNCTION_NAME = 0x1190, CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11d3 };
enum { CL_KERNEL_LOCAL_MEM_SIZE = 0x11b2, CL_COMPLETE = 0 };
enum { LEAST_LDS = 64 << 10 }; // of any chip that can spill

static void *runtimes_own[SLOTS];
#define OWN(name) ((__typeof__(hooked_##name) *)runtimes_own[name])
#define GETTER(name) ((opencl_getter *)runtimes_own[name])

// The size of a compute unit stays the real one.
static int32_t hooked_clGetDeviceInfo(void *device, uint32_t which, size_t room, void *value, size_t *size) {
    opencl_getter *ask = GETTER(clGetDeviceInfo);
    int32_t result = ask(device, which, room, value, size);
    bool is_limit = which == CL_DEVICE_LOCAL_MEM_SIZE;
    if (result != CL_SUCCESS || !value || (!is_limit && which != CL_DEVICE_LOCAL_MEM_SIZE_PER_COMPUTE_UNIT_AMD))
        return result;
    const struct chip *chip = opencl_chip(ask, device);
    if (!chip || !chip->shown_lds)
        return result;
    bool is_hidden = !is_limit || (chip->shown_lds > chip->lds && (settings()->shows_real_lds || chooser_is_calling()));
    uint32_t shown = is_hidden ? chip->lds : opencl_raise_limit(ask, device, chip);
    if (shown)
        memcpy(value, &shown, sizeof shown); // the low half
    return result;
}

static void *device_of(void *queue) {
    void *device = NULL;
    GETTER(clGetCommandQueueInfo)(queue, CL_QUEUE_DEVICE, sizeof device, (void *)&device, NULL);
    return device;
}

static int32_t refuse_range(void *queue, void *kernel, unsigned axis, size_t work_items) {
    size_t size = 0;
    GETTER(clGetKernelInfo)(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size);
    char *name = calloc(size + 1, 1);
    GETTER(clGetKernelInfo)(kernel, CL_KERNEL_FUNCTION_NAME, size, name, NULL);
    refuse_grid(name && *name ? name : "(unknown)", opencl_chip(GETTER(clGetDeviceInfo), device_of(queue)), axis,
                work_items);
    free(name);
    return CL_INVALID_GLOBAL_WORK_SIZE;
}

// A program need not have asked how much local memory there is. The limit must be raised before the runtime rejects a
// launch, since it never releases the buffers of such a one.
static void make_room(void *queue, void *kernel) {
    int32_t (*ask_kernel)(void *, void *, uint32_t, size_t, void *, size_t *) = runtimes_own[clGetKernelWorkGroupInfo];
    void *device = device_of(queue);
    uint64_t size = 0;
    if (device)
        ask_kernel(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof size, &size, NULL);
    const struct chip *chip = size > LEAST_LDS ? opencl_chip(GETTER(clGetDeviceInfo), device) : NULL;
    if (chip && size > chip->lds)
        opencl_raise_limit(GETTER(clGetDeviceInfo), device, chip);
}

#define AFTER uint32_t count, void **events, void **event
#define AFTER_NAMES count, events, event

// The runtime checks the length of a range only if it is given a workgroup size.
static int32_t hooked_clEnqueueNDRangeKernel(void *queue, void *kernel, uint32_t axes, const size_t *offset,
                                             const size_t *range, const size_t *workgroup, AFTER) {
    for (uint32_t axis = 0; range && axes <= 3 && axis < axes; axis++)
        if (range[axis] > UINT32_MAX && settings()->grids)
            return refuse_range(queue, kernel, axis, range[axis]);
    if (!hip_errors.late_refusals)
        hip_watch_late_refusals();
    make_room(queue, kernel);
    return OWN(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, range, workgroup, AFTER_NAMES);
}

// The runtime's own threads write the packets, so a refusal comes from the next wait.
static int32_t waited(int32_t result, bool has_waited) {
    if (result != CL_SUCCESS || !has_waited)
        return result;
    settle_finished_launches();
    return hip_take_late_error() ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
}

static int32_t hooked_clGetEventInfo(void *event, uint32_t which, size_t room, void *value, size_t *size) {
    int32_t result = OWN(clGetEventInfo)(event, which, room, value, size);
    bool gave_status = result == CL_SUCCESS && which == CL_EVENT_COMMAND_EXECUTION_STATUS && value;
    if (gave_status && *(int32_t *)value == CL_COMPLETE)
        *(int32_t *)value = waited(CL_SUCCESS, true); // a failed command's status is its error
    return result;
}

#define WAIT(name, has_waited, parameters, arguments)                                                                  \
    static int32_t hooked_##name parameters { return waited(OWN(name) arguments, has_waited); }

#define MAP(name, parameters, arguments)                                                                               \
    static void *hooked_##name parameters {                                                                            \
        int32_t result = CL_SUCCESS;                                                                                   \
        void *mapped = OWN(name) arguments;                                                                            \
        result = waited(result, blocks);                                                                               \
        if (error)                                                                                                     \
            *error = result;                                                                                           \
        return result == CL_SUCCESS ? mapped : NULL;                                                                   \
    }

#define MEMORY void *queue, void *memory, uint32_t blocks
#define MEMORY_NAMES queue, memory, blocks

WAIT(clFinish, true, (void *queue), (queue))
WAIT(clWaitForEvents, true, (uint32_t count, void **events), (count, events))
WAIT(clEnqueueReadBuffer, blocks, (MEMORY, size_t offset, size_t size, void *to, AFTER),
     (MEMORY_NAMES, offset, size, to, AFTER_NAMES))
WAIT(clEnqueueReadImage, blocks, (MEMORY, void *origin, void *region, size_t row, size_t slice, void *to, AFTER),
     (MEMORY_NAMES, origin, region, row, slice, to, AFTER_NAMES))
WAIT(clEnqueueReadBufferRect, blocks,
     (MEMORY, void *origin, void *to_origin, void *region, size_t row, size_t slice, size_t to_row, size_t to_slice,
      void *to, AFTER),
     (MEMORY_NAMES, origin, to_origin, region, row, slice, to_row, to_slice, to, AFTER_NAMES))
WAIT(clEnqueueSVMMemcpy, blocks, (void *queue, uint32_t blocks, void *to, void *from, size_t size, AFTER),
     (queue, blocks, to, from, size, AFTER_NAMES))
WAIT(clEnqueueSVMMap, blocks, (void *queue, uint32_t blocks, uint64_t flags, void *start, size_t size, AFTER),
     (queue, blocks, flags, start, size, AFTER_NAMES))
MAP(clEnqueueMapBuffer, (MEMORY, uint64_t flags, size_t offset, size_t size, AFTER, int32_t *error),
    (MEMORY_NAMES, flags, offset, size, AFTER_NAMES, &result))
MAP(clEnqueueMapImage,
    (MEMORY, uint64_t flags, void *origin, void *region, size_t *row, size_t *slice, AFTER, int32_t *error),
    (MEMORY_NAMES, flags, origin, region, row, slice, AFTER_NAMES, &result))

#define ROW(name) [name] = (void *)hooked_##name
static void *const hooks[SLOTS] = {
    ROW(clGetDeviceInfo),    ROW(clEnqueueNDRangeKernel), ROW(clGetEventInfo),     ROW(clFinish),
    ROW(clWaitForEvents),    ROW(clEnqueueReadBuffer),    ROW(clEnqueueReadImage), ROW(clEnqueueReadBufferRect),
    ROW(clEnqueueSVMMemcpy), ROW(clEnqueueSVMMap),        ROW(clEnqueueMapBuffer), ROW(clEnqueueMapImage),
};

// Only the first copy of the library is served, and it stays loaded. Asking for the platform starts the runtime, which
// the loader is about to do.
static void install(void *(*find)(const char *name)) {
    static atomic_flag is_taken = ATOMIC_FLAG_INIT;
    int32_t (*list_platforms)(uint32_t, void ****, uint32_t *) = find("clIcdGetPlatformIDsKHR");
    void ***platform = NULL;
    Dl_info library;
    if (!list_platforms || list_platforms(1, &platform, NULL) != CL_SUCCESS || !platform ||
        atomic_flag_test_and_set(&is_taken) || !dladdr((void *)find, &library) ||
        !dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD))
        return;
    void **table = *platform;
    char *page = (char *)((uintptr_t)table & -(uintptr_t)getpagesize());
    if (mprotect(page, (char *)(table + SLOTS) - page, PROT_READ | PROT_WRITE))
        return;
    memcpy((void *)runtimes_own, (void *)table, sizeof runtimes_own);
    for (enum slot slot = 0; slot < SLOTS; slot++)
        if (hooks[slot] && table[slot])
            __atomic_store_n(&table[slot], hooks[slot], __ATOMIC_RELEASE);
    opencl_hears_refusals = true;
}

// It does without strcmp at first, which a sanitizer that is still starting cannot serve.
UNINSTRUMENTED void opencl_look_into(void *handle, const char *name) {
    static const char *const amds[] = {"libamdocl64", NULL};
    if (name[0] != 'c' || name[1] != 'l' || strcmp(name, "clGetExtensionFunctionAddress") != 0)
        return;
    void *find = look_up(handle, name);
    if (find && address_is_in(find, amds))
        install((void *(*)(const char *))find);
}
