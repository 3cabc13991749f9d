// What ROCr reads, as it starts, of its two variables that count GPUs.
//
// It applies them to the real GPUs before any tool starts, so that ROCR_VISIBLE_DEVICES=3 would leave none. Where GPUs
// are to be added, the shim applies that variable to the longer list, and renumbers HSA_CU_MASK to match. Only ROCr's
// own calls of `getenv` get other answers: the environment, which a child may inherit at any moment, stays as it is.
// Under ROCSHIM_GPUS_FROM=visible the first variable is left to ROCr.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "shim/gpus/census.h"
#include "shim/gpus/handles.h"
#include "shim/imports.h"
#include "shim/later_copies.h"
#include "shim/settings.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL bool is_starting; // this thread holds the lock, and starts ROCr for GPUs to be added
static struct start {
    const char *list; // ROCR_VISIBLE_DEVICES, once ROCr has been told that it is unset
    bool has_renumbered;
    struct text masks;
    struct chip cards[MOST_CHIPS];
    unsigned card_count;
} start;

const char *visible_devices_taken(void) { return is_starting ? start.list : NULL; }

static hsa_status_t note_card(hsa_agent_t agent, void *unused) {
    (void)unused;
    hsa_device_type_t type = HSA_DEVICE_TYPE_CPU;
    REAL(rocr, hsa_agent_get_info)(agent, HSA_AGENT_INFO_DEVICE, &type);
    if (type == HSA_DEVICE_TYPE_GPU && start.card_count < MOST_CHIPS) {
        struct chip *card = &start.cards[start.card_count];
        *card = (struct chip){.index = start.card_count++, .agent = agent};
        REAL(rocr, hsa_agent_get_info)(agent, HSA_AGENT_INFO_NAME, card->name);
        card->supported = isa_target_named(card->name);
    }
    return HSA_STATUS_SUCCESS;
}

// ROCr reads the masks when it has found its GPUs, since it checks them against those.
static char *renumbered(char *masks) {
    static struct gpu all[MOST_CHIPS];
    const struct gpu *visible[MOST_CHIPS];
    start.card_count = 0;
    REAL(rocr, hsa_iterate_agents)(note_card, NULL);
    if (!start.card_count)
        return masks;
    unsigned count = list_gpus(start.cards, start.card_count, REAL(rocr, hsa_agent_get_info), settings()->gpus, all);
    text_free(&start.masks);
    renumber_cu_masks(masks, visible, choose_visible(start.list, all, count, visible), &start.masks);
    start.has_renumbered = true;
    return start.masks.data;
}

static char *getenv_for_rocr(const char *name) {
    char *value = getenv(name);
    if (!value || !is_starting || hsa_is_up())
        return value;
    if (!strcmp(name, "ROCR_VISIBLE_DEVICES") && !settings()->gpus_from_visible) {
        start.list = value;
        return NULL;
    }
    return strcmp(name, "HSA_CU_MASK") ? value : renumbered(value);
}

static void *choose_getenv(const char *name, const void *object) {
    (void)object;
    return strcmp(name, "getenv") ? NULL : (void *)getenv_for_rocr;
}

static bool must_step_in(void) {
    if (hsa_is_up() || !(getenv("ROCR_VISIBLE_DEVICES") || getenv("HSA_CU_MASK")))
        return false;
    struct census node;
    foresee_gpus(&node, settings(), false);
    return node.card_count < settings()->gpus;
}

// If ROCr did not load the shim, no GPU was added and nobody has applied the list. If it has passed over a card that
// it does not support, the shim's numbers are not the user's, since that card counts in the list.
static bool must_start_again(void) {
    if (!hsa_is_up())
        return start.list || start.has_renumbered;
    return start.list && chip_count != count_real_gpus();
}

HOOK(rocr, hsa_status_t, hsa_init, (void), ()) {
    later_copies_rebind(); // a second HIP comes here before it has any handle to give
    const void *in_rocr = must_step_in() ? library_symbol(&rocr_library, "hsa_init") : NULL;
    if (in_rocr)
        redirect_imports(in_rocr, choose_getenv);
    pthread_mutex_lock(&lock);
    is_starting = in_rocr;
    hsa_status_t status = NEXT(hsa_init)();
    is_starting = false;
    if (status == HSA_STATUS_SUCCESS && must_start_again() &&
        (status = REAL(rocr, hsa_shut_down)()) == HSA_STATUS_SUCCESS)
        status = NEXT(hsa_init)();
    text_free(&start.masks);
    start.list = NULL;
    start.has_renumbered = false;
    pthread_mutex_unlock(&lock);
    return status;
}
