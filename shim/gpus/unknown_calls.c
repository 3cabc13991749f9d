// The functions of AMD's table that are newer than slots.def. Nothing tells which of their arguments is an agent or a
// pool, so none is translated. ROCr rejects a virtual handle, and the shim says why.
#include "shim/gpus/handles.h"
#include "shim/unknowns.h"

#define EIGHT(X, tens) X(tens##0) X(tens##1) X(tens##2) X(tens##3) X(tens##4) X(tens##5) X(tens##6) X(tens##7)
#define EACH_WATCHED(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) // numbered in octal
enum { WATCHED = 040 };

typedef uint64_t any_function(WORDS);
static any_function *next[WATCHED];

// The statuses are those that ROCr gives for a bad handle. It may also lie in a list, where it cannot be found.
static uint64_t watch(unsigned number, const uint64_t words[MOST_WORDS]) {
    uint64_t result = next[number](SPREAD(words));
    hsa_status_t status = (hsa_status_t)result;
    bool suspect = status == HSA_STATUS_ERROR_INVALID_AGENT || status == HSA_STATUS_ERROR_INVALID_REGION ||
                   (int)status == HSA_STATUS_ERROR_INVALID_MEMORY_POOL;
    for (unsigned index = 0; index < MOST_WORDS && status == HSA_STATUS_ERROR_INVALID_ARGUMENT; index++)
        suspect |= real_agent(words[index]) != words[index] || real_pool(words[index]) != words[index];
    if (suspect)
        note_unknown("it fails on virtual GPUs, which ROCSHIM_GPUS=off removes", "function %u of ROCr's AMD table",
                     KNOWN_AMD_SLOTS + number);
    return result;
}

#define WRAPPER(number)                                                                                                \
    static uint64_t wrapper_##number(WORDS) { return watch(number, GATHERED); }
EACH_WATCHED(WRAPPER)

void unknown_calls_start(void) {
#define LISTED(number) wrapper_##number,
    static any_function *const wrappers[WATCHED] = {EACH_WATCHED(LISTED)};
    for (unsigned number = 0; number < WATCHED; number++) {
        void **place = hsa_amd_place(KNOWN_AMD_SLOTS + number);
        if (place && (next[number] = (any_function *)*place))
            *place = (void *)wrappers[number];
    }
}
