// The functions of rocshim.h.
#include "rocshim.h"

#include <string.h>

#include "shim/gpus/census.h"
#include "shim/hip/hip.h"
#include "shim/hsa/sight.h"
#include "shim/ledger.h"

const char *rocshim_version(void) { return ROCSHIM_VERSION; }

int rocshim_active(void) { return packet_hook_is_live(); }

const char *rocshim_counter_name(unsigned index) { return index < COUNTER_COUNT ? counter_names[index] : NULL; }

uint64_t rocshim_counter(const char *name) {
    for (enum counter counter = 0; name && counter < COUNTER_COUNT; counter++)
        if (!strcmp(name, counter_names[counter]))
            return counter_value(counter);
    return UINT64_MAX;
}

void rocshim_count(const char *name) {
    for (enum counter counter = COUNTER_PTX_STATEMENTS; name && counter <= COUNTER_HALVED_WARPS; counter++)
        if (!strcmp(name, counter_names[counter]))
            counter_add(counter, 1);
}

const char *rocshim_setting(const char *name) {
    const struct setting *setting = name ? setting_named(shim_settings, name) : NULL;
    return setting ? setting_text(setting) : NULL;
}

unsigned rocshim_gpus_on_visible_cards(void) {
    struct settings chosen = settings_so_far();
    if (!list_of_cards(&chosen))
        return 0;
    struct census node;
    find_gpus(&node, &chosen);
    return node.gpu_count > node.card_count ? node.gpu_count : 0;
}

uint32_t rocshim_real_lds(int device) {
    const struct gpu *gpu = hip_device_gpu(device);
    return gpu ? gpu->chip->lds : 0;
}

int rocshim_device_property(int device, const char *name, uint64_t *value) {
    const struct gpu *gpu = name && value ? hip_device_gpu(device) : NULL;
    if (!gpu)
        return -1;
    uint32_t shown = strcmp(name, "lds") ? 0 : hip_shown_lds(device);
    const struct gpu *real = gpu_of_chip(gpu->chip);
    const struct {
        const char *name;
        uint64_t value;
    } properties[] = {
        {"real_lds", gpu->chip->lds},
        {"lds", shown ? shown : hip_own_lds(device)},
        {"is_virtual", gpu->is_virtual},
        {"real_gpu", gpu->chip->index},
        {"index", gpu->index},
        {"real_bus_id", (uint64_t)real->pci_domain << 16 | (real->pci_address & 0xffff)},
    };
    for (size_t index = 0; index < sizeof properties / sizeof *properties; index++)
        if (!strcmp(name, properties[index].name)) {
            *value = properties[index].value;
            return 0;
        }
    return -1;
}
