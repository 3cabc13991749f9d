// rocm-smi, whose functions take a GPU's index.
#include "shim/smi/smi.h"

#define INDEX_OF_CPU UINT32_MAX // as the far end of a link

static bool list_cards(const struct smi_library *library, struct smi_view *own) {
    if (smi_ask(library, "rsmi_num_monitor_devices", (uintptr_t)&own->count, 0, 0) || own->count > MOST_CHIPS)
        return false;
    for (unsigned index = 0; index < own->count; index++) {
        own->gpus[index].name = index;
        smi_ask(library, "rsmi_dev_pci_id_get", index, (uintptr_t)&own->gpus[index].bus_id, 0);
    }
    return true;
}

static void name_gpus(struct smi_view *view, const struct smi_view *own) {
    (void)own;
    for (unsigned index = 0; index < view->count; index++)
        view->gpus[index].name = index;
}

// An index past the view's must not reach a card that is hidden.
static uint64_t other_name(uint64_t word) { return (uint32_t)word == INDEX_OF_CPU ? word : INDEX_OF_CPU - 1; }

static uint64_t count_gpus(struct smi_call *call) {
    uint32_t status = smi_forward(call);
    uint32_t *count = (uint32_t *)call->words[0];
    if (status == SMI_SUCCESS && *count)
        *count = call->view->count;
    return status;
}

static uint64_t get_serial(struct smi_call *call) {
    if (!call->gpu || !call->gpu->is_virtual || !call->words[1])
        return smi_forward(call);
    *(uint64_t *)call->words[1] = call->gpu->serial;
    return SMI_SUCCESS;
}

static uint64_t get_identifiers(struct smi_call *call) {
    struct {
        uint32_t drm_card, drm_render;
        uint64_t bus_id, kfd_id;
        uint32_t partition, index;
    } *identifiers = (void *)call->words[1];
    uint32_t status = smi_forward(call);
    if (status == SMI_SUCCESS && call->gpu) {
        identifiers->index = call->gpu->name;
        identifiers->bus_id = call->gpu->is_virtual ? call->gpu->bus_id : identifiers->bus_id;
    }
    return status;
}

// A card is accessible to itself, so GPUs that share one are peers as it stands.
static const struct smi_row rows[] = {
    {"rsmi_num_monitor_devices", NO_GPU, count_gpus},
    {"rsmi_compute_process_gpus_get", NO_GPU, smi_get_process_gpus},
    {"rsmi_compute_process_info_by_device_get", SECOND, smi_forward},
    {"rsmi_dev_@(counter_destroy|supported_variant_iterator_open|supported_func_iterator_close)", NO_GPU, smi_forward},
    {"rsmi_dev_pci_id_get", FIRST, smi_get_bus_id},
    {"rsmi_dev_unique_id_get", FIRST, get_serial},
    {"rsmi_dev_device_identifiers_get", FIRST, get_identifiers},
    {"rsmi_dev_memory_total_get", FIRST, smi_get_memory_total},
    {"rsmi_dev_memory_usage_get", FIRST, smi_get_memory_used},
    {"rsmi_topo_get_link_type", PAIR, smi_get_link_type},
    {"rsmi_topo_get_link_weight", PAIR, smi_get_link_weight},
    {"rsmi_minmax_bandwidth_get", PAIR, smi_get_link_bandwidth},
    {"rsmi_@(is_P2P_accessible|topo_get_p2p_status)", PAIR, smi_forward},
    {"rsmi_event_notification_@(init|mask_set|stop)", FIRST, smi_subscribe},
    {"rsmi_dev_@(*_get|xgmi_error_status|counter_group_supported|supported_func_iterator_open)", FIRST, smi_forward},
    {"rsmi_@(topo_*|utilization_count_get|counter_available_counters_get)", FIRST, smi_forward},
    {"rsmi_@(dev_*|perf_determinism_mode_set)", FIRST, smi_change},
    {"rsmi_*", NO_GPU, smi_forward},
};

const struct smi_api rsmi_api = {"rsmi_init", rows, list_cards, name_gpus, other_name, UINT32_MAX};
