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

struct host {
    uintptr_t address;
    const char *path;
    unsigned long long unloads; // of any object so far. Until the next, `path` tells one object from all others
};

static int find_host(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    struct host *host = context;
    if (!object_holds(object, host->address))
        return 0;
    host->path = *object->dlpi_name ? object->dlpi_name : "/proc/self/exe";
    host->unloads = object->dlpi_subs;
    return 1;
}

enum tuning { NOT_TUNED, BY_ROCPRIM, BY_OTHERS };

static bool holds(const void *bytes, size_t size, const char *text) { return memmem(bytes, size, text, strlen(text)); }

static enum tuning tuning_for_sibling(const void *file, size_t size, const struct chip *chip) {
    if (!emu_has_only_siblings_code(file, size, chip->id))
        return NOT_TUNED;
    if (holds(file, size, ROCPRIM_KERNELS))
        return emu_links_by_name(file, size, ROCPRIM_CACHE) ? NOT_TUNED : BY_ROCPRIM;
    for (size_t index = 0; index < sizeof other_tuned_kernels / sizeof *other_tuned_kernels; index++)
        if (holds(file, size, other_tuned_kernels[index]))
            return BY_OTHERS;
    return NOT_TUNED;
}

static enum tuning read_tuning(const char *path, const struct chip *chip) {
    size_t size;
    void *file = map_whole_file(path, &size);
    if (!file)
        return NOT_TUNED;
    enum tuning tuning = tuning_for_sibling(file, size, chip);
    munmap(file, size);
    if (tuning)
        sibling_announce(chip, path);
    return tuning;
}

// Of the program or library that holds `address`.
static enum tuning tuning_at(const void *address, const struct chip *chip) {
    enum { REMEMBERED = 64 };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct verdict {
        const char *path;
        unsigned long long unloads;
        const struct chip *chip;
        enum tuning tuning;
    } verdicts[REMEMBERED];
    static unsigned count;
    struct host host = {.address = (uintptr_t)address};
    if (!dl_iterate_phdr(find_host, &host))
        return NOT_TUNED;
    struct verdict verdict = {0};
    pthread_mutex_lock(&lock);
    for (const struct verdict *known = verdicts; known < verdicts + REMEMBERED; known++)
        if (known->path == host.path && known->unloads == host.unloads && known->chip == chip)
            verdict = *known;
    pthread_mutex_unlock(&lock);
    if (verdict.path)
        return verdict.tuning;
    verdict = (struct verdict){host.path, host.unloads, chip, read_tuning(host.path, chip)};
    pthread_mutex_lock(&lock);
    verdicts[count++ % REMEMBERED] = verdict;
    pthread_mutex_unlock(&lock);
    return verdict.tuning;
}

void hip_check_host_of(const void *fat_binary, const void *code, size_t size, const struct chip *chip) {
    if (holds(code, size, ROCPRIM_KERNELS) && tuning_at(fat_binary, chip) != BY_ROCPRIM)
        sibling_note_rocprim(chip, false);
}

// The names of siblings are equally long, so the modes that follow stay in place.
void hip_show_name(int device, char *name) {
    const struct gpu *gpu = hip_device_gpu(device);
    const struct isa_target *sibling = gpu ? sibling_in_use(gpu->chip) : NULL;
    if (!sibling || isa_target_named(name) != gpu->chip->target)
        return;
    int saved_errno = errno;
    enum tuning tuning = tuning_at(traced_caller ?: HOOK_CALLER(hip), gpu->chip);
    if (tuning == BY_ROCPRIM)
        sibling_note_rocprim(gpu->chip, true);
    if (tuning || caller_has_only_siblings_blas_files(gpu->chip))
        memcpy(name, sibling->name, strlen(sibling->name));
    errno = saved_errno;
}
