// amdsmi, whose functions take a handle. Its GPUs are found through sockets, and each virtual one has its own.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "shim/smi/smi.h"

enum { TYPE_OTHER = 0, TYPE_GPU = 1, SERIAL_DIGITS = 16 };

// Only their addresses count. The library looks a handle up before it uses it, so one that slips through is an error.
static char virtual_handles[MOST_GPUS], virtual_sockets[MOST_GPUS];

// ---- The lists

static bool list_socket(const struct smi_library *library, uint64_t socket, struct smi_view *own) {
    uint64_t handles[MOST_CHIPS];
    uint32_t count = MOST_CHIPS;
    if (smi_ask(library, "amdsmi_get_processor_handles", socket, (uintptr_t)&count, (uintptr_t)handles))
        return false;
    for (uint32_t index = 0, type = 0; index < count; index++) {
        if (smi_ask(library, "amdsmi_get_processor_type", handles[index], (uintptr_t)&type, 0) || type != TYPE_GPU)
            continue;
        if (own->count == MOST_CHIPS)
            return false;
        struct smi_gpu *card = &own->gpus[own->count++];
        card->name = handles[index], card->socket = socket;
        smi_ask(library, "amdsmi_get_gpu_bdf_id", card->name, (uintptr_t)&card->bus_id, 0);
    }
    return true;
}

static bool list_cards(const struct smi_library *library, struct smi_view *own) {
    own->socket_count = 2 * MOST_CHIPS;
    if (smi_ask(library, "amdsmi_get_socket_handles", (uintptr_t)&own->socket_count, (uintptr_t)own->sockets, 0))
        return false;
    for (unsigned index = 0; index < own->socket_count; index++)
        if (!list_socket(library, own->sockets[index], own))
            return false;
    return true;
}

static const struct smi_gpu *first_in_socket(const struct smi_view *view, uint64_t socket) {
    for (const struct smi_gpu *gpu = view->gpus; gpu < view->gpus + view->count; gpu++)
        if (gpu->socket == socket)
            return gpu;
    return NULL;
}

// The sockets of processors and network cards keep their places. Those of GPUs take the others, in the view's order.
static void name_gpus(struct smi_view *view, const struct smi_view *own) {
    unsigned place = 0;
    for (struct smi_gpu *gpu = view->gpus; gpu < view->gpus + view->count; gpu++) {
        if (gpu->is_virtual) {
            gpu->name = (uintptr_t)&virtual_handles[gpu->hip_index];
            gpu->socket = (uintptr_t)&virtual_sockets[gpu->hip_index];
        }
        if (first_in_socket(view, gpu->socket) != gpu)
            continue;
        for (bool is_free = false; place < own->socket_count && (!is_free || gpu->is_virtual); place++)
            if (!(is_free = first_in_socket(own, own->sockets[place])))
                view->sockets[view->socket_count++] = own->sockets[place];
        view->sockets[view->socket_count++] = gpu->socket;
    }
}

static uint64_t other_name(uint64_t word) { return word; }

// As the library does: the count alone without an array, and otherwise as many as there is room for.
static uint64_t give_handles(const uint64_t *handles, uint32_t count, uint64_t room_word, uint64_t array_word) {
    uint32_t *room = (uint32_t *)room_word;
    if (!room)
        return SMI_INVALID;
    *room = array_word && *room < count ? *room : count;
    if (array_word)
        memcpy((void *)array_word, handles, *room * sizeof *handles);
    return SMI_SUCCESS;
}

static uint64_t get_sockets(struct smi_call *call) {
    uint32_t own_count = 0, status = smi_ask(call->library, call->name, (uintptr_t)&own_count, 0, 0);
    return status ? status
                  : give_handles(call->view->sockets, call->view->socket_count, call->words[0], call->words[1]);
}

static uint64_t get_processors_of_type(struct smi_call *call, uint32_t type, uint64_t room, uint64_t array) {
    const struct smi_view *view = call->view;
    const struct smi_gpu *first = first_in_socket(view, call->words[0]);
    if (!first || !(first->is_virtual || (view->hides_cards && type == TYPE_GPU)))
        return smi_forward(call);
    uint64_t handles[MOST_CHIPS];
    uint32_t count = 0;
    for (const struct smi_gpu *gpu = first; type == TYPE_GPU && gpu < view->gpus + view->count; gpu++)
        if (gpu->socket == first->socket)
            handles[count++] = gpu->name;
    return give_handles(handles, count, room, array);
}

static uint64_t get_processors(struct smi_call *call) {
    return get_processors_of_type(call, TYPE_GPU, call->words[1], call->words[2]);
}

static uint64_t get_processors_by_type(struct smi_call *call) {
    return get_processors_of_type(call, call->words[1], call->words[3], call->words[2]);
}

static uint64_t get_other_processors(struct smi_call *call) {
    return get_processors_of_type(call, TYPE_OTHER, call->words[1], call->words[2]);
}

