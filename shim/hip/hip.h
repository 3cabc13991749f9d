// What the HIP hooks share, and what other hooks need to know about HIP's devices.
#pragma once

#include "shim/gpus/gpus.h"
#include "shim/hip/failures.h"
#include "shim/hip_library.h"
#include "shim/hsa/refusals.h"
#include "shim/hsa/sight.h"
#include "shim/markers.h"
#include "shim/settings.h"

#define HIP_HOOK(name, parameters, arguments) HOOK(hip, hipError_t, name, parameters, arguments)
#define HIP_HOOK_SYMBOL(name, symbol, parameters, arguments)                                                           \
    HOOK_SYMBOL(hip, hipError_t, name, symbol, parameters, arguments)

// Whether the call that this thread's hook is serving comes from XLA.
static inline bool caller_is_xla(void) {
    static const char *const libraries[] = {"xla_rocm_plugin", "pjrt_c_api_gpu_plugin", NULL};
    return address_is_in(HOOK_CALLER(hip), libraries);
}

// ---- devices.c

// The GPU behind a HIP device: `->chip` is the real one, and `gpu_of_chip` gives its true bus id. NULL for a bad
// device, or if the shim is not active. The first call starts HIP.
const struct gpu *hip_device_gpu(int device);
const struct gpu *hip_current_gpu(void);

// Whether a device may say that it supports cooperative launches on several devices.
bool hip_joins_multi_device_launches(int device);

// Comes before each cooperative launch on the current device.
void hip_note_cooperative_launch(void);

// The most dynamic LDS that HIP itself accepts on a device, which comes from a table built into it.
uint32_t hip_own_lds(int device);

size_t hip_mark_lds(size_t size);

// The dynamic LDS size to pass on to HIP: `size` itself, or its marker.
static inline size_t lds_for_hip(size_t size) {
    return UNLIKELY(size > MARKER_END || size & 1) ? hip_mark_lds(size) : size;
}

// ---- shown_lds.c

// The most LDS that a launch on a device may have; 0 where HIP's own limit stands.
uint32_t hip_usable_lds(int device);

// What to report for a device to the caller of this thread's hook; 0 to leave HIP's answer alone.
uint32_t hip_shown_lds(int device);
uint32_t hip_shown_lds_attribute(hipDeviceAttribute_t which, int device);

// ---- functions.c

// A kernel's LDS on the current device.
struct function_lds {
    uint32_t fixed;        // its static size
    uint32_t fixed_in_hip; // the static size that HIP believes
    uint32_t real, own;
    uint32_t usable, shown; // the limits of a launch, and of the answers to this caller
};

// The limit holds for the static and the dynamic part, each by itself.
static inline bool may_launch_with(const struct function_lds *lds, size_t dynamic) {
    return lds->fixed <= lds->usable && dynamic <= lds->usable;
}

// A kernel as a call names it. HIP checks a host stub, but follows a hipFunction_t unchecked, so the two never mix.
struct function {
    const void *handle;
    bool is_stub;
};
#define FUNCTION(handle) ((struct function){handle, _Generic(handle, hipFunction_t: false, default: true)})

// NULL for a hipFunction_t that was passed as a stub.
const char *hip_function_name(struct function function);

// False if HIP rejects the function, or its own limit stands.
bool hip_function_lds(struct function function, struct function_lds *lds);

// The same for the calls that name a device. A failure becomes the last error, as theirs then does.
bool hip_kernel_lds(hipFunction_t kernel, int device, struct function_lds *lds);

// Makes HIP load the kernel on the stream's device, as its first launch would.
void hip_load_function(struct function function, hipStream_t stream);

// False if it is sure that none of the kernel's static LDS was hidden from HIP.
bool hip_may_hide_static_lds(struct function function);

// ---- probe.c

// Whether HIP's launches pass the packet hook. It may launch a kernel to find out, by preference on that device.
bool hip_prove_hook(int device);

// The same for a call that would fail otherwise. This one tries in a library's constructor too.
bool hip_need_hook(void);

// False for a kernel that must not be launched, or enter a graph, while that is not proven. A graph has no `handle`.
bool hip_may_launch_unproven(struct function function, hipStream_t stream);

static inline bool hip_may_launch(struct function function, hipStream_t stream) {
    return __builtin_expect(packet_hook_is_proven(), true) || hip_may_launch_unproven(function, stream);
}

// ---- occupancy.c

// How many workgroups the current device holds at once, going by their LDS alone; 0 if HIP cannot say.
unsigned hip_resident_workgroups(struct function function, size_t dynamic);

// ---- static_lds.c

// The static LDS that was hidden from HIP for a kernel, or 0.
uint32_t hidden_static_lds(const void *function, const char *name);
bool any_static_lds_is_hidden(void);

// What is hidden on this thread between the first two belongs to `module`, which is NULL if it failed to load.
void static_lds_begin_module(void);
void static_lds_end_module(hipModule_t module);
void static_lds_forget_module(hipModule_t module);

// ---- hostcalls.c

// Returns the image to give to comgr in this one's place, if any.
char *hide_hostcalls(const char *image, size_t size);

// ---- modules.c and fat_binaries.c

DECLARE_HOOKED_LIBRARY(comgr);

// Whether the call that this thread's hook of comgr is serving comes from HIP.
static inline bool comgr_caller_is_hip(void) {
    return address_is_in(HOOK_CALLER(comgr), (const char *const[]){"libamdhip64", NULL});
}

extern THREAD_LOCAL bool loading_module;

// A plain bundle in which each GPU finds its code, or its sibling's. None if no GPU needs a sibling's.
struct emu_code bundle_for_all_gpus(const void *bytes, size_t size);

// Sees each image that comgr is given. Returns the one to give in its place, if any.
struct emu_code fat_binary_for_comgr(uint64_t data, const void *bytes, size_t size);

// False if it is sure that a launch on this stream runs no sibling's code out of a fat binary.
bool hip_may_run_linked_sibling(hipStream_t stream);

// ---- shown_name.c and blas_files.c

// Renames a device to its sibling, if the caller of this thread's hook goes by that name to choose the sibling's code.
void hip_show_name(int device, char *name);

// Sees each sibling's `code` that HIP takes from a linked fat binary, before any of its kernels is launched.
void hip_check_host_of(const void *fat_binary, const void *code, size_t size, const struct chip *chip);

bool caller_has_only_siblings_blas_files(const struct chip *chip);

// ---- errors.c

// Makes `error` this thread's last error, and returns it.
hipError_t hip_fail(hipError_t error);

// Around calls of the shim's own whose failure is none of the program's.
hipError_t hip_last_error(void);
void hip_restore_last_error(hipError_t earlier);

// Comes after each wait for the GPU. It may leave a late error.
void settle_finished_launches(void);

// The result of a call that waits for the GPU, or else a refusal or failure that this thread has yet to hear of.
hipError_t hip_waited(hipError_t result, struct waited waited);

static inline hipError_t hip_unless_refused(hipError_t result) {
    return UNLIKELY(hip_errors.refusal) ? hip_fail(hip_errors.refusal) : result;
}
