// Loads modules and libraries that have code only for a sibling of the GPU.
//
// HIP rejects code for another target before ROCr sees it, so it is given a copy that is labelled for the GPU. The
// packet hook knows such a copy by its header, and passes, mends or refuses each of its kernels.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "shim/hip/hip.h"
#include "shim/hsa/modules.h"
#include "shim/hsa/siblings.h"
#include "shim/private_copy.h"

// HIP reads the image for as long as its module lives.
struct copy {
    struct copy *next;
    void *image;
    hipModule_t module;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct copy *_Atomic copies;

THREAD_LOCAL bool loading_module;

static bool wants_retargeting(void) {
    const struct gpu *gpu = settings()->siblings ? hip_current_gpu() : NULL;
    return gpu && sibling_in_use(gpu->chip);
}

// A module is for the current device. A library is for the one that is current at its first use.
enum load_kind { MODULE, LIBRARY };

// NULL if HIP is to get the image as it is. One that cannot be read is HIP's to reject.
static struct copy *retarget(const void *image, size_t size, enum load_kind kind) {
    const struct chip *chip = hip_current_gpu()->chip;
    void *retargeted = emu_sibling_code(image, size, chip->id).bytes;
    if (retargeted && kind == LIBRARY) {
        free(retargeted);
        retargeted = bundle_for_all_gpus(image, size).bytes;
    }
    struct copy *copy = retargeted && hip_need_hook() ? calloc(1, sizeof *copy) : NULL;
    if (!copy) {
        free(retargeted);
        return NULL;
    }
    sibling_announce(chip, "a module");
    copy->image = retargeted;
    return copy;
}

static struct copy *copy_of_image(const void *image, enum load_kind kind) {
    return image && wants_retargeting() ? retarget(image, emu_image_size(image), kind) : NULL;
}

static struct copy *copy_of_file(const char *path, enum load_kind kind) {
    size_t size;
    void *image = path && wants_retargeting() ? map_whole_file(path, &size) : NULL;
    if (!image)
        return NULL;
    struct copy *copy = retarget(image, size, kind);
    munmap(image, size);
    return copy;
}

static void discard(struct copy *copy) {
    if (copy)
        free(copy->image);
    free(copy);
}

static hipError_t loaded(hipError_t result, struct copy *copy, const hipModule_t *module) {
    if (!copy || result != hipSuccess) {
        discard(copy);
        return result;
    }
    copy->module = *module;
    pthread_mutex_lock(&lock);
    copy->next = copies;
    copies = copy;
    pthread_mutex_unlock(&lock);
    return result;
}

// The copy leaves the list before HIP frees the handle, which another thread's load may then be given.
static struct copy *detach(hipModule_t module) {
    if (!copies)
        return NULL;
    pthread_mutex_lock(&lock);
    struct copy *copy = copies, *previous = NULL;
    for (; copy && copy->module != module; copy = copy->next)
        previous = copy;
    if (copy && previous)
        previous->next = copy->next;
    else if (copy)
        copies = copy->next;
    pthread_mutex_unlock(&lock);
    return copy;
}

static hipError_t unloaded(hipError_t result, struct copy *copy) {
    if (result == hipSuccess)
        discard(copy);
    else if (copy)
        loaded(hipSuccess, copy, &copy->module);
    return result;
}

static void begin_load(void) {
    loading_module = true;
    loading_for = caller_is_xla() ? MAKER_XLA : MAKER_OTHER;
    static_lds_begin_module();
}

static hipError_t end_load(hipError_t result, struct copy *copy, const hipModule_t *module) {
    loading_module = false;
    loading_for = MAKER_OTHER;
    static_lds_end_module(result == hipSuccess ? *module : NULL);
    return loaded(result, copy, module);
}
#define LOAD(call, copy, module) (begin_load(), end_load(call, copy, module))

HIP_HOOK(hipModuleLoadData, (hipModule_t * module, const void *image), (module, image)) {
    struct copy *copy = copy_of_image(image, MODULE);
    return LOAD(NEXT(hipModuleLoadData)(module, copy ? copy->image : image), copy, module);
}

HIP_HOOK(hipModuleLoadDataEx,
         (hipModule_t * module, const void *image, unsigned count, hipJitOption *options, void **values),
         (module, image, count, options, values)) {
    struct copy *copy = copy_of_image(image, MODULE);
    return LOAD(NEXT(hipModuleLoadDataEx)(module, copy ? copy->image : image, count, options, values), copy, module);
}

HIP_HOOK(hipModuleLoadFatBinary, (hipModule_t * module, const void *image), (module, image)) {
    struct copy *copy = copy_of_image(image, MODULE);
    return LOAD(NEXT(hipModuleLoadFatBinary)(module, copy ? copy->image : image), copy, module);
}

HIP_HOOK(hipModuleLoad, (hipModule_t * module, const char *path), (module, path)) {
    struct copy *copy = copy_of_file(path, MODULE);
    return LOAD(copy ? HIP(hipModuleLoadData)(module, copy->image) : NEXT(hipModuleLoad)(module, path), copy, module);
}

HIP_HOOK(hipModuleUnload, (hipModule_t module), (module)) {
    struct copy *copy = detach(module);
    static_lds_forget_module(module);
    return unloaded(NEXT(hipModuleUnload)(module), copy);
}

// A library is loaded at its first use. Its handle and options are pointers, which ROCm 6's headers do not declare.
#define LIBRARY_OPTIONS                                                                                                \
    void *jit_options, void **jit_values, unsigned jit_count, void *options, void **values, unsigned count
#define LIBRARY_OPTION_NAMES jit_options, jit_values, jit_count, options, values, count

HIP_HOOK_SYMBOL(load_library, "hipLibraryLoadData", (hipModule_t * library, const void *image, LIBRARY_OPTIONS),
                (library, image, LIBRARY_OPTION_NAMES)) {
    struct copy *copy = copy_of_image(image, LIBRARY);
    return loaded(NEXT(load_library)(library, copy ? copy->image : image, LIBRARY_OPTION_NAMES), copy, library);
}

HIP_HOOK_SYMBOL(load_library_file, "hipLibraryLoadFromFile", (hipModule_t * library, const char *path, LIBRARY_OPTIONS),
                (library, path, LIBRARY_OPTION_NAMES)) {
    struct copy *copy = copy_of_file(path, LIBRARY);
    return loaded(copy ? NEXT(load_library)(library, copy->image, LIBRARY_OPTION_NAMES)
                       : NEXT(load_library_file)(library, path, LIBRARY_OPTION_NAMES),
                  copy, library);
}

HIP_HOOK_SYMBOL(unload_library, "hipLibraryUnload", (hipModule_t library), (library)) {
    struct copy *copy = detach(library);
    return unloaded(NEXT(unload_library)(library), copy);
}
