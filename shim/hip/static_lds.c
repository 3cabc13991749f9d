// Static LDS above the chip's size.
//
// HIP will not dispatch a kernel whose metadata asks for that much. It reads the metadata through comgr, from a copy
// that is never loaded, so that copy is made to say 0. The kernel descriptor keeps the true size for the packet hook.
#include <elf.h>
#include <endian.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "isa.h"
#include "shim/hip/hip.h"

enum { COMGR_ERROR = 1 };
DEFINE_HOOKED_LIBRARY(comgr, "libamd_comgr", COMGR_ERROR);

// Modules often hold kernels of the same name, so theirs are known by handle. The program's own go by name.
struct hidden {
    struct hidden *next;
    const void *module; // NULL for the program's own; a thread's `loading` until HIP has given the handle
    hipFunction_t function;
    uint32_t size;
    char name[];
};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hidden *_Atomic hidden_sizes;
static THREAD_LOCAL bool loading;

bool any_static_lds_is_hidden(void) { return hidden_sizes; }

static struct hidden *find(const void *module, const char *name) {
    struct hidden *hidden = hidden_sizes;
    while (hidden && (hidden->module != module || strcmp(hidden->name, name) != 0))
        hidden = hidden->next;
    return hidden;
}

uint32_t hidden_static_lds(const void *function, const char *name) {
    pthread_mutex_lock(&lock);
    const struct hidden *hidden = hidden_sizes;
    while (hidden && hidden->function != function)
        hidden = hidden->next;
    if (!hidden)
        hidden = find(NULL, name);
    uint32_t size = hidden ? hidden->size : 0;
    pthread_mutex_unlock(&lock);
    return size;
}

static void remember(const struct emu_kernel *kernel) {
    const void *module = loading ? &loading : NULL;
    pthread_mutex_lock(&lock);
    struct hidden *hidden = find(module, kernel->name);
    if (!hidden && (hidden = malloc(sizeof *hidden + strlen(kernel->name) + 1))) {
        *hidden = (struct hidden){.next = hidden_sizes, .module = module};
        strcpy(hidden->name, kernel->name);
        hidden_sizes = hidden;
    }
    if (hidden)
        hidden->size = kernel->static_lds;
    pthread_mutex_unlock(&lock);
}

// Gives the records of one module to another, or with NULL drops them.
static void hand_over(const void *from, const void *to) {
    if (!from || !hidden_sizes)
        return;
    pthread_mutex_lock(&lock);
    for (struct hidden *hidden = hidden_sizes, *previous = NULL, *next; hidden; hidden = next) {
        next = hidden->next;
        if (hidden->module == from && !(hidden->module = to)) {
            previous ? (previous->next = next) : (hidden_sizes = next);
            free(hidden);
        } else {
            previous = hidden;
        }
    }
    pthread_mutex_unlock(&lock);
}

void static_lds_begin_module(void) { loading = true; }

void static_lds_end_module(hipModule_t module) {
    hand_over(&loading, module);
    loading = false;
}

void static_lds_forget_module(hipModule_t module) { hand_over(module, NULL); }

static void note_handle(hipModule_t module, const char *name, hipFunction_t function) {
    pthread_mutex_lock(&lock);
    struct hidden *hidden = name ? find(module, name) : NULL;
    if (hidden)
        hidden->function = function;
    pthread_mutex_unlock(&lock);
}

HIP_HOOK(hipModuleGetFunction, (hipFunction_t * function, hipModule_t module, const char *name),
         (function, module, name)) {
    hipError_t result = NEXT(hipModuleGetFunction)(function, module, name);
    if (result == hipSuccess && hidden_sizes)
        note_handle(module, name, *function);
    return result;
}

// NOLINTNEXTLINE(readability-redundant-declaration): headers before ROCm 7.1 lack it
hipError_t hipModuleGetFunctionCount(unsigned *count, hipModule_t module);

HIP_HOOK(hipModuleEnumerateFunctions, (hipFunction_t * functions, unsigned room, hipModule_t module),
         (functions, room, module)) {
    hipError_t result = NEXT(hipModuleEnumerateFunctions)(functions, room, module);
    unsigned count = 0;
    if (result == hipSuccess && hidden_sizes)
        HIP(hipModuleGetFunctionCount)(&count, module);
    for (unsigned index = 0; index < count && index < room; index++)
        note_handle(module, HIP(hipKernelNameRef)(functions[index]), functions[index]);
    return result;
}

static bool remember_kernels(const void *image, size_t size, uint32_t limit) {
    struct emu_refusal refusal;
    struct emu_object *object = emu_object_open(image, size, &refusal);
    if (!object)
        return false;
    for (size_t index = 0; index < emu_kernel_count(object); index++)
        if (emu_kernel_at(object, index)->static_lds > limit)
            remember(emu_kernel_at(object, index));
    emu_object_close(object);
    return true;
}

// In MessagePack: the key as a short string, and the tag of a 32-bit number, which every size from 64K up has.
static const char size_key[] = "\xb9.group_segment_fixed_size\xce";

// Returns a copy with each size above `limit` in the notes at [start, end) zeroed, or NULL if there is none.
static char *hide_in_notes(const char *image, size_t size, size_t start, size_t end, uint32_t limit) {
    char *copy = NULL;
    for (const char *key; (key = memmem(image + start, end - start, size_key, strlen(size_key)));) {
        uint32_t value;
        start = key - image + strlen(size_key);
        if (end - start < sizeof value)
            break;
        memcpy(&value, image + start, sizeof value);
        if (be32toh(value) <= limit)
            continue;
        if (!copy && remember_kernels(image, size, limit) && (copy = malloc(size)))
            memcpy(copy, image, size);
        if (!copy)
            break;
        memset(copy + start, 0, sizeof value);
    }
    return copy;
}

static char *hide(const char *image, size_t size) {
    Elf64_Ehdr header;
    if (!image || size < sizeof header)
        return NULL;
    memcpy(&header, image, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine != EM_AMDGPU || header.e_type != ET_DYN ||
        header.e_phoff > size || (size - header.e_phoff) / sizeof(Elf64_Phdr) < header.e_phnum)
        return NULL;
    const struct isa_target *target = isa_target_for_mach(header.e_flags & 0xff);
    for (unsigned index = 0; target && index < header.e_phnum; index++) {
        Elf64_Phdr notes;
        memcpy(&notes, image + header.e_phoff + index * sizeof notes, sizeof notes);
        if (notes.p_type == PT_NOTE && notes.p_offset <= size && notes.p_filesz <= size - notes.p_offset)
            return hide_in_notes(image, size, notes.p_offset, notes.p_offset + notes.p_filesz, target->lds_bytes);
    }
    return NULL;
}

// comgr copies what it is given.
HOOK(comgr, int, amd_comgr_set_data, (uint64_t data, size_t size, const char *bytes), (data, size, bytes)) {
    char *copy = packet_hook_is_live() && most_shown_lds() ? hide(bytes, size) : NULL;
    const char *image = copy && comgr_caller_is_hip() ? copy : bytes;
    char *quiet = hide_hostcalls(image, size);
    struct emu_code bundle = fat_binary_for_comgr(data, bytes, size);
    int result = bundle.bytes ? NEXT(amd_comgr_set_data)(data, bundle.size, bundle.bytes)
                              : NEXT(amd_comgr_set_data)(data, size, quiet ? quiet : image);
    free(bundle.bytes);
    free(quiet);
    free(copy);
    return result;
}
