// Puts an *entry* in front of each function of amdsmi and rocm-smi that a program looks up or imports.
//
// Only the two functions that start the libraries are exported. Imports are redirected when one of those finds GPUs to
// add, so a node that has enough keeps its bindings, and a library's calls to itself never come here. An entry belongs
// to one function of one copy of a library.
#include "shim/smi/entries.h"

#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "shim/imports.h"
#include "shim/loader.h"
#include "shim/log.h"
#include "shim/smi/smi.h"

#define MOST_ENTRIES 2048 // amdsmi has about 250 functions
#define ENTRY_BYTES 16
#define TEXT(number) #number
#define NUMBER(macro) TEXT(macro)

static struct entry {
    struct smi_library *library;
    const struct smi_row *row; // NULL for the function that starts the library
    const char *name;
    smi_function *_Atomic function; // set last
} entries[MOST_ENTRIES];
static atomic_uint entry_count;

// RCCL is told the real bus ids and must find those cards. amdsmi may be built on rocm-smi.
static const char *const sees_real_cards[] = {"librccl", "libamd_smi", "libamd_smi_python", NULL};

// Entry N calls `smi_enter(N, its first eight arguments)`.
extern const char smi_entry_code[MOST_ENTRIES][ENTRY_BYTES] __attribute__((visibility("hidden")));
// clang-format off
__asm__(".pushsection .text\n"
        ".balign " NUMBER(ENTRY_BYTES) "\n"
        "smi_entry_code:\n"
        "    .cfi_startproc\n"
        "    .set .Lentry, 0\n"
        "    .rept " NUMBER(MOST_ENTRIES) "\n"
        "    endbr64\n"
        "    mov $.Lentry, %eax\n"
        "    jmp 1f\n"
        "    .balign " NUMBER(ENTRY_BYTES) "\n"
        "    .set .Lentry, .Lentry + 1\n"
        "    .endr\n"
        "1:  sub $8, %rsp\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    .irp word, 24(%rsp), 24(%rsp), %r9, %r8, %rcx, %rdx, %rsi, %rdi\n"
        "    pushq \\word\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    .endr\n"
        "    mov %eax, %edi\n"
        "    mov %rsp, %rsi\n"
        "    call smi_enter\n"
        "    add $72, %rsp\n"
        "    .cfi_adjust_cfa_offset -72\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".popsection\n");
// clang-format on

UNINSTRUMENTED static bool starts_with(const char *name, const char *prefix) {
    while (*prefix && *name == *prefix)
        name++, prefix++;
    return !*prefix;
}

UNINSTRUMENTED bool is_smi_name(const char *name) { return starts_with(name, "amdsmi_") || starts_with(name, "rsmi_"); }

static const void *object_holding(const void *address) {
    Dl_info found;
    return address && dladdr(address, &found) ? found.dli_fbase : NULL;
}

// NULL for a mere namesake, in an object that has no function to start the library. A library's handle is never closed.
static struct smi_library *library_holding(const void *function, const struct smi_api *api) {
    static struct smi_library *_Atomic libraries;
    Dl_info found;
    void *handle = dladdr(function, &found) ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    struct smi_library *added = NULL, *known = NULL;
    if (handle && object_holding(look_up(handle, api->init)) == found.dli_fbase && (added = malloc(sizeof *added))) {
        *added = (struct smi_library){api, handle, .next = libraries};
        do {
            for (known = added->next; known && (known->handle != handle || known->api != api);)
                known = known->next;
            if (!known && atomic_compare_exchange_strong(&libraries, &added->next, added))
                return added;
        } while (!known);
    }
    free(added);
    if (handle)
        dlclose(handle);
    dlerror();
    return known;
}

static const struct smi_row *row_for(const struct smi_api *api, const char *name) {
    const struct smi_row *row = api->rows;
    if (!strcmp(name, api->init))
        return NULL;
    while (fnmatch(row->patterns, name, FNM_EXTMATCH) != 0)
        row++;
    return row;
}

// Threads that race may make two entries for one function, which does no harm.
static void *entry_for(const char *name, void *function) {
    for (unsigned index = 0; index < entry_count && index < MOST_ENTRIES; index++)
        if (entries[index].function == (smi_function *)function && !strcmp(entries[index].name, name))
            return (void *)smi_entry_code[index];
    const struct smi_api *api = starts_with(name, "rsmi_") ? &rsmi_api : &amdsmi_api;
    struct smi_library *library = library_holding(function, api);
    char *kept_name = library ? strdup(name) : NULL;
    unsigned index = kept_name ? entry_count++ : 0;
    if (index >= MOST_ENTRIES)
        log_warn_once("more than %d functions of amdsmi and rocm-smi are in use; further ones see only the real GPUs",
                      MOST_ENTRIES);
    if (!kept_name || index >= MOST_ENTRIES) {
        free(kept_name);
        return function;
    }
    entries[index].library = library, entries[index].row = row_for(api, name), entries[index].name = kept_name;
    entries[index].function = (smi_function *)function;
    return (void *)smi_entry_code[index];
}

static void *choose_entry(const char *name, const void *importer) {
    if (!is_smi_name(name) || address_is_in(importer, sees_real_cards))
        return NULL;
    void *function = function_without_shim(importer, name), *entry = function ? entry_for(name, function) : NULL;
    return entry == function ? NULL : entry;
}

// PyTorch starts amdsmi anew for each query, so the imports are gone through only when there are new ones.
static void survey(struct smi_library *library) {
    static _Atomic unsigned long long loads_seen;
    int saved_errno = errno;
    smi_survey(library);
    unsigned long long loads = loader_load_count();
    if (library->view && loads != loads_seen) {
        redirect_imports(NULL, choose_entry);
        loads_seen = loads;
    }
    errno = saved_errno;
}

__attribute__((used)) static uint64_t smi_enter(unsigned index, const uint64_t words[SMI_WORDS]) {
    const struct entry *entry = &entries[index];
    entry->library->calls++;
    struct smi_call call = {entry->library, entry->library->view, entry->name, .function = entry->function};
    memcpy(call.words, words, sizeof call.words);
    uint64_t result = entry->row && call.view ? smi_translate_and_serve(&call, entry->row) : smi_forward(&call);
    if (!entry->row && (uint32_t)result == SMI_SUCCESS)
        survey(entry->library);
    entry->library->calls--;
    return result;
}

static int start(const char *name, uint64_t flags, const void *caller) {
    void *function = function_without_shim(caller, name) ?: function_anywhere(name);
    if (function && !address_is_in(caller, sees_real_cards))
        function = entry_for(name, function);
    return function ? ((int (*)(uint64_t))function)(flags) : SMI_NOT_SUPPORTED;
}

EXPORTED int amdsmi_init(uint64_t flags) { return start("amdsmi_init", flags, __builtin_return_address(0)); }
EXPORTED int rsmi_init(uint64_t flags) { return start("rsmi_init", flags, __builtin_return_address(0)); }

void *dlsym_smi(void *handle, const char *name) {
    const void *caller = __builtin_return_address(0);
    void *found = look_up(handle, name);
    bool is_export = found == (void *)amdsmi_init || found == (void *)rsmi_init;
    if (handle == RTLD_DEFAULT && (is_export || !found))
        found = function_without_shim(caller, name);
    else if (is_export)
        found = look_up(RTLD_NEXT, name);
    if (!found) // an export must not make a missing library look present, and the miss sets dlerror
        return next_dlsym()(is_export ? RTLD_NEXT : handle, name);
    return address_is_in(caller, sees_real_cards) ? found : entry_for(name, found);
}
