// Asks ROCr what each real GPU is, and decides how much LDS to show for it.
#include "shim/hsa/chips.h"

#include <string.h>

#include "shim/log.h"

struct chip chips[MOST_CHIPS];
unsigned chip_count;
static uint32_t most_shown;

static uint32_t agent_number(hsa_agent_t agent, int attribute, uint32_t otherwise) {
    uint32_t value = 0;
    return HSA(hsa_agent_get_info)(agent, attribute, &value) == HSA_STATUS_SUCCESS && value ? value : otherwise;
}

static hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *context) {
    struct chip *chip = context;
    hsa_amd_segment_t segment = HSA_AMD_SEGMENT_PRIVATE;
    uint32_t flags = 0;
    size_t size = 0;
    HSA(hsa_amd_memory_pool_get_info)(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment);
    HSA(hsa_amd_memory_pool_get_info)(pool, HSA_AMD_MEMORY_POOL_INFO_SIZE, &size);
    HSA(hsa_amd_memory_pool_get_info)(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags);
    if (segment == HSA_AMD_SEGMENT_GROUP)
        chip->lds = size;
    if (segment == HSA_AMD_SEGMENT_GLOBAL && flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED &&
        !chip->memory.handle)
        chip->memory = pool;
    return HSA_STATUS_SUCCESS;
}

static uint32_t least(uint32_t left, uint32_t right) { return left < right ? left : right; }

uint32_t lds_to_show(uint32_t real) {
    uint32_t usual = real < USUAL_LDS ? USUAL_LDS : 256 << 10;
    return settings()->lds != SIZE_UNSET ? settings()->lds : usual > real ? usual : real;
}

static void choose_lds(struct chip *chip) {
    chip->shown_lds = lds_to_show(chip->lds);
    chip->plain_lds = settings()->lds_resident;
    if (chip->shown_lds)
        chip->plain_lds = least(chip->plain_lds, least(chip->lds, chip->shown_lds));
    if (chip->shown_lds > most_shown)
        most_shown = chip->shown_lds;
}

static void find_id(struct chip *chip) {
    hsa_isa_t isa;
    uint32_t length;
    if (HSA(hsa_agent_get_info)(chip->agent, HSA_AGENT_INFO_ISA, &isa) == HSA_STATUS_SUCCESS &&
        HSA(hsa_isa_get_info_alt)(isa, HSA_ISA_INFO_NAME_LENGTH, &length) == HSA_STATUS_SUCCESS &&
        length < sizeof chip->id)
        HSA(hsa_isa_get_info_alt)(isa, HSA_ISA_INFO_NAME, chip->id);
}

static void warn_unsupported(const struct chip *chip) {
    for (const struct chip *earlier = chips; earlier < chip; earlier++)
        if (!strcmp(earlier->name, chip->name))
            return;
    log_warn("%s is not a supported GPU: its kernels run as they are, and it shows its own LDS size", chip->name);
}

static hsa_status_t note_agent(hsa_agent_t agent, void *context) {
    (void)context;
    if (agent_number(agent, HSA_AGENT_INFO_DEVICE, HSA_DEVICE_TYPE_CPU) != HSA_DEVICE_TYPE_GPU)
        return HSA_STATUS_SUCCESS;
    if (chip_count == MOST_CHIPS)
        return HSA_STATUS_INFO_BREAK;
    struct chip *chip = &chips[chip_count];
    *chip = (struct chip){.index = chip_count++, .agent = agent, .plain_lds = UINT32_MAX};
    HSA(hsa_agent_get_info)(agent, HSA_AGENT_INFO_NAME, chip->name);
    find_id(chip);
    HSA(hsa_amd_agent_iterate_memory_pools)(agent, note_pool, chip);
    uint32_t units = agent_number(agent, HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT, 0);
    chip->cooperative_units = agent_number(agent, HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT, units);
    chip->shape = (struct emu_chip){chip->name, chip->lds, units, agent_number(agent, HSA_AMD_AGENT_INFO_NUM_XCC, 1)};
    chip->target = isa_target_named(chip->name);
    chip->supported = chip->target && chip->lds && units && chip->memory.handle;
    if (chip->supported)
        choose_lds(chip);
    else
        warn_unsupported(chip);
    return HSA_STATUS_SUCCESS;
}

bool chip_link_lacks_atomics(const struct chip *chip, hsa_amd_memory_pool_t pool) {
    hsa_amd_memory_pool_link_info_t links[8];
    uint32_t hops = 0;
    __auto_type get_info = HSA(hsa_amd_agent_memory_pool_get_info);
    get_info(chip->agent, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS, &hops);
    return hops && hops <= sizeof links / sizeof *links &&
           get_info(chip->agent, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, links) == HSA_STATUS_SUCCESS &&
           !(links[0].atomic_support_32bit && links[0].atomic_support_64bit);
}

static hsa_status_t check_links(hsa_amd_memory_pool_t pool, void *context) {
    (void)context;
    for (struct chip *chip = chips; chip < chips + chip_count; chip++)
        chip->lacks_pcie_atomics |= chip_link_lacks_atomics(chip, pool);
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t check_links_to_host(hsa_agent_t agent, void *context) {
    return agent_number(agent, HSA_AGENT_INFO_DEVICE, HSA_DEVICE_TYPE_CPU) == HSA_DEVICE_TYPE_CPU
               ? HSA(hsa_amd_agent_iterate_memory_pools)(agent, check_links, context)
               : HSA_STATUS_SUCCESS;
}

void chips_find(void) {
    chip_count = most_shown = 0;
    HSA(hsa_iterate_agents)(note_agent, NULL);
    HSA(hsa_iterate_agents)(check_links_to_host, NULL);
}

void chips_show_own_lds(void) {
    for (unsigned index = 0; index < chip_count; index++)
        chips[index].shown_lds = 0;
    most_shown = 0;
}

const struct chip *chip_of_agent(hsa_agent_t agent) {
    for (unsigned index = 0; index < chip_count; index++)
        if (chips[index].agent.handle == agent.handle)
            return &chips[index];
    return NULL;
}

uint32_t chip_mosaic_lds(const struct chip *chip) {
    if (!chip->shown_lds)
        return chip->lds;
    return settings()->lds == SIZE_UNSET && chip->shown_lds < MOSAIC_LDS ? MOSAIC_LDS : chip->shown_lds;
}

uint32_t most_shown_lds(void) { return most_shown; }
