// Keeps count of the program's fine-grained memory. Inside a hook of HIP's, shim/hip/fine_grained.c tells what is the
// program's. Calls can bypass those hooks, so elsewhere all counts but what is known to be HIP's own.
#include "shim/hsa/fine_grained.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim/hip_library.h"
#include "shim/hsa/guards.h"
#include "shim/hsa/under_way.h"
#include "shim/hsa/virtual_memory.h"
#include "shim/log.h"

enum place { ON_DEVICE, ON_HOST, PLACES };

struct pin {
    size_t count;
    struct emu_range range; // as the GPU sees it, if it is fine-grained
};

_Atomic unsigned atomics_at_risk;
THREAD_LOCAL bool thread_allocates_for_shim;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct address_map held; // an allocation's base, to its place's entry in `counts`
static struct address_map pins; // a host address, to its `struct pin`
static size_t counts[PLACES];
static atomic_bool for_good, hip_has_started;
static _Atomic unsigned newly_at_risk;
static bool watching, guarding;

// Only PCIe drops integer atomics, and it lies between a GPU and all memory but its own.
static void publish(void) {
    bool behind_pcie = for_good || counts[ON_HOST] || (counts[ON_DEVICE] && chip_count > 1);
    unsigned kinds = behind_pcie ? EMU_DROPPABLE_ATOMICS : counts[ON_DEVICE] ? EMU_FLOAT_ATOMICS : 0;
    kinds = watching ? kinds | (behind_pcie && guarding ? EMU_ANY_ATOMICS : 0) : 0;
    newly_at_risk |= kinds & ~atomic_exchange(&atomics_at_risk, kinds);
}

// Before the program can hand the memory to a launch that was planned without it.
static void await_earlier_launches(void) {
    under_way_note_risk(&newly_at_risk);
    under_way_await();
}

static bool describe(const void *pointer, hsa_amd_pointer_info_t *info) {
    *info = (hsa_amd_pointer_info_t){.size = sizeof *info};
    return HSA(hsa_amd_pointer_info)(pointer, info, NULL, NULL, NULL) == HSA_STATUS_SUCCESS &&
           info->type != HSA_EXT_POINTER_TYPE_UNKNOWN;
}

static bool is_fine(uint32_t flags) { return !(flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED); }

// Through the table, since `pool` may be a virtual GPU's.
static __typeof__(hsa_amd_memory_pool_get_info) *ask_pool;

static uint32_t flags_of(hsa_amd_memory_pool_t pool) {
    uint32_t flags = 0;
    ask_pool(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags);
    return flags;
}

static void tell_guards(const void *pointer, bool exists) {
    hsa_amd_pointer_info_t info;
    if (guarding && describe(pointer, &info))
        guards_set((uintptr_t)info.agentBaseAddress, info.sizeInBytes, exists && is_fine(info.global_flags),
                   chip_of_agent(info.agentOwner));
}

void fine_grained_note_for_good(void) {
    pthread_mutex_lock(&lock);
    for_good = true;
    publish();
    pthread_mutex_unlock(&lock);
    await_earlier_launches();
}

void fine_grained_note(const void *pointer) {
    if (!watching || !pointer)
        return;
    hsa_amd_pointer_info_t info;
    if (!describe(pointer, &info)) {
        fine_grained_note_for_good();
        return;
    }
    if (!is_fine(info.global_flags))
        return;
    bool locked = info.type == HSA_EXT_POINTER_TYPE_LOCKED;
    bool on_device = info.type == HSA_EXT_POINTER_TYPE_HSA && chip_of_agent(info.agentOwner);
    uint64_t base = (uintptr_t)(locked ? pointer : info.agentBaseAddress);
    size_t *count = &counts[on_device ? ON_DEVICE : ON_HOST];
    pthread_mutex_lock(&lock);
    if (!address_map_get(&held, base)) {
        ++*count;
        if (!address_map_put(&held, base, count))
            for_good = true;
    }
    publish();
    pthread_mutex_unlock(&lock);
    await_earlier_launches();
}

static void drop(const void *pointer) {
    size_t *count = address_map_remove(&held, (uintptr_t)pointer);
    if (count)
        --*count;
    publish();
}

