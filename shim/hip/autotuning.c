// Makes XLA's autotuner prefer a configuration that fits in real LDS whenever one does.
//
// Without the shim, XLA drops an oversized candidate when it compiles it. With a larger LDS it times that one too,
// between two events on one thread. Such a time is reported to XLA, and to no one else, with a handicap of ten
// seconds. Spilled candidates keep their order among themselves.
#include "shim/hip/hip.h"
#include "shim/ledger.h"

enum { HANDICAP_MILLISECONDS = 10 * 1000 }; // small enough that a float still resolves a microsecond

// This thread's last two records, each with the spilled launches that had been made by then.
static THREAD_LOCAL struct record {
    hipEvent_t event;
    uint64_t spilled_launches;
} earlier, later;

HIP_HOOK(hipEventRecord, (hipEvent_t event, hipStream_t stream), (event, stream)) {
    earlier = later;
    later = (struct record){event, thread_spilled_launches};
    return NEXT(hipEventRecord)(event, stream);
}

HIP_HOOK(hipEventElapsedTime, (float *milliseconds, hipEvent_t start, hipEvent_t stop), (milliseconds, start, stop)) {
    hipError_t result = NEXT(hipEventElapsedTime)(milliseconds, start, stop);
    bool spans_spill =
        start == earlier.event && stop == later.event && earlier.spilled_launches != later.spilled_launches;
    if (result == hipSuccess && spans_spill && caller_is_xla())
        *milliseconds += HANDICAP_MILLISECONDS;
    return result;
}
