// Rewrites the slots of a global offset table.
#include "shim/imports.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct object {
    size_t position; // in the loader's list
    char path[PATH_MAX];
    uintptr_t base, dynamic, read_only_start, read_only_end;
    uintptr_t start, end; // of its segments
};

static int describe_object(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    struct object *object = context;
    if (object->position--)
        return 0;
    *object = (struct object){.base = info->dlpi_addr};
    snprintf(object->path, sizeof object->path, "%s", info->dlpi_name);
    uintptr_t page_mask = -(uintptr_t)getpagesize();
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD) {
            object->start = object->end ? object->start : object->base + segment->p_vaddr;
            object->end = object->base + segment->p_vaddr + segment->p_memsz;
        }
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
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (*slot != value && (!read_only || !mprotect(page, getpagesize(), PROT_READ | PROT_WRITE))) {
        __atomic_store_n(slot, value, __ATOMIC_RELEASE);
        if (read_only)
            mprotect(page, getpagesize(), PROT_READ);
    }
    pthread_mutex_unlock(&lock);
}

static void redirect(const struct object *object, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag, import_chooser *choose,
                     bool with_own) {
    const ElfW(Rela) *table = dynamic_table(object, table_tag);
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    size_t count = table && symbols && names ? dynamic_value(object, size_tag) / sizeof *table : 0;
    for (const ElfW(Rela) *row = table; count--; row++) {
        if (ELF64_R_TYPE(row->r_info) != R_X86_64_JUMP_SLOT && ELF64_R_TYPE(row->r_info) != R_X86_64_GLOB_DAT)
            continue;
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(row->r_info)];
        void **slot = (void **)(object->base + row->r_offset);
        bool is_import = (with_own || symbol->st_shndx == SHN_UNDEF) && *slot;
        void *target = is_import ? choose(names + symbol->st_name, (const void *)object->dynamic) : NULL;
        if (target)
            write_slot(object, slot, target);
    }
}

// Opening the object waits until another thread has finished relocating it, and keeps it loaded meanwhile.
static void redirect_object(const struct object *object, import_chooser *choose, bool with_own) {
    void *handle = dlopen(object->path[0] ? object->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map = NULL;
    if (!handle) {
        dlerror();
        return;
    }
    if (!dlinfo(handle, RTLD_DI_LINKMAP, &map) && (uintptr_t)map->l_ld == object->dynamic) {
        redirect(object, DT_JMPREL, DT_PLTRELSZ, choose, with_own);
        redirect(object, DT_RELA, DT_RELASZ, choose, with_own);
    }
    dlclose(handle);
}

static void redirect_objects(const void *address, import_chooser *choose, bool with_own) {
    struct object object;
    for (size_t position = 0; find_object(position, &object); position++)
        if (object.dynamic && (!address || (uintptr_t)address - object.start < object.end - object.start))
            redirect_object(&object, choose, with_own);
}

void redirect_imports(const void *address, import_chooser *choose) { redirect_objects(address, choose, false); }
void redirect_all_calls(import_chooser *choose) { redirect_objects(NULL, choose, true); }