static uint64_t get_socket_name(struct smi_call *call) {
    const struct smi_gpu *gpu = first_in_socket(call->view, call->words[0]);
    if (!gpu || !gpu->is_virtual)
        return smi_forward(call);
    if (!call->words[2])
        return SMI_INVALID;
    snprintf((char *)call->words[2], call->words[1], "%04" PRIX64 ":%02" PRIX64 ":00", gpu->bus_id >> 32,
             gpu->bus_id >> 8 & 0xff);
    return SMI_SUCCESS;
}

// The first argument is an array of `count` handles.
static uint64_t forward_with_array(struct smi_call *call, uint32_t count) {
    const uint64_t *given = (const uint64_t *)call->words[0];
    uint64_t cards[MOST_CHIPS + MOST_GPUS];
    if (!given || count > sizeof cards / sizeof *cards)
        return smi_forward(call);
    for (uint32_t index = 0; index < count; index++) {
        const struct smi_gpu *gpu = smi_gpu_named(call->view, given[index]);
        cards[index] = gpu ? gpu->card : given[index];
    }
    call->words[0] = (uintptr_t)cards;
    return smi_forward(call);
}

static uint64_t count_kinds(struct smi_call *call) {
    return forward_with_array(call, call->words[1] ? *(const uint32_t *)call->words[1] : 0);
}

static uint64_t list_processes(struct smi_call *call) { return forward_with_array(call, call->words[1]); }

// ---- Identities

static uint64_t bdf_of(const struct smi_gpu *gpu) { return gpu->bus_id >> 32 << 16 | (gpu->bus_id & 0xffff); }

static uint64_t get_bdf(struct smi_call *call) {
    uint32_t status;
    if (smi_forward_for_virtual(call, &status))
        *(uint64_t *)call->words[1] = bdf_of(call->gpu);
    return status;
}

static uint64_t find_by_bdf(struct smi_call *call) {
    for (const struct smi_gpu *gpu = call->view->gpus; gpu < call->view->gpus + call->view->count; gpu++)
        if (gpu->is_virtual && bdf_of(gpu) == call->words[0] && call->words[1]) {
            *(uint64_t *)call->words[1] = gpu->name;
            return SMI_SUCCESS;
        }
    return smi_forward(call);
}

// The serial's digits are the s of ss00744c-0000-1000-80ss-ssssssssssss.
static uint64_t get_uuid(struct smi_call *call) {
    static const char places[] = "ss......-....-....-..ss-ssssssssssss";
    char *uuid = (char *)call->words[2], digits[SERIAL_DIGITS + 1];
    uint32_t status;
    if (!smi_forward_for_virtual(call, &status) || strlen(uuid) != strlen(places))
        return status;
    snprintf(digits, sizeof digits, "%016" PRIx64, call->gpu->serial);
    for (size_t at = 0, digit = 0; places[at]; at++)
        if (places[at] == 's')
            uuid[at] = digits[digit++];
    return status;
}

static uint64_t get_unique_to_card(struct smi_call *call) {
    return call->gpu && call->gpu->is_virtual ? SMI_NOT_SUPPORTED : smi_forward(call);
}

// Where the serial lies has changed between releases, and the caller's struct has no known size. So its place is looked
// for in a second answer, as the one text of 16 hexadecimal digits.
static uint64_t get_asic_info(struct smi_call *call) {
    _Alignas(uint64_t) char answer[4096] = "";
    uint32_t status;
    if (!smi_forward_for_virtual(call, &status) ||
        smi_ask(call->library, call->name, call->words[0], (uintptr_t)answer, 0))
        return status;
    for (size_t at = 0; at < sizeof answer - SERIAL_DIGITS; at += sizeof(uint32_t))
        if (!answer[at + SERIAL_DIGITS] && strspn(answer + at, "0123456789abcdefABCDEF") == SERIAL_DIGITS) {
            snprintf((char *)call->words[1] + at, SERIAL_DIGITS + 1, "%016" PRIx64, call->gpu->serial);
            break;
        }
    return status;
}

static uint64_t get_enumeration(struct smi_call *call) {
    struct {
        uint32_t drm_render, drm_card, hsa_id, hip_id;
        char hip_uuid[UUID_BYTES];
    } *info = (void *)call->words[1];
    uint32_t status;
    if (smi_forward_for_virtual(call, &status))
        snprintf(info->hip_uuid, sizeof info->hip_uuid, "GPU-%016" PRIx64, call->gpu->serial);
    if (status == SMI_SUCCESS && call->gpu)
        info->hip_id = call->gpu->hip_index; // all ones for none, as the library has it
    return status;
}

// ---- Memory and links

static uint64_t get_vram_usage(struct smi_call *call) {
    enum { GRANULE = SHARE_GRANULE >> 20 };
    struct {
        uint32_t total, used;
    } *megabytes = (void *)call->words[1];
    uint32_t status = smi_forward(call);
    if (status == SMI_SUCCESS && call->gpu && call->gpu->shares > 1) {
        megabytes->total = megabytes->total / call->gpu->shares / GRANULE * GRANULE;
        megabytes->used /= call->gpu->shares;
    }
    return status;
}

