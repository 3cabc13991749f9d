// A whole HIP C++ program: an oversized <<<>>>, a captured graph that is replayed, and two refused launches.
#include <hip/hip_runtime.h>

#include "kernels.hip"
#include "mirror.h"

enum { LDS = 96 << 10, BLOCKS = 3 };

extern "C" __global__ void undecodable(unsigned *out) {
    asm volatile(".long 0xffffffff");
    mirror_through(dynamic_lds, out, SAMPLES, 0);
}

// The copy goes to pinned memory. With AMD_DIRECT_DISPATCH=0, HIP 7's hipMemcpy can return before pageable memory
// has been written, with the shim or without it.
static void verify(unsigned *out, unsigned seed) {
    const size_t bytes = BLOCKS * SAMPLES * sizeof *out;
    static unsigned *host;
    if (!host)
        OK(hipHostMalloc(&host, bytes));
    OK(hipMemcpy(host, out, bytes, hipMemcpyDeviceToHost));
    check_mirrored(host, BLOCKS, seed);
    OK(hipMemset(out, 0, bytes));
    OK(hipDeviceSynchronize());
}

int main() {
    unsigned *out;
    OK(hipMalloc(&out, BLOCKS * SAMPLES * sizeof *out));
    mirror<<<BLOCKS, 128, LDS>>>(out, LDS / 4, 1);
    OK(hipGetLastError());
    verify(out, 1);

    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t ready;
    OK(hipStreamCreate(&stream));
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    mirror<<<BLOCKS, 128, 4097, stream>>>(out, 1024, 2);
    mirror<<<BLOCKS, 128, LDS + 4, stream>>>(out, LDS / 4 + 1, 3);
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
    for (int replay = 0; replay < 3; replay++) {
        OK(hipGraphLaunch(ready, stream));
        OK(hipStreamSynchronize(stream));
        verify(out, 3);
    }

    undecodable<<<1, 128, LDS>>>(out);
    puts(hipGetErrorName(hipGetLastError()));
    mirror_both<<<(1 << 24) + 1, 256, 4096>>>(out, 1024, 4);
    puts(hipGetErrorName(hipGetLastError()));
    puts(hipGetErrorName(hipGetLastError()));
}
