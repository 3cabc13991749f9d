// Makes and drops the records of launched kernels.
#include "shim/hsa/kernels.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "shim/hsa/calls.h"
#include "shim/hsa/dump.h"
#include "shim/hsa/faults.h"
#include "shim/hsa/guards.h"
#include "shim/hsa/hostcalls.h"
#include "shim/hsa/modules.h"
#include "shim/hsa/rewrites.h"
#include "shim/hsa/under_way.h"
#include "shim/hsa/variants.h"

struct address_map launched_kernels;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct code_object *objects;

static bool holds(const struct code_object *object, uint64_t handle) {
    return object->size >= DESCRIPTOR_BYTES && handle - object->base <= object->size - DESCRIPTOR_BYTES;
}

struct search {
    uint64_t handle;
    struct code_object found;
};

static hsa_status_t check_loaded(hsa_executable_t executable, hsa_loaded_code_object_t loaded, void *context) {
    struct search *search = context;
    struct code_object *object = &search->found;
    *object = (struct code_object){.executable = executable};
    __auto_type get_info = hsa_loader.hsa_ven_amd_loader_loaded_code_object_get_info;
    get_info(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE, &object->base);
    get_info(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE, &object->size);
    return holds(object, search->handle) ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

static struct code_object *object_holding(uint64_t handle) {
    struct code_object *object = objects;
    while (object && !holds(object, handle))
        object = object->next;
    if (object)
        return object;

    struct search search = {.handle = handle};
    hsa_executable_t executable;
    if (hsa_loader.hsa_ven_amd_loader_query_executable((void *)handle, &executable) != HSA_STATUS_SUCCESS)
        return NULL;
    hsa_loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects(executable, check_loaded, &search);
    if (holds(&search.found, handle))
        hsa_loader.hsa_ven_amd_loader_query_host_address((void *)search.found.base, &search.found.segments);
    if (!search.found.segments || !(object = malloc(sizeof *object)))
        return NULL;
    *object = search.found;
    object->next = objects;
    return objects = object;
}

static struct kernel *add_kernel(struct code_object *object, uint64_t handle) {
    static uint64_t serial;
    struct kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return NULL;
    const char *descriptor = (const char *)object->segments + (handle - object->base);
    memcpy(&kernel->static_lds, descriptor, sizeof kernel->static_lds);
    kernel->built_for = emu_retargeted_from(object->segments, object->size);
    kernel->serial = ++serial;
    kernel->handle = handle;
    kernel->object = object;
    kernel->next = object->kernels;
    if (!address_map_put(&launched_kernels, handle, kernel)) {
        free(kernel);
        return NULL;
    }
    return object->kernels = kernel;
}

struct kernel *kernel_first_launch(uint64_t handle) {
    pthread_mutex_lock(&lock);
    struct kernel *kernel = address_map_get(&launched_kernels, handle);
    struct code_object *object = kernel || !handle ? NULL : object_holding(handle);
    if (object)
        kernel = add_kernel(object, handle);
    pthread_mutex_unlock(&lock);
    return kernel;
}

struct kernel *kernel_by_low_half(uint32_t half) {
    struct kernel *kernel = NULL;
    pthread_mutex_lock(&lock);
    for (const struct code_object *object = objects; object && !kernel; object = object->next)
        for (kernel = object->kernels; kernel && (uint32_t)kernel->handle != half;)
            kernel = kernel->next;
    pthread_mutex_unlock(&lock);
    return kernel;
}

static const struct emu_kernel *read_metadata(struct kernel *kernel, struct emu_refusal *refusal) {
    struct code_object *object = kernel->object;
    if (object->parse_failure) {
        *refusal = *object->parse_failure;
        return NULL;
    }
    if (!object->parsed && !(object->parsed = emu_object_open_loaded(object->segments, object->size, refusal))) {
        if ((object->parse_failure = malloc(sizeof *refusal)))
            *object->parse_failure = *refusal;
        return NULL;
    }
    const struct emu_kernel *metadata = emu_kernel_by_descriptor(object->parsed, kernel->handle - object->base);
    if (!metadata)
        *refusal = (struct emu_refusal){.cause = "its code object's metadata does not list it"};
    return metadata;
}

const struct emu_kernel *kernel_metadata(struct kernel *kernel, struct emu_refusal *refusal) {
    const struct emu_kernel *metadata = kernel->metadata;
    if (metadata)
        return metadata;
    struct emu_refusal unwanted;
    pthread_mutex_lock(&lock);
    kernel->metadata = metadata = read_metadata(kernel, refusal ? refusal : &unwanted);
    pthread_mutex_unlock(&lock);
    return metadata;
}

const char *kernel_name(struct kernel *kernel) {
    const struct emu_kernel *metadata = kernel ? kernel_metadata(kernel, NULL) : NULL;
    return metadata ? metadata->name : "(unnamed)";
}

// Takes the objects of one executable, or of all, out of reach of new launches.
static struct code_object *detach_objects(const hsa_executable_t *executable) {
    struct code_object *detached = NULL;
    pthread_mutex_lock(&lock);
    for (struct code_object **link = &objects, *object; (object = *link);) {
        if (executable && object->executable.handle != executable->handle) {
            link = &object->next;
            continue;
        }
        for (struct kernel *kernel = object->kernels; kernel; kernel = kernel->next)
            address_map_remove(&launched_kernels, kernel->handle);
        *link = object->next;
        object->next = detached;
        detached = object;
    }
    pthread_mutex_unlock(&lock);
    return detached;
}

static void free_objects(struct code_object *object) {
    for (struct code_object *next; object; object = next) {
        for (struct kernel *kernel; (kernel = object->kernels); free(kernel)) {
            object->kernels = kernel->next;
            hostcalls_drop_kernel(kernel);
            calls_drop_kernel(kernel);
            variants_drop_kernel(kernel);
        }
        rewrites_drop_object(object);
        if (object->parsed)
            emu_object_close(object->parsed);
        next = object->next;
        free(object->parse_failure);
        free(object);
    }
}

// The records go first: once the executable is gone, another thread may load a new one at the same address.
HSA_HOOK(hsa_status_t, hsa_executable_destroy, (hsa_executable_t executable)) {
    guards_collect(); // while its kernels have names
    bool is_held = under_way_hold();
    free_objects(detach_objects(&executable));
    dump_forget(&executable);
    hsa_status_t status = HSA_NEXT(hsa_executable_destroy)(executable);
    under_way_release(is_held);
    return status;
}

// Each kernel's next launch then asks calls_may_reach_unfit().
static void note_load(hsa_executable_t executable) {
    if (modules_unfit) {
        pthread_mutex_lock(&lock);
        for (const struct code_object *object = objects; object; object = object->next)
            for (struct kernel *kernel = object->kernels; kernel; kernel = kernel->next)
                kernel->code_is_sound = false;
        pthread_mutex_unlock(&lock);
    }
    calls_note_load(executable);
}

void kernels_start(void) {
    HSA_INSTALL(hsa_executable_destroy);
    modules_start(note_load, calls_note_unload);
    dump_start();
    faults_start();
}

void kernels_stop(void) {
    free_objects(detach_objects(NULL));
    hostcalls_stop();
    modules_stop();
    dump_forget(NULL);
}
