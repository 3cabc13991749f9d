// The queries that amdsmi and rocm-smi send, themselves or through the real libdrm. The types repeat the first fields
// of Linux's.
#include "sim/driver/drm_info.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "sim/driver/storage.h"
#include "sim/log.h"
#include "sim/settings.h"

enum query {
    ACCEL_WORKING = 0x00,
    ENGINE_COUNT = 0x03,
    VRAM_USAGE = 0x10,
    READ_REGISTER = 0x15,
    DEVICE = 0x16,
    VBIOS = 0x1b
};

struct request {
    void *answer;
    uint32_t room, query;
};

struct device_info {
    uint32_t id, chip_revision, external_revision, pci_revision, family;
    uint32_t shader_engines, arrays_per_engine, counter_khz;
    uint64_t max_engine_khz, max_memory_khz;
    uint32_t active_compute_units, unused_masks[21];
    uint64_t ids_flags;
};
_Static_assert(offsetof(struct device_info, ids_flags) == 136, "struct drm_amdgpu_info_device");

union answer {
    uint8_t room[512];
    uint64_t number;
    struct device_info device;
    char vbios_name[64];
};

int drm_get_info(const struct device *device, void *arguments) {
    const struct request *request = arguments;
    union answer answer = {.room = {0}};
    switch (request->query) {
    case ACCEL_WORKING: answer.number = true; break;
    case VRAM_USAGE: answer.number = sim_settings()->memory_bytes - storage_available(device); break;
    case ENGINE_COUNT:
    case READ_REGISTER: break; // libdrm asks both for graphics, which is not simulated
    case DEVICE:
        answer.device = (struct device_info){
            .id = device->chip->product.pci_id,
            .family = device->chip->product.family,
            .shader_engines = device->shader_engines,
            .counter_khz = GPU_CLOCK_KHZ,
            .active_compute_units = device->gpu.compute_units,
            .ids_flags = device->gpu.integrated ? IDS_FLAG_FUSION : 0,
        };
        break;
    case VBIOS: snprintf(answer.vbios_name, sizeof answer.vbios_name, "%s", device->product); break;
    default: sim_log("DRM query %#x is not simulated", request->query); return -EINVAL;
    }
    if (!request->answer)
        return -EFAULT;
    memcpy(request->answer, &answer, request->room < sizeof answer ? request->room : sizeof answer);
    return 0;
}
