// Keeps count of the program's fine-grained memory. HIP's own buffers do not count: what it allocates for the program
// is reported by shim/hip/fine_grained.c.
#include "shim/hsa/fine_grained.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "isa.h"
#include "shim/hsa/calls.h"
#include "shim/log.h"

enum place { ON_DEVICE, ON_HOST, PLACES };

_Atomic unsigned atomics_at_risk;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct address_map held; // an allocation's base, to its place's entry in `counts`
static struct address_map pins; // a host address, to how often it is locked at present
static size_t counts[PLACES];
static bool for_good, watching;
static const struct chip *chip_without_pcie_atomics;

// Only PCIe drops integer atomics, and it lies between a GPU and all memory but its own.
static void publish(void) {
    bool behind_pcie = for_good || counts[ON_HOST] || (counts[ON_DEVICE] && chip_count > 1);
    unsigned kinds = behind_pcie ? EMU_FLOAT_ATOMICS | EMU_INTEGER_ATOMICS : counts[ON_DEVICE] ? EMU_FLOAT_ATOMICS : 0;
    atomics_at_risk = watching ? kinds : 0;
    if (watching && chip_without_pcie_atomics && (for_good || counts[ON_HOST]))
        log_warn_once("%s has no PCIe atomics: it drops every atomic on pinned or managed host memory, "
                      "compare-and-swap included, and no emulation can help",
                      chip_without_pcie_atomics->name);
}

void fine_grained_note_for_good(void) {
    pthread_mutex_lock(&lock);
    for_good = true;
    publish();
    pthread_mutex_unlock(&lock);
}

void fine_grained_note(const void *pointer) {
    if (!watching || !pointer)
        return;
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    if (HSA(hsa_amd_pointer_info)(pointer, &info, NULL, NULL, NULL) != HSA_STATUS_SUCCESS ||
        info.type == HSA_EXT_POINTER_TYPE_UNKNOWN) {
        fine_grained_note_for_good();
        return;
    }
    if (info.global_flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED)
        return;
    bool locked = info.type == HSA_EXT_POINTER_TYPE_LOCKED;
    bool on_device = info.type == HSA_EXT_POINTER_TYPE_HSA && chip_of_agent(info.agentOwner);
    uint64_t base = (uintptr_t)(locked ? pointer : info.agentBaseAddress);
    size_t *count = &counts[on_device ? ON_DEVICE : ON_HOST];
    pthread_mutex_lock(&lock);
    if (!address_map_get(&held, base)) {
        ++*count;
        for_good |= !address_map_put(&held, base, count);
    }
    publish();
    pthread_mutex_unlock(&lock);
}

static void drop(const void *pointer) {
    size_t *count = address_map_remove(&held, (uintptr_t)pointer);
    if (count)
        --*count;
    publish();
}

// Before the memory goes, since its address may then be handed out again at once.
static void forget(const void *pointer) {
    if (!address_map_get(&held, (uintptr_t)pointer))
        return;
    pthread_mutex_lock(&lock);
    drop(pointer);
    pthread_mutex_unlock(&lock);
}

