// rocshim_live: whether an emulation has taken hold in this process. It starts nothing, and fixes no setting.
#include <stdlib.h>
#include <string.h>

#include "rocshim.h"
#include "shim/hip/hip.h"

// Each returns NULL, or why the emulation cannot serve HIP's current device.
static const char *kernels_obstacle(int device) {
    return hip_prove_hook(device) ? NULL : sight_lost_because() ?: "no launch has been seen to pass the shim";
}

static const char *lds_obstacle(int device) {
    return kernels_obstacle(device)
               ?: hip_shown_lds(device) > hip_own_lds(device) ? NULL
                                                              : "programs are shown no more LDS than the GPU has";
}

static const char *gpus_obstacle(int device) {
    (void)device;
    if (gpu_count >= settings()->gpus && hip_device_gpu(1))
        return NULL;
    return getenv("ROCR_VISIBLE_DEVICES") && !settings()->gpus_from_visible
               ? "this process sees no further GPUs; ROCSHIM_GPUS_FROM=visible makes them on its own cards"
               : "this process sees no further GPUs";
}

static const struct emulation {
    const char *setting;
    const char *(*obstacle)(int device);
} emulations[] = {
    {"ROCSHIM_LDS", lds_obstacle},
    {"ROCSHIM_GPUS", gpus_obstacle},
    {"ROCSHIM_ATOMICS", kernels_obstacle},
    {"ROCSHIM_TF32", kernels_obstacle},
    {"ROCSHIM_MOSAIC", kernels_obstacle},
    {"ROCSHIM_PTX", NULL},
    {"", NULL},
};

static const struct emulation *emulation_named(const char *name) {
    for (size_t index = 0; name && index < sizeof emulations / sizeof *emulations; index++)
        if (!strcmp(name, emulations[index].setting))
            return &emulations[index];
    return NULL;
}

// Until ROCr has started the shim, the program may still change a setting.
static bool is_off(const struct setting *row) {
    if (hsa_is_up())
        return !strcmp(setting_text(row), "off");
    struct settings now = {0};
    char storage[SETTING_TEXT_BYTES];
    settings_set_defaults(shim_settings, &now);
    setting_read(row, getenv(row->name), &now);
    return !strcmp(setting_spell(row, &now, storage), "off");
}

static bool rocr_is_running(void) {
    uint16_t major;
    return REAL(rocr, hsa_system_get_info)(HSA_SYSTEM_INFO_VERSION_MAJOR, &major) == HSA_STATUS_SUCCESS;
}

static const char *obstacle(const struct emulation *emulation) {
    if (!emulation)
        return "there is no such emulation";
    if (*emulation->setting && is_off(setting_named(shim_settings, emulation->setting)))
        return "its setting is off";
    if (!hsa_is_up())
        return rocr_is_running() ? "this ROCm has not started the shim" : NULL;
    if (packet_hook_is_live() && sight_is_inherited())
        return "ROCm was started before this process was forked";
    const struct gpu *gpu = hip_current_gpu();
    int device = 0;
    if (!gpu || HIP(hipGetDevice)(&device) != hipSuccess)
        return "HIP has no GPU";
    if (!gpu->chip->supported && emulation->obstacle != gpus_obstacle)
        return "the GPU is not supported";
    return emulation->obstacle ? emulation->obstacle(device) : NULL;
}

int rocshim_live(const char *setting, const char **why_not) {
    const char *found = obstacle(emulation_named(setting));
    int answer = found ? 0 : hsa_is_up() ? 1 : -1;
    if (why_not)
        *why_not = answer < 0 ? "ROCm has not been started" : found;
    return answer;
}