// Before the memory goes, since its address may then be handed out again at once.
static void forget(const void *pointer) {
    tell_guards(pointer, false);
    if (!address_map_get(&held, (uintptr_t)pointer))
        return;
    pthread_mutex_lock(&lock);
    drop(pointer);
    pthread_mutex_unlock(&lock);
}

// HIP locks memory for its own copies too, from the start of a page, where the program may have registered some.
static void pin(const void *host, const void *for_gpu, size_t fine_bytes) {
    pthread_mutex_lock(&lock);
    struct pin *pin = address_map_get(&pins, (uintptr_t)host);
    if (!pin && (pin = calloc(1, sizeof *pin)) && !address_map_put(&pins, (uintptr_t)host, pin)) {
        free(pin);
        pin = NULL;
    }
    if (pin) {
        pin->count++;
        if (fine_bytes)
            pin->range = (struct emu_range){(uintptr_t)for_gpu, (uintptr_t)for_gpu + fine_bytes};
    } else {
        for_good = true;
        publish();
    }
    guards_set((uintptr_t)for_gpu, fine_bytes, true, NULL);
    pthread_mutex_unlock(&lock);
}

static void unpin(const void *host) {
    pthread_mutex_lock(&lock);
    struct pin *pin = address_map_get(&pins, (uintptr_t)host);
    if (pin && pin->count == 1)
        guards_set(pin->range.start, pin->range.end - pin->range.start, false, NULL);
    if (!pin || !--pin->count) {
        free(address_map_remove(&pins, (uintptr_t)host));
        drop(host);
    }
    pthread_mutex_unlock(&lock);
}

// Outside our hooks HIP takes fine-grained memory for two things of its own: arguments, and as it starts, a record for
// each device that launches on several of them use.
static bool is_hips_own(uint32_t flags, size_t size, const void *caller) {
    enum { DEVICE_RECORD_BYTES = 56 };
    if (!address_is_in(caller, (const char *const[]){"libamdhip64", NULL}))
        return false;
    if (flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT)
        return true;
    bool is_first = !atomic_exchange(&hip_has_started, true);
    return HOOK_CALLER(hip) || (is_first && size % DEVICE_RECORD_BYTES == 0);
}

static void note_unless_own(const void *pointer, uint32_t flags, size_t size, const void *caller) {
    if (is_fine(flags) && !is_hips_own(flags, size, caller) && !thread_allocates_for_shim)
        fine_grained_note(pointer);
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_pool_allocate,
         (hsa_amd_memory_pool_t pool, size_t size, uint32_t flags, void **pointer)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_memory_pool_allocate)(pool, size, flags, pointer);
    if (status == HSA_STATUS_SUCCESS) {
        tell_guards(*pointer, true);
        note_unless_own(*pointer, flags_of(pool), size, __builtin_return_address(0));
    }
    return status;
}

HSA_HOOK(hsa_status_t, hsa_memory_allocate, (hsa_region_t region, size_t size, void **pointer)) {
    hsa_status_t status = HSA_NEXT(hsa_memory_allocate)(region, size, pointer);
    if (status == HSA_STATUS_SUCCESS) {
        tell_guards(*pointer, true);
        fine_grained_note(*pointer);
    }
    return status;
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_lock_to_pool,
         (void *host, size_t size, hsa_agent_t *agents, int agent_count, hsa_amd_memory_pool_t pool, uint32_t flags,
          void **pointer)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_memory_lock_to_pool)(host, size, agents, agent_count, pool, flags, pointer);
    if (status == HSA_STATUS_SUCCESS) {
        uint32_t pool_flags = flags_of(pool);
        pin(host, *pointer, is_fine(pool_flags) ? size : 0);
        note_unless_own(host, pool_flags, size, __builtin_return_address(0));
    }
    return status;
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_lock,
         (void *host, size_t size, hsa_agent_t *agents, int agent_count, void **pointer)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_memory_lock)(host, size, agents, agent_count, pointer);
    if (status == HSA_STATUS_SUCCESS)
        pin(host, *pointer, 0);
    return status;
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_unlock, (void *host)) {
    under_way_judge();
    unpin(host);
    return HSA_NEXT(hsa_amd_memory_unlock)(host);
}

