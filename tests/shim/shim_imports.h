// Counts each call that the shim makes to another library while the calling thread has `measuring` set. The shim has no
// system call instruction of its own, so every lock, allocation and system call of its passes here.
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "mirror.h"

enum { MOST_IMPORTS = 256, STUB_BYTES = 32, PAGE_BYTES = 4096 };

__thread bool measuring;
unsigned import_calls[MOST_IMPORTS];
void *import_targets[MOST_IMPORTS];
static const char *import_names[MOST_IMPORTS];
static unsigned import_count;

extern char import_stubs[];
__asm__(".pushsection .text\n"
        ".p2align 5\n"
        "import_stubs:\n"
        ".set import_index, 0\n"
        ".rept 256\n"
        "    .p2align 5\n"
        "    cmpb $0, %fs:measuring@tpoff\n"
        "    je 1f\n"
        "    lock incl import_calls + 4 * import_index(%rip)\n"
        "1:  jmp *import_targets + 8 * import_index(%rip)\n"
        "    .set import_index, import_index + 1\n"
        ".endr\n"
        ".popsection");

static void redirect_imports(char *base, const uintptr_t dynamic[DT_NUM], int table, int size) {
    const Elf64_Rela *relocations = (const Elf64_Rela *)dynamic[table];
    for (const Elf64_Rela *each = relocations; each < relocations + dynamic[size] / sizeof *each; each++) {
        const Elf64_Sym *symbol = (const Elf64_Sym *)dynamic[DT_SYMTAB] + ELF64_R_SYM(each->r_info);
        void **slot = (void **)(base + each->r_offset);
        if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || !*slot)
            continue;
        CHECK(import_count < MOST_IMPORTS);
        OK(mprotect((char *)slot - (uintptr_t)slot % PAGE_BYTES, PAGE_BYTES, PROT_READ | PROT_WRITE));
        import_names[import_count] = (const char *)dynamic[DT_STRTAB] + symbol->st_name;
        import_targets[import_count] = *slot;
        *slot = import_stubs + (size_t)STUB_BYTES * import_count++;
    }
}

// Call it after a first use of the code to be measured: binding a function lazily takes its stub out again.
static void watch_shim_imports(void) {
    const struct link_map *shim = _r_debug.r_map;
    while (shim && !strstr(shim->l_name, "librocshim"))
        shim = shim->l_next;
    CHECK(shim);
    uintptr_t dynamic[DT_NUM] = {0};
    for (const Elf64_Dyn *entry = shim->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag < DT_NUM)
            dynamic[entry->d_tag] = entry->d_un.d_val;
    redirect_imports((char *)shim->l_addr, dynamic, DT_JMPREL, DT_PLTRELSZ);
    redirect_imports((char *)shim->l_addr, dynamic, DT_RELA, DT_RELASZ);
    CHECK(import_count);
}

// One JSON object, from name to count.
static void print_shim_imports(void) {
    const char *separator = "";
    printf("{");
    for (unsigned index = 0; index < import_count; index++)
        if (import_calls[index]) {
            printf("%s\"%s\": %u", separator, import_names[index], import_calls[index]);
            separator = ", ";
        }
    printf("}\n");
}
