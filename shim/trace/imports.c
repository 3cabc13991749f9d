// Traces direct links, by pointing the HIP imports of each loaded object at closures. Exporting all of HIP's names
// would do too, but would cost every call a jump with the trace off.
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim/trace/trace.h"

bool trace_is_on;

struct object {
    size_t position; // in the loader's list
    char path[PATH_MAX];
    uintptr_t base, dynamic, read_only_start, read_only_end;
    unsigned long long loads; // of the whole process
};

static int describe_object(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    struct object *object = context;
    if (object->position--)
        return 0;
    *object = (struct object){.base = info->dlpi_addr, .loads = info->dlpi_adds};
    snprintf(object->path, sizeof object->path, "%s", info->dlpi_name);
    uintptr_t page_mask = -(uintptr_t)getpagesize();
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        if (segment->p_type == PT_DYNAMIC)
            object->dynamic = object->base + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO) {
            object->read_only_start = (object->base + segment->p_vaddr) & page_mask;
            object->read_only_end = (object->base + segment->p_vaddr + segment->p_memsz) & page_mask;
        }
    }
    return 1;
}

static bool find_object(size_t position, struct object *object) {
    object->position = position;
    return dl_iterate_phdr(describe_object, object);
}

static uintptr_t dynamic_value(const struct object *object, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = (const ElfW(Dyn) *)object->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

// The loader relocates these entries in place, unless the section is read-only.
static const void *dynamic_table(const struct object *object, ElfW(Sxword) tag) {
    uintptr_t value = dynamic_value(object, tag);
    return (const void *)(value && value < object->base ? object->base + value : value);
}

static void write_slot(const struct object *object, void **slot, void *value) {
    bool read_only = (uintptr_t)slot >= object->read_only_start && (uintptr_t)slot < object->read_only_end;
    void *page = (void *)((uintptr_t)slot & -(uintptr_t)getpagesize());
    if (*slot == value || (read_only && mprotect(page, getpagesize(), PROT_READ | PROT_WRITE)))
        return;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (read_only)
        mprotect(page, getpagesize(), PROT_READ);
}

// HSA's calls are traced in its table, which does not exist before hsa_init.
static void redirect(const struct object *object, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag) {
    const ElfW(Rela) *table = dynamic_table(object, table_tag);
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    size_t count = table && symbols && names ? dynamic_value(object, size_tag) / sizeof *table : 0;
    for (const ElfW(Rela) *row = table; count--; row++) {
        if (ELF64_R_TYPE(row->r_info) != R_X86_64_JUMP_SLOT && ELF64_R_TYPE(row->r_info) != R_X86_64_GLOB_DAT)
            continue;
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(row->r_info)];
        const char *name = names + symbol->st_name;
        void **slot = (void **)(object->base + row->r_offset);
        if (symbol->st_shndx != SHN_UNDEF || !*slot || (!strncmp(name, "hsa_", 4) && strcmp(name, "hsa_init") != 0))
            continue;
        void *closure = trace_closure(name, NULL, (const void *)object->dynamic);
        if (closure)
            write_slot(object, slot, closure);
    }
}

// Opening the object waits until another thread has finished relocating it, and keeps it loaded meanwhile.
static void trace_object(const struct object *object) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    void *handle = dlopen(object->path[0] ? object->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map = NULL;
    if (!handle) {
        dlerror();
        return;
    }
    if (!dlinfo(handle, RTLD_DI_LINKMAP, &map) && (uintptr_t)map->l_ld == object->dynamic) {
        pthread_mutex_lock(&lock);
        redirect(object, DT_JMPREL, DT_PLTRELSZ);
        redirect(object, DT_RELA, DT_RELASZ);
        pthread_mutex_unlock(&lock);
    }
    dlclose(handle);
}

void trace_new_objects(void) {
    static _Atomic unsigned long long loads_seen;
    struct object object;
    if (!find_object(0, &object) || atomic_exchange(&loads_seen, object.loads) == object.loads)
        return;
    for (size_t position = 0; find_object(position, &object); position++)
        if (object.dynamic)
            trace_object(&object);
}

void trace_start(void) {
    __atomic_store_n(&trace_is_on, true, __ATOMIC_RELAXED);
    trace_new_objects();
}
