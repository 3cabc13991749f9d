// Loads gfx942 modules on gfx950.
//
// HIP rejects code for another target before ROCr sees it, so it is given a copy that is labelled gfx950. The packet
// hook knows such a copy by its header, and has each of its kernels rewritten or refused.
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "isa.h"
#include "shim/hip/hip.h"
#include "shim/hsa/modules.h"
#include "shim/log.h"

// HIP reads the image for as long as its module lives.
struct copy {
    struct copy *next;
    void *image;
    hipModule_t module;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct copy *_Atomic copies;

// Any code but gfx942's leaves `*copy` NULL.
static bool retarget_chosen(void *copy, const char *id, const void *image, size_t size) {
    struct emu_refusal refusal;
    (void)id;
    *(void **)copy = emu_retarget(image, size, &refusal);
    return false;
}

// ROCr's name for the current GPU's instruction set has its sramecc and xnack modes. HIP chooses by the same.
static bool find_target_id(char *id, size_t size) {
    const struct gpu *gpu = hip_current_gpu();
    hsa_isa_t isa;
    uint32_t length;
    return gpu && HSA(hsa_agent_get_info)(gpu->chip->agent, HSA_AGENT_INFO_ISA, &isa) == HSA_STATUS_SUCCESS &&
           HSA(hsa_isa_get_info_alt)(isa, HSA_ISA_INFO_NAME_LENGTH, &length) == HSA_STATUS_SUCCESS && length < size &&
           HSA(hsa_isa_get_info_alt)(isa, HSA_ISA_INFO_NAME, id) == HSA_STATUS_SUCCESS;
}

static bool wants_retargeting(void) {
    const struct gpu *gpu = settings()->tf32 != TF32_SETTING_OFF ? hip_current_gpu() : NULL;
    return gpu && packet_hook_is_live() && gpu->chip->target && gpu->chip->target->generation == ISA_GFX950;
}

// NULL if HIP is to get the image as it is. One that cannot be read is HIP's to reject.
static struct copy *retarget(const void *image, size_t size) {
    char id[128] = "";
    void *retargeted = NULL;
    struct emu_refusal refusal;
    if (find_target_id(id, sizeof id))
        emu_for_each_code_object(image, size, id, retarget_chosen, (void *)&retargeted, &refusal);
    struct copy *copy = retargeted && hip_prove_hook(0) ? calloc(1, sizeof *copy) : NULL;
    if (!copy) {
        free(retargeted);
        return NULL;
    }
    log_info("a module has code for gfx942 but none for gfx950: its kernels will be rewritten");
    copy->image = retargeted;
    return copy;
}

static struct copy *copy_of_image(const void *image) {
    return image && wants_retargeting() ? retarget(image, emu_image_size(image)) : NULL;
}

static struct copy *copy_of_file(const char *path) {
    int file = path && wants_retargeting() ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return NULL;
    struct stat status;
    void *image = fstat(file, &status) ? MAP_FAILED : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (image == MAP_FAILED)
        return NULL;
    struct copy *copy = retarget(image, status.st_size);
    munmap(image, status.st_size);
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
    loading_for = caller_is_xla() ? MAKER_XLA : MAKER_OTHER;
    static_lds_begin_module();
}

static hipError_t end_load(hipError_t result, struct copy *copy, const hipModule_t *module) {
    loading_for = MAKER_OTHER;
    static_lds_end_module(result == hipSuccess ? *module : NULL);
    return loaded(result, copy, module);
}
#define LOAD(call, copy, module) (begin_load(), end_load(call, copy, module))

HIP_HOOK(hipModuleLoadData, (hipModule_t * module, const void *image), (module, image)) {
    struct copy *copy = copy_of_image(image);
    return LOAD(NEXT(hipModuleLoadData)(module, copy ? copy->image : image), copy, module);
}

HIP_HOOK(hipModuleLoadDataEx,
         (hipModule_t * module, const void *image, unsigned count, hipJitOption *options, void **values),
         (module, image, count, options, values)) {
    struct copy *copy = copy_of_image(image);
    return LOAD(NEXT(hipModuleLoadDataEx)(module, copy ? copy->image : image, count, options, values), copy, module);
}

HIP_HOOK(hipModuleLoadFatBinary, (hipModule_t * module, const void *image), (module, image)) {
    struct copy *copy = copy_of_image(image);
    return LOAD(NEXT(hipModuleLoadFatBinary)(module, copy ? copy->image : image), copy, module);
}

HIP_HOOK(hipModuleLoad, (hipModule_t * module, const char *path), (module, path)) {
    struct copy *copy = copy_of_file(path);
    return LOAD(copy ? HIP(hipModuleLoadData)(module, copy->image) : NEXT(hipModuleLoad)(module, path), copy, module);
}

HIP_HOOK(hipModuleUnload, (hipModule_t module), (module)) {
    struct copy *copy = detach(module);
    static_lds_forget_module(module);
    return unloaded(NEXT(hipModuleUnload)(module), copy);
}
