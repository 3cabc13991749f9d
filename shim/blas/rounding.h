// TF32 for a library that lacks it: rounded copies of A and B, which the library then multiplies in fp32. A product of
// two TF32 numbers is exact there, as it is in a TF32 unit.
#pragma once

#include "shim/hip/workspace.h"

// A batch of column-major matrices of floats.
struct matrices {
    const void *data;
    int64_t rows, columns, batches;
    int64_t leading, stride;
    bool indirect;  // `data` is an array of pointers on the device
    int64_t offset; // if so: from each pointer to its matrix
};

// Whether the sizes describe at least one element. Anything else is the library's to reject or skip.
bool matrices_are_sound(const struct matrices *matrices);

struct rounding {
    const char *caller;
    hipStream_t stream;
    struct matrices inputs[2];
    const float *device_alpha; // NULL, or a factor that leaves the inputs unread if it is zero
    bool keeps_layout;         // else the copies have no gaps
    struct workspace workspace;
    const float *first_copies[2]; // the others follow by the stride, also in an indirect batch
};

// Puts the copying into the stream, and makes `inputs` describe the copies. Where it cannot, it says so once and leaves
// them.
void rounding_begin(struct rounding *rounding);

// Says, once in a process, that inputs go to the library as they are, because a copy might not be what it reads.
void rounding_forgo(const char *caller, const char *obstacle);

// To be called once the product is in the stream.
void rounding_end(struct rounding *rounding);

// Whether a request that the library refuses gets rounded inputs.
static inline bool tf32_rounds(void) {
    return settings()->tf32 == TF32_SETTING_ON || settings()->tf32 == TF32_SETTING_ALWAYS;
}

// While set, this thread's call to rocBLAS stands for a TF32 request that hipBLAS has refused. A product clears it.
extern THREAD_LOCAL bool tf32_is_requested;
