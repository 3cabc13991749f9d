// Another tool's preload: it counts launches, and reports on stdout at exit.
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

static unsigned launches;

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds, hipStream_t stream,
                                 void **parameters, void **extra) {
    // Tools find the next function in both of these ways.
    void *library = launches++ % 2 ? dlopen(getenv("HIP_LIBRARY"), RTLD_NOW | RTLD_NOLOAD) : RTLD_NEXT;
    __typeof__(hipModuleLaunchKernel) *next = dlsym(library, "hipModuleLaunchKernel");
    return next(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, lds, stream, parameters, extra);
}

__attribute__((destructor)) static void report(void) { printf("preload saw %u launches\n", launches); }