// HIP locks memory for its own copies too, from the start of a page, where the program may have registered some.
static hsa_status_t pinned(hsa_status_t status, const void *host) {
    if (status != HSA_STATUS_SUCCESS)
        return status;
    pthread_mutex_lock(&lock);
    size_t *count = address_map_get(&pins, (uintptr_t)host);
    if (count) {
        ++*count;
    } else if ((count = malloc(sizeof *count)) && address_map_put(&pins, (uintptr_t)host, count)) {
        *count = 1;
    } else {
        free(count);
        for_good = true;
        publish();
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static void unpin(const void *host) {
    pthread_mutex_lock(&lock);
    size_t *count = address_map_get(&pins, (uintptr_t)host);
    if (!count || !--*count) {
        free(address_map_remove(&pins, (uintptr_t)host));
        drop(host);
    }
    pthread_mutex_unlock(&lock);
}

static void note_unless_hip(hsa_status_t status, const void *pointer, const void *caller) {
    if (status == HSA_STATUS_SUCCESS && !address_is_in(caller, (const char *const[]){"libamdhip64", NULL}))
        fine_grained_note(pointer);
}
#define NOTE_UNLESS_HIP(status, pointer)                                                                               \
    (note_unless_hip(status, (status) == HSA_STATUS_SUCCESS ? (pointer) : NULL, __builtin_return_address(0)), (status))

HSA_HOOK(hsa_status_t, hsa_amd_memory_pool_allocate,
         (hsa_amd_memory_pool_t pool, size_t size, uint32_t flags, void **pointer)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_memory_pool_allocate)(pool, size, flags, pointer);
    return NOTE_UNLESS_HIP(status, *pointer);
}

HSA_HOOK(hsa_status_t, hsa_memory_allocate, (hsa_region_t region, size_t size, void **pointer)) {
    hsa_status_t status = HSA_NEXT(hsa_memory_allocate)(region, size, pointer);
    return NOTE_UNLESS_HIP(status, *pointer);
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_lock_to_pool,
         (void *host, size_t size, hsa_agent_t *agents, int agent_count, hsa_amd_memory_pool_t pool, uint32_t flags,
          void **pointer)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_memory_lock_to_pool)(host, size, agents, agent_count, pool, flags, pointer);
    pinned(status, host);
    return NOTE_UNLESS_HIP(status, host);
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_lock,
         (void *host, size_t size, hsa_agent_t *agents, int agent_count, void **pointer)) {
    return pinned(HSA_NEXT(hsa_amd_memory_lock)(host, size, agents, agent_count, pointer), host);
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_unlock, (void *host)) {
    unpin(host);
    return HSA_NEXT(hsa_amd_memory_unlock)(host);
}

HSA_HOOK(hsa_status_t, hsa_amd_ipc_memory_attach,
         (const hsa_amd_ipc_memory_t *handle, size_t size, uint32_t agent_count, const hsa_agent_t *agents,
          void **pointer)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_ipc_memory_attach)(handle, size, agent_count, agents, pointer);
    if (status == HSA_STATUS_SUCCESS)
        fine_grained_note(*pointer);
    return status;
}

#define FORGETTING_HOOK(name)                                                                                          \
    HSA_HOOK(hsa_status_t, name, (void *pointer)) {                                                                    \
        forget(pointer);                                                                                               \
        return HSA_NEXT(name)(pointer);                                                                                \
    }
FORGETTING_HOOK(hsa_amd_memory_pool_free)
FORGETTING_HOOK(hsa_memory_free)
FORGETTING_HOOK(hsa_amd_ipc_memory_detach)

// Managed memory, where the kernel driver shares the process's own pages.
HSA_HOOK(hsa_status_t, hsa_amd_svm_attributes_set,
         (void *pointer, size_t size, hsa_amd_svm_attribute_pair_t *attributes, size_t count)) {
    fine_grained_note_for_good();
    return HSA_NEXT(hsa_amd_svm_attributes_set)(pointer, size, attributes, count);
}

// Through the public function, since `pool` may be a virtual GPU's.
HSA_HOOK(hsa_status_t, hsa_amd_vmem_handle_create,
         (hsa_amd_memory_pool_t pool, size_t size, hsa_amd_memory_type_t type, uint64_t flags,
          hsa_amd_vmem_alloc_handle_t *handle)) {
    uint32_t pool_flags = 0;
    REAL(rocr, hsa_amd_memory_pool_get_info)(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &pool_flags);
    if (!(pool_flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED))
        fine_grained_note_for_good();
    return HSA_NEXT(hsa_amd_vmem_handle_create)(pool, size, type, flags, handle);
}

// Nothing tells what an imported handle stands for.
HSA_HOOK(hsa_status_t, hsa_amd_vmem_import_shareable_handle, (int descriptor, hsa_amd_vmem_alloc_handle_t *handle)) {
    fine_grained_note_for_good();
    return HSA_NEXT(hsa_amd_vmem_import_shareable_handle)(descriptor, handle);
}

struct fabric_handle {
    uint8_t bytes[16];
};

HSA_HOOK(hsa_status_t, hsa_amd_vmem_import_fabric_handle,
         (struct fabric_handle fabric, hsa_amd_vmem_alloc_handle_t *handle)) {
    fine_grained_note_for_good();
    return HSA_NEXT(hsa_amd_vmem_import_fabric_handle)(fabric, handle);
}

