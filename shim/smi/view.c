// Lays HIP's GPUs over the cards that a library has found.
#include <stdlib.h>
#include <string.h>

#include "shim/gpus/census.h"
#include "shim/smi/smi.h"

// The driver gives a partition's number as its PCI function. The libraries have it there or in bits of its own.
static struct smi_gpu *card_at(struct smi_view *own, const struct gpu *real) {
    struct smi_gpu *in_slot = NULL;
    for (struct smi_gpu *card = own->gpus; card < own->gpus + own->count; card++) {
        uint32_t address = (card->bus_id & 0xffff) | (card->bus_id >> 28 & 7);
        if (card->bus_id >> 32 != real->pci_domain || address >> 3 != (real->pci_address & 0xffff) >> 3)
            continue;
        if (address == (real->pci_address & 0xffff))
            return card;
        in_slot = in_slot ? in_slot : card;
    }
    return in_slot;
}

static unsigned gpus_on_card(const struct census *node, const struct gpu *gpu) {
    unsigned count = 0;
    for (unsigned index = 0; index < node->gpu_count; index++)
        count += node->gpus[index].chip == gpu->chip;
    return count;
}

// Unless a list has chosen among them, the library's cards all keep their places, also those that HIP cannot use.
static bool lay_over(struct smi_view *view, struct smi_view *own, const struct census *node, bool is_split) {
    if (!view->hides_cards)
        for (; view->count < own->count; view->count++)
            view->gpus[view->count] = own->gpus[view->count];
    for (const struct gpu *gpu = node->gpus; gpu < node->gpus + node->gpu_count; gpu++) {
        const struct smi_gpu *card = card_at(own, &node->gpus[gpu->chip->index]);
        if (!card)
            return false;
        struct smi_gpu *shown = &view->gpus[gpu->is_virtual || view->hides_cards ? view->count++ : card->card_number];
        *shown = *card;
        shown->hip_index = (int)gpu->index;
        shown->shares = is_split ? gpus_on_card(node, gpu) : 1;
        shown->is_virtual = gpu->is_virtual;
        if (gpu->is_virtual) {
            shown->bus_id = (uint64_t)gpu->pci_domain << 32 | gpu->pci_address;
            shown->serial = strtoull(gpu->uuid + strlen("GPU-"), NULL, 16);
        }
    }
    return true;
}

struct survey {
    struct census node;
    struct smi_view own, view;
};

static bool make_view(const struct smi_library *library, struct survey *survey) {
    struct settings chosen = settings_so_far();
    if (!chosen.smi)
        return false;
    find_gpus(&survey->node, &chosen);
    if (survey->node.gpu_count == survey->node.card_count || !library->api->list_cards(library, &survey->own))
        return false;
    for (unsigned number = 0; number < survey->own.count; number++) {
        struct smi_gpu *card = &survey->own.gpus[number];
        card->card = card->name, card->card_number = number, card->hip_index = -1, card->shares = 1;
    }
    survey->view.hides_cards = list_of_cards(&chosen);
    if (!lay_over(&survey->view, &survey->own, &survey->node, chosen.split_gpu_memory))
        return false;
    library->api->name_gpus(&survey->view, &survey->own);
    return true;
}

// Another call may still be reading the old view, which is then never freed.
static void replace_view(struct smi_library *library, const struct smi_view *view) {
    const struct smi_view *old = atomic_exchange(&library->view, view);
    if (library->calls == 1)
        free((void *)old);
}

void smi_survey(struct smi_library *library) {
    struct survey *survey = calloc(1, sizeof *survey);
    const struct smi_view *before = library->view;
    if (!survey || !make_view(library, survey))
        replace_view(library, NULL);
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the padding is calloc's
    else if (!before || memcmp(before, &survey->view, sizeof *before) != 0) {
        struct smi_view *view = malloc(sizeof *view);
        replace_view(library, view ? memcpy(view, &survey->view, sizeof *view) : NULL);
    }
    free(survey);
}
