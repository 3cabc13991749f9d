// Lists the GPUs that the program sees, and makes the handles of the virtual ones.
#include <stdlib.h>

#include "shim/gpus/handles.h"
#include "shim/log.h"

enum { MOST_POOLS = 8 };

const struct gpu *visible_gpus[MOST_CHIPS];
unsigned visible_count;

// ROCr takes a handle for a pointer and checks a word behind it. A virtual handle points to zeros, so a function that
// the table of translations lacks answers with an error, not a crash.
static struct blank {
    char zeros[128];
} blanks[MOST_GPUS][1 + MOST_POOLS];
static uint64_t real_pools[MOST_CHIPS][MOST_POOLS];

static uint64_t blank_handle(unsigned gpu, unsigned which) { return (uintptr_t)&blanks[gpu][which]; }

static const struct gpu *gpu_of_blank(uint64_t handle, unsigned *which) {
    uint64_t offset = handle - blank_handle(0, 0);
    *which = offset % sizeof *blanks / sizeof **blanks;
    return offset < sizeof blanks && offset / sizeof *blanks < gpu_count ? &gpus[offset / sizeof *blanks] : NULL;
}

const struct gpu *gpu_of_agent(hsa_agent_t agent) {
    unsigned which;
    const struct gpu *gpu = gpu_of_blank(agent.handle, &which);
    const struct chip *chip = gpu ? NULL : chip_of_agent(agent);
    return chip ? gpu_of_chip(chip) : gpu;
}

uint64_t real_agent(uint64_t agent) {
    unsigned which;
    const struct gpu *gpu = gpu_of_blank(agent, &which);
    return gpu && !which ? gpu->chip->agent.handle : agent;
}

void make_agents_real(hsa_agent_t *agents, size_t count) {
    for (size_t index = 0; agents && index < count; index++)
        agents[index].handle = real_agent(agents[index].handle);
}

uint64_t real_pool(uint64_t pool) {
    unsigned which;
    const struct gpu *gpu = gpu_of_blank(pool, &which);
    return gpu && which ? real_pools[gpu->chip->index][which - 1] : pool;
}

hsa_agent_t shown_agent(hsa_agent_t real, const struct gpu *owner) {
    if (owner && owner->chip->agent.handle == real.handle)
        return owner->agent;
    const struct gpu *first = NULL;
    for (unsigned index = 0; index < visible_count; index++) {
        const struct gpu *gpu = visible_gpus[index];
        if (gpu->chip->agent.handle == real.handle && (!first || !gpu->is_virtual))
            first = gpu;
    }
    return first ? first->agent : real;
}

static int pool_number(const struct chip *chip, uint64_t real) {
    for (int number = 0; real && number < MOST_POOLS; number++)
        if (real_pools[chip->index][number] == real)
            return number;
    return -1;
}

uint64_t shown_pool(const struct gpu *gpu, uint64_t real) {
    int number = gpu && gpu->is_virtual ? pool_number(gpu->chip, real) : -1;
    return number < 0 ? real : blank_handle(gpu->index, 1 + number);
}

const struct gpu *gpu_of_pool(uint64_t pool) {
    unsigned which;
    const struct gpu *gpu = gpu_of_blank(pool, &which);
    for (unsigned index = 0; !gpu && index < chip_count; index++)
        if (pool_number(&chips[index], pool) >= 0)
            gpu = &gpus[index];
    return gpu;
}

unsigned gpus_on_chip(const struct chip *chip) {
    unsigned count = 0;
    for (unsigned index = 0; index < gpu_count; index++)
        count += gpus[index].chip == chip;
    return count;
}

static hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *context) {
    uint64_t *list = context;
    unsigned count = 0;
    while (count < MOST_POOLS && list[count])
        count++;
    if (count < MOST_POOLS)
        list[count] = pool.handle;
    return HSA_STATUS_SUCCESS;
}

static void find_pools(const struct chip *chip) {
    for (unsigned number = 0; number < MOST_POOLS; number++)
        real_pools[chip->index][number] = 0;
    HSA(hsa_amd_agent_iterate_memory_pools)(chip->agent, note_pool, real_pools[chip->index]);
}

static bool is_later_rank(void) {
    static const char *const ranks[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID", NULL};
    for (const char *const *name = ranks; *name; name++)
        if (strtol(getenv(*name) ?: "", NULL, 10) > 0)
            return true;
    return false;
}

// A list of real cards alone may be a launcher's choice among the GPUs, or may isolate a job that wants several. Such a
// job skips tests and never asks for the GPUs that it lacks, so the hint cannot wait for that. One rank gives it.
static void hint_at_isolation(void) {
    const char *list = getenv("ROCR_VISIBLE_DEVICES");
    if (!list || getenv("ROCSHIM_GPUS_FROM") || !visible_count || visible_count >= settings()->gpus)
        return;
    for (unsigned index = 0; index < visible_count; index++)
        if (visible_gpus[index]->is_virtual)
            return;
    log_once(is_later_rank() ? LOG_LEVEL_INFO : LOG_LEVEL_WARN,
             "ROCR_VISIBLE_DEVICES=%s leaves %u of the %u GPUs of ROCSHIM_GPUS. ROCSHIM_GPUS_FROM=visible makes the "
             "others on the cards that it names; ROCSHIM_GPUS_FROM=node leaves it so, without this line",
             list, visible_count, settings()->gpus);
}

void gpus_start(void) {
    // Where ROCr has applied a list that counts the node's GPUs, the program is to see those and no others.
    const char *list = visible_devices_taken();
    unsigned wanted = list || settings()->gpus_from_visible || !getenv("ROCR_VISIBLE_DEVICES") ? settings()->gpus : 0;
    gpu_count = list_gpus(chips, chip_count, HSA(hsa_agent_get_info), wanted, gpus);
    for (unsigned index = 0; index < chip_count; index++)
        find_pools(&chips[index]);
    for (struct gpu *gpu = gpus + chip_count; gpu < gpus + gpu_count; gpu++) {
        gpu->agent.handle = blank_handle(gpu->index, 0);
        log_info("GPU %u is virtual and runs on GPU %u (%s)", gpu->index, gpu->chip->index, gpu->chip->name);
    }
    visible_count = choose_visible(list, gpus, gpu_count, visible_gpus);
    hint_at_isolation();
    if (gpu_count == chip_count && !list)
        return;
    free_memory_start();
    unknown_calls_start();
    translations_start();
    agent_hooks_start();
    memory_hooks_start();
    mapping_hooks_start();
    object_hooks_start();
}

void gpus_stop(void) {
    mapping_hooks_stop();
    owners_stop();
}
