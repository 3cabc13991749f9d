// The `dlsym` hook: a program that looks up a hooked function gets the wrapper.
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#include "shim/entry/companion.h"
#include "shim/entry/tool.h"
#include "shim/hook.h"
#include "shim/later_copies.h"
#include "shim/opencl/opencl.h"
#include "shim/smi/entries.h"
#include "shim/trace/signatures.h"
#include "shim/trace/trace.h"

static void *dlsym_hooked(void *handle, const char *name) {
    struct hook *hook = hook_named(name);
    void *own = library_symbol(hook->library, name);
    void *answer = next_dlsym()(handle, name);
    if (own)
        return answer == own ? hook->wrapper : answer;
    // Our export must not make a missing function look present. A miss here also sets dlerror.
    return answer == hook->wrapper ? next_dlsym()(RTLD_NEXT, name) : answer;
}

static void *dlsym_traced(void *handle, const char *name) {
    void *answer = hook_named(name) ? dlsym_hooked(handle, name) : next_dlsym()(handle, name);
    return answer ? trace_closure(name, answer, __builtin_return_address(0)) : NULL;
}

// A dlsym usually follows each dlopen. A name that only the caller's own scope has must be left to the real dlsym.
static bool is_traced(void *handle, const char *name) {
    trace_new_objects();
    return signature_named(name) && (strncmp(name, "hsa_", 4) != 0 || !strcmp(name, "hsa_init")) &&
           (handle != RTLD_DEFAULT || look_up(handle, name));
}

// RTLD_NEXT is how preloads find each other, so it is never answered with a wrapper.
UNINSTRUMENTED __attribute__((used)) static dlsym_function *choose_dlsym(void *handle, const char *name) {
    if (handle == RTLD_NEXT || !name)
        return next_dlsym();
    if (is_smi_name(name))
        return dlsym_smi;
    if (handle != RTLD_DEFAULT && tool_symbol(handle, name))
        return tool_symbol;
    if (handle != RTLD_DEFAULT)
        companion_look_into(handle);
    if (handle != RTLD_DEFAULT)
        opencl_look_into(handle, name);
    bool traced = __atomic_load_n(&trace_is_on, __ATOMIC_RELAXED) && is_traced(handle, name);
    if (handle != RTLD_DEFAULT)
        later_copies_look_into(handle); // after the trace, which binds new objects too
    if (traced)
        return dlsym_traced;
    return hook_named(name) ? dlsym_hooked : next_dlsym();
}

// RTLD_NEXT and RTLD_DEFAULT depend on dlsym's return address. Only a jump keeps it, and C cannot promise one.
__asm__(".pushsection .text\n"
        ".globl dlsym\n"
        ".type dlsym, @function\n"
        "dlsym:\n"
        "    .cfi_startproc\n"
        "    endbr64\n"
        "    sub $24, %rsp\n"
        "    .cfi_adjust_cfa_offset 24\n"
        "    mov %rdi, (%rsp)\n"
        "    mov %rsi, 8(%rsp)\n"
        "    call choose_dlsym\n"
        "    mov (%rsp), %rdi\n"
        "    mov 8(%rsp), %rsi\n"
        "    add $24, %rsp\n"
        "    .cfi_adjust_cfa_offset -24\n"
        "    jmp *%rax\n"
        "    .cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection\n");