// HIP gives each `__managed__` variable of a module its memory as it loads it, and reads the first value from here.
HSA_HOOK(hsa_status_t, hsa_executable_get_symbol_by_name,
         (hsa_executable_t executable, const char *name, const hsa_agent_t *agent, hsa_executable_symbol_t *symbol)) {
    hsa_status_t status = HSA_NEXT(hsa_executable_get_symbol_by_name)(executable, name, agent, symbol);
    const char *suffix = status == HSA_STATUS_SUCCESS ? strrchr(name, '.') : NULL;
    if (suffix && !strcmp(suffix, ".managed"))
        fine_grained_note_for_good();
    return status;
}

static bool is_apu(const struct chip *chip) { return isa_target_named(chip->name)->features & ISA_IS_APU; }

unsigned kernel_survey_atomics(const struct chip *chip, struct kernel *kernel) {
    uint64_t generation = modules_generation;
    unsigned kinds = 0;
    if (chip->supported && emu_drops_atomics(chip->name)) {
        const struct emu_kernel *metadata = kernel_metadata(kernel, NULL);
        if (metadata)
            kinds = calls_survey_atomics(chip, kernel);
        else
            log_warn_once("cannot read a kernel's code object, so its atomics on fine-grained memory are not checked");
        if (is_apu(chip))
            kinds &= ~EMU_INTEGER_ATOMICS;
    }
    kernel->droppable_atomics = generation << 32 | kinds;
    return kinds;
}

static hsa_status_t check_link(hsa_amd_memory_pool_t pool, void *context) {
    const struct chip *chip = context;
    hsa_amd_memory_pool_link_info_t links[8];
    uint32_t hops = 0;
    __auto_type get_info = HSA(hsa_amd_agent_memory_pool_get_info);
    get_info(chip->agent, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS, &hops);
    if (hops && hops <= sizeof links / sizeof *links &&
        get_info(chip->agent, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, links) == HSA_STATUS_SUCCESS &&
        !(links[0].atomic_support_32bit && links[0].atomic_support_64bit))
        chip_without_pcie_atomics = chip;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t check_links_to_host(hsa_agent_t agent, void *chip) {
    return chip_of_agent(agent) ? HSA_STATUS_SUCCESS : HSA(hsa_amd_agent_iterate_memory_pools)(agent, check_link, chip);
}

void fine_grained_start(void) {
    bool needed = false;
    for (struct chip *chip = chips; settings()->atomics && chip < chips + chip_count; chip++) {
        if (!chip->supported || !emu_drops_atomics(chip->name))
            continue;
        needed = true;
        if (!is_apu(chip))
            HSA(hsa_iterate_agents)(check_links_to_host, chip);
    }
    if (!needed)
        return;
    HSA_INSTALL(hsa_amd_memory_pool_allocate);
    HSA_INSTALL(hsa_memory_allocate);
    HSA_INSTALL(hsa_amd_memory_lock_to_pool);
    HSA_INSTALL(hsa_amd_memory_lock);
    HSA_INSTALL(hsa_amd_ipc_memory_attach);
    HSA_INSTALL(hsa_amd_memory_pool_free);
    HSA_INSTALL(hsa_memory_free);
    HSA_INSTALL(hsa_amd_memory_unlock);
    HSA_INSTALL(hsa_amd_ipc_memory_detach);
    HSA_INSTALL(hsa_amd_svm_attributes_set);
    HSA_INSTALL(hsa_amd_vmem_handle_create);
    HSA_INSTALL(hsa_amd_vmem_import_shareable_handle);
    HSA_INSTALL(hsa_amd_vmem_import_fabric_handle);
    HSA_INSTALL(hsa_executable_get_symbol_by_name);

    // With XNACK on, kernels reach all that malloc returns.
    bool reaches_all = false;
    HSA(hsa_system_get_info)((hsa_system_info_t)HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT, &reaches_all);
    pthread_mutex_lock(&lock);
    watching = true;
    for_good |= reaches_all;
    publish();
    pthread_mutex_unlock(&lock);
}

// What is still held stays counted, which errs on the safe side if ROCr starts again.
void fine_grained_stop(void) {
    pthread_mutex_lock(&lock);
    watching = false;
    chip_without_pcie_atomics = NULL;
    publish();
    pthread_mutex_unlock(&lock);
}
