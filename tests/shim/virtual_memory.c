// Maps memory of device 2, which devices 2 and 3 use, then takes access from one of them.
//
// usage: virtual_memory CODE_OBJECT
#include <hip/hip_runtime_api.h>
#include <unistd.h>

#include "mirror.h"

static hipMemLocation on(int device) { return (hipMemLocation){hipMemLocationTypeDevice, device}; }

static unsigned long long access_of(int device, void *address) {
    unsigned long long flags = 0;
    hipMemLocation location = on(device);
    OK(hipMemGetAccess(&flags, &location, address));
    return flags & hipMemAccessFlagsProtReadWrite;
}

static void run_on(int device, const char *path, unsigned *out, unsigned seed) {
    static unsigned host[MIRROR_SAMPLES];
    unsigned words = MIRROR_SAMPLES;
    hipModule_t module;
    hipFunction_t function;
    OK(hipSetDevice(device));
    OK(hipModuleLoad(&module, path));
    OK(hipModuleGetFunction(&function, module, "mirror"));
    OK(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, words * 4, NULL, (void *[]){&out, &words, &seed}, NULL));
    OK(hipMemcpy(host, out, sizeof host, hipMemcpyDeviceToHost));
    check_mirrored(host, 1, seed);
}

int main(int count, char **arguments) {
    enum { SIZE = 2 << 20 };
    hipMemAllocationProp properties = {.type = hipMemAllocationTypePinned, .location = on(2)};
    hipMemGenericAllocationHandle_t handle;
    void *address;
    CHECK(count == 2);
    OK(hipSetDevice(2));
    OK(hipMemCreate(&handle, SIZE, &properties, 0));
    OK(hipMemAddressReserve(&address, SIZE, 0, NULL, 0));
    OK(hipMemMap(address, SIZE, 0, handle, 0));
    hipMemAccessDesc access[] = {{on(2), hipMemAccessFlagsProtReadWrite}, {on(3), hipMemAccessFlagsProtReadWrite}};
    OK(hipMemSetAccess(address, SIZE, access, 2));
    CHECK(access_of(3, address) == hipMemAccessFlagsProtReadWrite && !access_of(1, address));
    run_on(3, arguments[1], address, 1);

    OK(hipMemSetAccess(address, SIZE, &(hipMemAccessDesc){on(3), hipMemAccessFlagsProtNone}, 1));
    CHECK(access_of(2, address) == hipMemAccessFlagsProtReadWrite && !access_of(3, address));
    run_on(2, arguments[1], address, 2);
    OK(hipMemUnmap(address, SIZE));
    OK(hipMemRelease(handle));
    OK(hipMemAddressFree(address, SIZE));
    // HIP 6 deletes its devices at exit without waiting for ROCr's event thread, which may yet release the last
    // command, and with it the context. That crashes without the shim too.
    _exit(0);
}
