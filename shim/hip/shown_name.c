// Decides which callers see a device under its sibling's name.
//
// Some template libraries are tuned twice: on the device by the target of the build, and on the host by the device's
// name. If the two differ, rocPRIM launches an instance that has no body, or a grid that is cut for other tiles, and
// reports no error. So a program or library that holds one of them, and only the sibling's code, is told that name.
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "shim/hip/hip.h"
#include "shim/hsa/siblings.h"
#include "shim/private_copy.h"

// How the names of their kernels begin: rocRAND's and Composable Kernel's. The host's side registers each by name.
static const char *const other_tuned_kernels[] = {"_ZN12rocrand_impl", "_ZN2ck", "_ZN7ck_tile"};

// rocPRIM keeps the answer in a variable. If that is exported, a library with the GPU's own code may read it too.
#define ROCPRIM_CACHE "10arch_cache"

struct caller {
    uintptr_t address;
    const char *path;
    unsigned long long unloads; // of any object so far. Until the next, `path` tells one object from all others
};

static int find_caller(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    struct caller *caller = context;
    if (!object_holds(object, caller->address))
        return 0;
    caller->path = *object->dlpi_name ? object->dlpi_name : "/proc/self/exe";
    caller->unloads = object->dlpi_subs;
    return 1;
}

static bool is_tuned_for_sibling(const void *file, size_t size, const struct chip *chip) {
    if (!emu_has_only_siblings_code(file, size, chip->id))
        return false;
    if (memmem(file, size, ROCPRIM_KERNELS, strlen(ROCPRIM_KERNELS))) {
        bool may_be_told = !emu_links_by_name(file, size, ROCPRIM_CACHE);
        sibling_note_rocprim(chip, may_be_told);
        return may_be_told;
    }
    for (size_t index = 0; index < sizeof other_tuned_kernels / sizeof *other_tuned_kernels; index++)
        if (memmem(file, size, other_tuned_kernels[index], strlen(other_tuned_kernels[index])))
            return true;
    return false;
}

static bool read_verdict(const char *path, const struct chip *chip) {
    size_t size;
    void *file = map_whole_file(path, &size);
    bool is_tuned = file && is_tuned_for_sibling(file, size, chip);
    if (file)
        munmap(file, size);
    if (is_tuned)
        sibling_announce(chip, path);
    return is_tuned;
}

static bool caller_is_tuned_for_sibling(const struct chip *chip) {
    enum { REMEMBERED = 64 };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct verdict {
        const char *path;
        unsigned long long unloads;
        const struct chip *chip;
        bool is_tuned;
    } verdicts[REMEMBERED];
    static unsigned count;
    struct caller caller = {.address = (uintptr_t)(traced_caller ?: HOOK_CALLER(hip))};
    if (!dl_iterate_phdr(find_caller, &caller))
        return false;
    struct verdict verdict = {0};
    pthread_mutex_lock(&lock);
    for (const struct verdict *known = verdicts; known < verdicts + REMEMBERED; known++)
        if (known->path == caller.path && known->unloads == caller.unloads && known->chip == chip)
            verdict = *known;
    pthread_mutex_unlock(&lock);
    if (verdict.path)
        return verdict.is_tuned;
    verdict = (struct verdict){caller.path, caller.unloads, chip, read_verdict(caller.path, chip)};
    pthread_mutex_lock(&lock);
    verdicts[count++ % REMEMBERED] = verdict;
    pthread_mutex_unlock(&lock);
    return verdict.is_tuned;
}

// The names of siblings are equally long, so the modes that follow stay in place.
void hip_show_name(int device, char *name) {
    const struct gpu *gpu = hip_device_gpu(device);
    const struct isa_target *sibling = gpu ? sibling_in_use(gpu->chip) : NULL;
    if (!sibling || isa_target_named(name) != gpu->chip->target)
        return;
    int saved_errno = errno;
    if (caller_is_tuned_for_sibling(gpu->chip) || caller_has_only_siblings_blas_files(gpu->chip))
        memcpy(name, sibling->name, strlen(sibling->name));
    errno = saved_errno;
}
