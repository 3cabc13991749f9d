#include "shim/choosers.h"

#include <execinfo.h>
#include <stddef.h>

#include "shim/hook.h"

enum { NEAREST_FRAMES = 24 };

// LD_PRELOAD.md lists them.
static const char *const choosers[] = {
    "librocblas",     "libhipblaslt", "libhipsparselt", "librocsolver", "librocsparse", "librocfft", "libMIOpen",
    "librccl",        "liborigami",   "libmagma",       "libtorch_hip", "libggml",      "_moe_C", // vLLM's
    "libopencv_core", "cv2",          "_vkfft_opencl",  NULL,
};

bool is_in_chooser(const void *address) { return address_is_in(address, choosers); }

bool chooser_is_calling(void) {
    void *frames[NEAREST_FRAMES];
    int count = backtrace(frames, NEAREST_FRAMES);
    for (int index = 0; index < count; index++)
        if (is_in_chooser(frames[index]))
            return true;
    return false;
}