HSA_HOOK(hsa_status_t, hsa_amd_ipc_memory_attach,
         (const hsa_amd_ipc_memory_t *handle, size_t size, uint32_t agent_count, const hsa_agent_t *agents,
          void **pointer)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_ipc_memory_attach)(handle, size, agent_count, agents, pointer);
    if (status == HSA_STATUS_SUCCESS) {
        tell_guards(*pointer, true);
        fine_grained_note(*pointer);
    }
    return status;
}

#define FORGETTING_HOOK(name)                                                                                          \
    HSA_HOOK(hsa_status_t, name, (void *pointer)) {                                                                    \
        bool is_held = under_way_hold();                                                                               \
        forget(pointer);                                                                                               \
        hsa_status_t status = HSA_NEXT(name)(pointer);                                                                 \
        under_way_release(is_held);                                                                                    \
        return status;                                                                                                 \
    }
FORGETTING_HOOK(hsa_amd_memory_pool_free)
FORGETTING_HOOK(hsa_memory_free)
FORGETTING_HOOK(hsa_amd_ipc_memory_detach)

// Managed memory, where the kernel driver shares the process's own pages.
HSA_HOOK(hsa_status_t, hsa_amd_svm_attributes_set,
         (void *pointer, size_t size, hsa_amd_svm_attribute_pair_t *attributes, size_t count)) {
    fine_grained_note_for_good();
    hsa_status_t status = HSA_NEXT(hsa_amd_svm_attributes_set)(pointer, size, attributes, count);
    hsa_amd_svm_attribute_pair_t grain = {HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED};
    if (guarding && status == HSA_STATUS_SUCCESS) {
        HSA(hsa_amd_svm_attributes_get)(pointer, size, &grain, 1);
        guards_set((uintptr_t)pointer, size, grain.value != HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED, NULL);
    }
    return status;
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

// HIP's own buffers are among a launch's hidden arguments, and are not counted. ROCr knows nothing of managed memory,
// or of what XNACK reaches. But that is mapped in this process, and a number is not.
bool fine_grained_may_lie_at(void *pointer, struct emu_range *allocation) {
    bool is_fine_mapping;
    if (virtual_memory_holds((uintptr_t)pointer, &is_fine_mapping))
        return is_fine_mapping;
    hsa_amd_pointer_info_t info;
    if (describe(pointer, &info)) {
        uint64_t base = (uintptr_t)info.agentBaseAddress;
        bool is_fine_grained = is_fine(info.global_flags), is_allocated = info.type == HSA_EXT_POINTER_TYPE_HSA;
        bool counts_as_held = for_good || !is_allocated || address_map_get(&held, base);
        if (allocation && is_allocated && (!is_fine_grained || address_map_get(&held, base)))
            *allocation = (struct emu_range){base, base + info.sizeInBytes};
        return is_fine_grained && counts_as_held;
    }
    return for_good &&
           !mincore((char *)pointer - (uintptr_t)pointer % (uintptr_t)getpagesize(), 1, &(unsigned char){0});
}

void fine_grained_start(void) {
    bool needed = false;
    for (const struct chip *chip = chips; settings()->atomics && chip < chips + chip_count; chip++)
        needed |= chip->supported && emu_drops_atomics(chip->name);
    if (!needed)
        return;
    guarding = guards_start();
    ask_pool = hsa_current(SLOT_hsa_amd_memory_pool_get_info);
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
    virtual_memory_start();
    HSA_INSTALL(hsa_executable_get_symbol_by_name);

    // With XNACK on, kernels reach all that malloc returns.
    bool reaches_all = false;
    HSA(hsa_system_get_info)((hsa_system_info_t)HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT, &reaches_all);
    pthread_mutex_lock(&lock);
    watching = true;
    publish();
    pthread_mutex_unlock(&lock);
    if (reaches_all)
        fine_grained_note_for_good();
    if (reaches_all && guarding)
        log_warn("a GPU has no PCIe atomics, and XNACK is on: an atomic on memory from malloc is dropped unseen if the "
                 "driver cannot move that page to the GPU. HSA_XNACK=0 makes that an error");
}

// What is still held stays counted, which errs on the safe side if ROCr starts again.
void fine_grained_stop(void) {
    under_way_stop();
    guards_stop();
    pthread_mutex_lock(&lock);
    watching = guarding = hip_has_started = false;
    publish();
    pthread_mutex_unlock(&lock);
}
