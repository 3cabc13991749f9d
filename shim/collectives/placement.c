// Which GPU a rank is on, for the shim and for RCCL.
#include <stdio.h>
#include <string.h>

#include "shim/collectives/group.h"
#include "shim/collectives/rccl.h"

bool collectives_are_on(void) {
    return settings()->collectives != COLLECTIVES_OFF && settings()->gpus && hip_current_gpu() &&
           gpu_count > chip_count;
}

// The partitions of one card share a bus id, and some cards have no UUID, so both count.
uint64_t card_of(const struct chip *chip) {
    const struct gpu *real = gpu_of_chip(chip);
    struct board_key address = {{real->pci_domain, real->pci_address}};
    return board_key_of(address, real->uuid, strlen(real->uuid)).words[1];
}

ncclResult_t placement_of(int device, struct placement *place) {
    if (device < 0 && HIP(hipGetDevice)(&device) != hipSuccess)
        return refuse_call(ncclUnhandledCudaError, "HIP has no current device");
    const struct gpu *gpu = hip_device_gpu(device);
    if (!gpu)
        return refuse_call(ncclInvalidArgument, "HIP has no device %d", device);
    *place = (struct placement){
        .device = device,
        .agent = gpu->chip->agent,
        .fnuz = elements_are_fnuz(gpu->chip->name, rccl_version()),
        .facts = {.host = rccl_host(),
                  .card = card_of(gpu->chip),
                  .virtual_gpu = gpu->index,
                  .reach = REACH_MEETING,
                  .needs_shim = !rccl_is_loaded()},
    };
    return ncclSuccess;
}

int switch_device(int device) {
    int previous = device;
    HIP(hipGetDevice)(&previous);
    if (previous != device)
        HIP(hipSetDevice)(device);
    return previous;
}

// RCCL looks a bus id up in sysfs, which knows only the real ones.
HIP_HOOK(hipDeviceGetPCIBusId, (char *text, int size, int device), (text, size, device)) {
    static const char *const rccl[] = {"librccl", NULL};
    hipError_t result = NEXT(hipDeviceGetPCIBusId)(text, size, device);
    if (result != hipSuccess || !address_is_in(HOOK_CALLER(hip), rccl) || !collectives_are_on())
        return result;
    const struct gpu *gpu = hip_device_gpu(device);
    if (gpu && gpu->is_virtual) {
        gpu = gpu_of_chip(gpu->chip);
        snprintf(text, size, "%04x:%02x:%02x.%x", gpu->pci_domain, gpu->pci_address >> 8 & 0xff,
                 gpu->pci_address >> 3 & 0x1f, gpu->pci_address & 7);
    }
    return result;
}
