// The doctor runs each stage in a process of its own, with that stage's settings. A stage prints one line for each
// finding: `status`, the GPU, a name and a detail, parted by tabs.
#pragma once

#include <hip/hip_runtime_api.h>

#include "cli/cli.h"

#define STAGE_NATIVE "native"
#define STAGE_SPILLED "spilled"
#define STAGE_SHIM "shim"

#define STATUS_OK "ok"
#define STATUS_FAILED "FAILED"
#define STATUS_NOTE "note"
#define STATUS_TIME "time" // the detail is in seconds

#define HIP_FUNCTIONS(F)                                                                                               \
    F(hipRuntimeGetVersion)                                                                                            \
    F(hipGetDeviceCount)                                                                                               \
    F(hipSetDevice)                                                                                                    \
    F(hipGetDevicePropertiesR0600)                                                                                     \
    F(hipGetErrorName)                                                                                                 \
    F(hipModuleLoadData)                                                                                               \
    F(hipModuleGetFunction)                                                                                            \
    F(hipModuleLaunchKernel)                                                                                           \
    F(hipDeviceSynchronize)                                                                                            \
    F(hipMalloc)                                                                                                       \
    F(hipFree)                                                                                                         \
    F(hipHostMalloc)                                                                                                   \
    F(hipMemcpy)

extern struct hip {
#define MEMBER(name) __typeof__(name) *name;
    HIP_FUNCTIONS(MEMBER)
#undef MEMBER
} hip;

// Fills `hip`, from `path` or else from the usual places. Returns the library's path, or NULL with the cause in *why.
const char *hip_open(const char *path, const char **why);

// Lets the HIP that hip_open() will take in a child find the libraries beside it, even if it has no RPATH. False after
// a complaint.
bool hip_prepare_path(void);

// The release of the ROCm that holds this library, such as 10.1.0, which is not HIP's version. Not every ROCm tells it.
enum { RELEASE_BYTES = 64 };
bool rocm_release(const char *library, char release[RELEASE_BYTES]);

// The built-in kernels for a chip, as a code object for free(); NULL if memory runs out.
void *doctor_kernels(const struct isa_target *chip);
