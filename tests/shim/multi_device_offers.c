// Prints a line for each device, with a digit for each way to ask about cooperative launches on several devices.
#include <hip/hip_runtime_api.h>

#include <hip/hip_deprecated.h>
#include <stdio.h>

// NOLINTNEXTLINE(readability-redundant-declaration): not every ROCm's headers have it
hipError_t hipGetDevicePropertiesR0000(hipDeviceProp_tR0000 *, int);

#define SAY(name)                                                                                                      \
    if (hipDeviceGetAttribute(&value, hipDeviceAttributeCooperativeMultiDevice##name, device))                         \
        return 1;                                                                                                      \
    printf("%d%d%d", value, new.cooperativeMultiDevice##name, old.cooperativeMultiDevice##name)

int main(void) {
    hipDeviceProp_t new;
    hipDeviceProp_tR0000 old;
    for (int device = 0, value; !hipGetDeviceProperties(&new, device); device++) {
        if (hipGetDevicePropertiesR0000(&old, device) || !new.cooperativeLaunch)
            return 1;
        SAY(Launch);
        SAY(UnmatchedFunc);
        SAY(UnmatchedGridDim);
        SAY(UnmatchedBlockDim);
        SAY(UnmatchedSharedMem);
        puts("");
    }
}
