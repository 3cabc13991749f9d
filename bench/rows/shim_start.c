// Starts HIP, or goes on to load a code object and launch its first kernel. Prints the CPU seconds of the main thread,
// from before the loader ran, and the peak resident KB.
//
// usage: shim_start [CODE_OBJECT]
#include <hip/hip_runtime_api.h>
#include <sys/resource.h>
#include <time.h>

#include "tests/shim/mirror.h"

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    double start = 0;
    hipStream_t stream;
    OK(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
    OK(hipStreamCreate(&stream));
    if (count > 1) {
        hipModule_t module;
        hipFunction_t function;
        start = seconds();
        OK(hipModuleLoad(&module, arguments[1]));
        OK(hipModuleGetFunction(&function, module, "kernel0"));
        OK(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, stream, NULL, NULL));
        OK(hipStreamSynchronize(stream));
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%.6f %ld\n", seconds() - start, usage.ru_maxrss);
}
