// Hooks on a library's exported functions. One HOOK serves direct links, `dlsym` and whatever calls `dlsym`:
//
//     DEFINE_HOOKED_LIBRARY(rccl, "librccl", ncclSystemError);        // once; DECLARE_HOOKED_LIBRARY in a header
//
//     HOOK(rccl, ncclResult_t, ncclCommCount, (ncclComm_t comm, int *count), (comm, count)) {
//         return NEXT(ncclCommCount)(comm, count);                     // the next preload's, or the library's own
//     }
//     REAL(rccl, ncclGroupEnd)()                                       // any function of the library, with no hook
//
// While a thread is inside one of a library's hooks, its further calls to that library's hooks go straight to the
// library. That keeps a second preload from looping, and an argument from being translated twice.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

// Sanitizers call dlsym before they have set themselves up, so the way to the real one is not instrumented.
#define UNINSTRUMENTED __attribute__((no_sanitize("address", "thread", "undefined")))

struct hooked_library {
    const char *stem;         // its file name up to ".so", or up to the hash that wheels add
    intptr_t (*absent)(void); // stands in for a function that it lacks
    const void *(*caller)(void);
    void *_Atomic handle;
};

struct hook {
    const char *name;
    struct hooked_library *library;
    void *wrapper;
    void *_Atomic next, *_Atomic own;
};

// `absent_result` is what a call returns when the library is not loaded or lacks the function.
#define DEFINE_HOOKED_LIBRARY(library, stem, absent_result)                                                            \
    static intptr_t library##_absent(void) { return (absent_result); }                                                 \
    THREAD_LOCAL const void *library##_caller;                                                                         \
    static const void *library##_get_caller(void) { return library##_caller; }                                         \
    struct hooked_library library##_library = {stem, library##_absent, library##_get_caller, NULL}
#define DECLARE_HOOKED_LIBRARY(library)                                                                                \
    extern THREAD_LOCAL const void *library##_caller;                                                                  \
    extern struct hooked_library library##_library

// The return address of the call that this thread's hook of `library` is serving; NULL outside its hooks.
#define HOOK_CALLER(library) (library##_caller)

#define HOOK(library, result, name, parameters, arguments)                                                             \
    HOOK_SYMBOL(library, result, name, #name, parameters, arguments)

// For a symbol that is no C identifier of ours, such as a mangled one or one that a header turns into a macro.
#define HOOK_SYMBOL(library, result, name, symbol, parameters, arguments)                                              \
    static inline result body_##name parameters;                                                                       \
    static result wrapper_##name parameters;                                                                           \
    static struct hook hook_##name = {symbol, &library##_library, (void *)wrapper_##name, NULL, NULL};                 \
    static struct hook *listed_##name __attribute__((used, retain, section("rocshim_hooks"))) = &hook_##name;          \
    static result wrapper_##name parameters {                                                                          \
        if (UNLIKELY(library##_caller))                                                                                \
            return ((__typeof__(body_##name) *)hook_own(&hook_##name))arguments;                                       \
        library##_caller = __builtin_return_address(0);                                                                \
        result answer = body_##name arguments;                                                                         \
        library##_caller = NULL;                                                                                       \
        return answer;                                                                                                 \
    }                                                                                                                  \
    EXPORTED result exported_##name parameters __asm__(symbol) __attribute__((alias("wrapper_" #name)));               \
    static inline result body_##name parameters

#define NEXT(name) ((__typeof__(body_##name) *)hook_next(&hook_##name))

// REAL needs a prototype of `name` in scope.
#define REAL(library, name)                                                                                            \
    ({                                                                                                                 \
        static struct hook real_function = {#name, &library##_library, NULL, NULL, NULL};                              \
        (__typeof__(name) *)hook_own(&real_function);                                                                  \
    })

// The library's own function, also where it was opened with RTLD_LOCAL. NULL if it is not loaded or lacks `name`.
void *library_symbol(struct hooked_library *library, const char *name);
bool library_is_loaded(struct hooked_library *library);

// An address in the object whose call this thread's closure of the trace is passing on, or NULL.
extern THREAD_LOCAL const void *traced_caller;

struct dl_phdr_info;
bool object_holds(const struct dl_phdr_info *object, uintptr_t address);

// Whether the file that holds `address` is one of `stems`, which end in NULL. It sees through the trace's closures.
bool address_is_in(const void *address, const char *const *stems);

struct hook *hook_named(const char *name);
void *hook_find_own(struct hook *hook);
void *hook_find_next(struct hook *hook);

// Hooks serve the copy of a library that was loaded first. This is the function that the object at `importer` would
// call without the shim, if that lies in another copy; otherwise NULL.
void *hook_in_later_copy(const struct hook *hook, const void *importer);
bool any_library_has_later_copy(void);

// The function that the object at `importer` would call without the shim, or NULL. After a tail call that object is not
// known, and the second gives the first function of that name in any.
void *function_without_shim(const void *importer, const char *name);
void *function_anywhere(const char *name);

static inline void *hook_own(struct hook *hook) {
    void *own = atomic_load_explicit(&hook->own, memory_order_acquire);
    return UNLIKELY(!own) ? hook_find_own(hook) : own;
}

static inline void *hook_next(struct hook *hook) {
    void *next = atomic_load_explicit(&hook->next, memory_order_acquire);
    return UNLIKELY(!next) ? hook_find_next(hook) : next;
}

// libc's dlsym, or the next preload's.
typedef void *dlsym_function(void *handle, const char *name);
dlsym_function *next_dlsym(void);

// The same on the shim's own behalf: a miss leaves nothing for the program's dlerror.
void *look_up(void *handle, const char *name);
