// Numbers the GPUs, and gives each virtual one a card, a bus id and a UUID. All follow from the real GPUs alone, so
// every process on the node derives the same.
#include <inttypes.h>
#include <stdio.h>

#include "shim/gpus/census.h"
#include "shim/gpus/handles.h"

enum { FIRST_INVENTED_BUS = 0xc0 };

static struct gpu real_gpu(const struct chip *card, __typeof__(hsa_agent_get_info) *get_info) {
    struct gpu gpu = {.index = card->index, .agent = card->agent, .chip = card};
    char uuid[64] = "";
    get_info(card->agent, (int)HSA_AMD_AGENT_INFO_DOMAIN, &gpu.pci_domain);
    get_info(card->agent, (int)HSA_AMD_AGENT_INFO_BDFID, &gpu.pci_address);
    get_info(card->agent, (int)HSA_AMD_AGENT_INFO_UUID, uuid);
    snprintf(gpu.uuid, sizeof gpu.uuid, "%.*s", UUID_BYTES - 1, uuid);
    return gpu;
}

static bool bus_is_taken(unsigned bus, const struct gpu *list, unsigned count) {
    for (unsigned index = 0; index < count; index++)
        if ((list[index].pci_address >> 8 & 0xff) == bus)
            return true;
    return false;
}

// The index comes first, so that even a short prefix names one GPU.
static void invent_uuid(struct gpu *gpu, const struct gpu *real) {
    uint64_t hash = (uint64_t)real->pci_domain << 32 | real->pci_address;
    for (const char *letter = real->uuid; *letter; letter++)
        hash = (hash ^ (unsigned char)*letter) * UINT64_C(0x100000001b3);
    snprintf(gpu->uuid, sizeof gpu->uuid, "GPU-%02x%014" PRIx64, gpu->index & 0xff, hash >> 8);
}

static struct gpu virtual_gpu(const struct gpu *real, const struct gpu *earlier, unsigned index, const bool *has_bus) {
    unsigned bus = FIRST_INVENTED_BUS;
    for (unsigned tries = 0; tries < 0xff && (has_bus[bus] || bus_is_taken(bus, earlier, index)); tries++)
        bus = (bus + 1) & 0xff;
    struct gpu gpu = {.index = index,
                      .chip = real->chip,
                      .is_virtual = true,
                      .pci_domain = real->pci_domain,
                      .pci_address = bus << 8};
    invent_uuid(&gpu, real);
    return gpu;
}

// A card that the rewriter does not know, often the processor's own, is a host only where there is no other.
unsigned add_virtual_gpus(struct gpu list[MOST_CHIPS], unsigned card_count, unsigned wanted, const bool has_bus[256]) {
    const struct gpu *hosts[MOST_CHIPS];
    unsigned count = card_count, host_count = 0;
    bool any_is_supported = false;
    for (unsigned index = 0; index < card_count; index++)
        any_is_supported |= list[index].chip->supported;
    for (unsigned index = 0; index < card_count; index++)
        if (list[index].chip->supported == any_is_supported)
            hosts[host_count++] = &list[index];
    for (; host_count && count < wanted; count++)
        list[count] = virtual_gpu(hosts[(count - card_count) % host_count], list, count, has_bus);
    return count;
}

unsigned list_gpus(const struct chip *cards, unsigned card_count, __typeof__(hsa_agent_get_info) *get_info,
                   unsigned wanted, struct gpu list[MOST_CHIPS]) {
    for (unsigned index = 0; index < card_count; index++)
        list[index] = real_gpu(&cards[index], get_info);
    if (card_count >= wanted)
        return card_count;
    struct census node;
    take_census(&node, false);
    return add_virtual_gpus(list, card_count, wanted, node.has_bus);
}