static uint64_t get_peer_status(struct smi_call *call) {
    enum { ABILITIES = 5 }; // coherent, atomics of 32 and of 64 bits, DMA, both ways
    if (!smi_shares_card(call))
        return smi_forward(call);
    if (!call->words[2] || !call->words[3])
        return SMI_INVALID;
    *(uint32_t *)call->words[2] = SMI_LINK_PCIE;
    memset((void *)call->words[3], true, ABILITIES);
    return SMI_SUCCESS;
}

// The GPUs of its own card come first, and then each card of the library's answer stands for all that run on it.
static uint64_t get_nearest(struct smi_call *call) {
    enum { ROOM = 32 }; // in the releases that have the least
    struct {
        uint32_t count;
        uint64_t handles[];
    } *nearest = (void *)call->words[2];
    uint32_t status = smi_forward(call), card_count = 0;
    if (status != SMI_SUCCESS || !call->gpu || nearest->count > ROOM)
        return status;
    uint64_t cards[1 + ROOM];
    if ((uint32_t)call->words[1] == SMI_LINK_PCIE)
        cards[card_count++] = call->gpu->card;
    memcpy(cards + card_count, nearest->handles, nearest->count * sizeof *cards);
    card_count += nearest->count;
    memset(nearest->handles, 0, nearest->count * sizeof *cards);
    nearest->count = 0;
    for (const uint64_t *card = cards; card < cards + card_count; card++)
        for (const struct smi_gpu *gpu = call->view->gpus; gpu < call->view->gpus + call->view->count; gpu++)
            if (gpu->card == *card && gpu != call->gpu && nearest->count < ROOM)
                nearest->handles[nearest->count++] = gpu->name;
    return status;
}

// No other value can equal a handle, so the last rows serve the functions that take none too, and those of later
// releases. A function without arguments needs a row of its own.
static const struct smi_row rows[] = {
    {"amdsmi_@(shut_down|reset_ttm_pages_limit|gpu_driver_reload)", NO_GPU, smi_forward},
    {"amdsmi_get_socket_handles", NO_GPU, get_sockets},
    {"amdsmi_get_socket_info", NO_GPU, get_socket_name},
    {"amdsmi_get_processor_handles", NO_GPU, get_processors},
    {"amdsmi_get_processor_handles_by_type", NO_GPU, get_processors_by_type},
    {"amdsmi_get_@(nic|switch)_processor_handles", NO_GPU, get_other_processors},
    {"amdsmi_get_processor_handle_from_bdf", NO_GPU, find_by_bdf},
    {"amdsmi_get_processor_count_from_handles", NO_GPU, count_kinds},
    {"amdsmi_get_gpu_process_list_by_pid", NO_GPU, list_processes},
    {"amdsmi_get_gpu_compute_process_gpus", NO_GPU, smi_get_process_gpus},
    {"amdsmi_get_gpu_device_bdf", FIRST, get_bdf},
    {"amdsmi_get_gpu_bdf_id", FIRST, smi_get_bus_id},
    {"amdsmi_get_gpu_device_uuid", FIRST, get_uuid},
    {"amdsmi_get_gpu_device_cuid", FIRST, get_unique_to_card},
    {"amdsmi_get_gpu_asic_info", FIRST, get_asic_info},
    {"amdsmi_get_gpu_enumeration_info", FIRST, get_enumeration},
    {"amdsmi_get_gpu_memory_total", FIRST, smi_get_memory_total},
    {"amdsmi_get_gpu_memory_usage", FIRST, smi_get_memory_used},
    {"amdsmi_get_gpu_vram_usage", FIRST, get_vram_usage},
    {"amdsmi_get_link_topology_nearest", FIRST, get_nearest},
    {"amdsmi_topo_get_link_type", PAIR, smi_get_link_type},
    {"amdsmi_topo_get_link_weight", PAIR, smi_get_link_weight},
    {"amdsmi_topo_get_p2p_status", PAIR, get_peer_status},
    {"amdsmi_get_minmax_bandwidth_between_processors", PAIR, smi_get_link_bandwidth},
    {"amdsmi_is_P2P_accessible", PAIR, smi_forward},
    {"amdsmi_@(init_gpu_event_notification|set_gpu_event_notification_mask|stop_gpu_event_notification)", FIRST,
     smi_subscribe},
    {"amdsmi_@(get_*|is_*|topo_get_*|*_fabric_telemetry)", FIRST, smi_forward},
    {"amdsmi_gpu_@(xgmi_error_status|counter_group_supported|validate_ras_eeprom)", FIRST, smi_forward},
    {"amdsmi_*", FIRST, smi_change},
};

const struct smi_api amdsmi_api = {"amdsmi_init", rows, list_cards, name_gpus, other_name, UINT64_MAX};
