// Translates a call, and serves those that amdsmi and rocm-smi have in common.
#include "shim/ledger.h"
#include "shim/log.h"
#include "shim/smi/smi.h"

const struct smi_gpu *smi_gpu_named(const struct smi_view *view, uint64_t name) {
    for (const struct smi_gpu *gpu = view->gpus; gpu < view->gpus + view->count; gpu++)
        if (gpu->name == name)
            return gpu;
    return NULL;
}

static const struct smi_gpu *translate(const struct smi_call *call, uint64_t *word) {
    const struct smi_api *api = call->library->api;
    const struct smi_gpu *gpu = smi_gpu_named(call->view, *word & api->name_mask);
    *word = gpu ? gpu->card : api->other_name(*word);
    return gpu;
}

uint64_t smi_translate_and_serve(struct smi_call *call, const struct smi_row *row) {
    if (row->gpu_words & FIRST)
        call->gpu = translate(call, &call->words[0]);
    if (row->gpu_words & SECOND)
        *(row->gpu_words & FIRST ? &call->peer : &call->gpu) = translate(call, &call->words[1]);
    if ((call->gpu && call->gpu->is_virtual) || (call->peer && call->peer->is_virtual))
        counter_add(COUNTER_SMI_CALLS, 1);
    return row->serve(call);
}

uint32_t smi_ask(const struct smi_library *library, const char *name, uint64_t first, uint64_t second, uint64_t third) {
    smi_function *function = (smi_function *)look_up(library->handle, name);
    return function ? function(first, second, third, 0, 0, 0, 0, 0) : SMI_NOT_SUPPORTED;
}

uint64_t smi_forward(struct smi_call *call) {
    const uint64_t *word = call->words;
    return call->function(word[0], word[1], word[2], word[3], word[4], word[5], word[6], word[7]);
}

bool smi_forward_for_virtual(struct smi_call *call, uint32_t *status) {
    *status = smi_forward(call);
    return *status == SMI_SUCCESS && call->gpu && call->gpu->is_virtual;
}

// A setter or a reset reaches only a card that the caller knows by the card's own number.
uint64_t smi_change(struct smi_call *call) {
    const struct smi_gpu *gpu = call->gpu;
    unsigned number = gpu ? gpu - call->view->gpus : 0;
    if (!gpu || (!gpu->is_virtual && number == gpu->card_number))
        return smi_forward(call);
    log_warn("%s is refused for GPU %u, which %s the node's GPU %u. With ROCSHIM_SMI=off, that one can be changed",
             call->name, number, gpu->is_virtual ? "is virtual and runs on" : "stands for", gpu->card_number);
    return SMI_NOT_SUPPORTED;
}

// A virtual GPU has no events of its own, and must not start, mask or stop those of its card.
uint64_t smi_subscribe(struct smi_call *call) {
    return call->gpu && call->gpu->is_virtual ? SMI_SUCCESS : smi_forward(call);
}

uint64_t smi_get_bus_id(struct smi_call *call) {
    uint32_t status;
    if (smi_forward_for_virtual(call, &status) && call->words[1])
        *(uint64_t *)call->words[1] = call->gpu->bus_id;
    return status;
}

// What each GPU has taken is known only within a process, so a share counts as full as its card.
static uint64_t get_share(struct smi_call *call, uint64_t granule) {
    enum { MEMORY_GTT = 2 }; // the kinds before it are the card's own memory
    uint32_t status = smi_forward(call);
    uint64_t *bytes = (uint64_t *)call->words[2];
    if (status == SMI_SUCCESS && bytes && call->gpu && call->gpu->shares > 1 && (uint32_t)call->words[1] < MEMORY_GTT)
        *bytes = *bytes / call->gpu->shares / granule * granule;
    return status;
}

uint64_t smi_get_memory_total(struct smi_call *call) { return get_share(call, SHARE_GRANULE); }
uint64_t smi_get_memory_used(struct smi_call *call) { return get_share(call, 1); }

bool smi_shares_card(const struct smi_call *call) {
    return call->gpu && call->peer && call->gpu != call->peer && call->gpu->card == call->peer->card;
}

uint64_t smi_get_link_type(struct smi_call *call) {
    if (!smi_shares_card(call))
        return smi_forward(call);
    if (!call->words[2] || !call->words[3])
        return SMI_INVALID;
    *(uint64_t *)call->words[2] = 1; // hops
    *(uint32_t *)call->words[3] = SMI_LINK_PCIE;
    return SMI_SUCCESS;
}

uint64_t smi_get_link_weight(struct smi_call *call) {
    if (!smi_shares_card(call))
        return smi_forward(call);
    if (!call->words[2])
        return SMI_INVALID;
    *(uint64_t *)call->words[2] = ONE_PCIE_HOP;
    return SMI_SUCCESS;
}

// The libraries know it only for XGMI.
uint64_t smi_get_link_bandwidth(struct smi_call *call) {
    return smi_shares_card(call) ? SMI_NOT_SUPPORTED : smi_forward(call);
}

// The driver knows only which cards a process uses. These get their numbers in the view, and hidden ones are dropped.
uint64_t smi_get_process_gpus(struct smi_call *call) {
    uint32_t status = smi_forward(call), *numbers = (uint32_t *)call->words[1], *count = (uint32_t *)call->words[2];
    if (status != SMI_SUCCESS || !numbers || !count)
        return status;
    uint32_t kept = 0;
    for (uint32_t index = 0; index < *count; index++)
        for (unsigned shown = 0, card = numbers[index]; shown < call->view->count; shown++)
            if (!call->view->gpus[shown].is_virtual && call->view->gpus[shown].card_number == card) {
                numbers[kept++] = shown;
                break;
            }
    *count = kept;
    return status;
}
