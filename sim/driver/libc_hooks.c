// The libc functions through which programs reach the simulated files. Any other file goes straight to libc.
#undef _FORTIFY_SOURCE // it would define some of these names inline

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/link_order.h"
#include "sim/driver/drm.h"
#include "sim/driver/kfd.h"
#include "sim/driver/kfd_abi.h"
#include "sim/driver/machine.h"
#include "sim/driver/managed.h"
#include "sim/driver/sysfs.h"

// dlsym() waits for any dlopen() in progress, whose constructor may wait for this thread or for a lock of ROCr's that
// it holds. So every hook has a row in one section, and all are looked up together before there is a GPU.
struct hooked {
    void *_Atomic *next;
    const char *name;
};
extern const struct hooked first_hooked[] __asm__("__start_libc_hooks") __attribute__((visibility("hidden")));
extern const struct hooked end_of_hooked[] __asm__("__stop_libc_hooks") __attribute__((visibility("hidden")));

// The C name differs from the symbol, so that libc's own declarations, which vary by version, do not apply.
#define HOOK(result, name, parameters)                                                                                 \
    __attribute__((visibility("default"))) result hook_##name parameters __asm__(#name);                               \
    static void *_Atomic next_##name;                                                                                  \
    static const struct hooked row_##name                                                                              \
        __attribute__((used, retain, section("libc_hooks"))) = {&next_##name, #name};                                  \
    result hook_##name parameters

#define NEXT(name) ((__typeof__(&hook_##name))resolve(&next_##name, #name))

__attribute__((visibility("default"), no_sanitize("address", "thread", "undefined"))) int
dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context) {
    return iterate_with_self_last(visit, context);
}

static void *resolve(void *_Atomic *next, const char *name) {
    void *found = atomic_load_explicit(next, memory_order_relaxed);
    if (!found) {
        int saved = errno;
        found = dlsym(RTLD_NEXT, name);
        atomic_store_explicit(next, found, memory_order_relaxed);
        errno = saved;
    }
    return found;
}

static void resolve_all(void);

static int with_errno(int result) {
    if (result >= 0)
        return result;
    errno = -result;
    return -1;
}

#define REDIRECT(result, name, parameters, ...)                                                                        \
    HOOK(result, name, parameters) {                                                                                   \
        char storage[PATH_MAX];                                                                                        \
        path = sysfs_redirect(path, storage);                                                                          \
        return NEXT(name)(__VA_ARGS__);                                                                                \
    }

// clang-format off
REDIRECT(FILE *, fopen, (const char *path, const char *mode), path, mode)
REDIRECT(FILE *, fopen64, (const char *path, const char *mode), path, mode)
REDIRECT(DIR *, opendir, (const char *path), path)
REDIRECT(int, scandir, (const char *path, void *list, void *filter, void *order), path, list, filter, order)
REDIRECT(int, scandir64, (const char *path, void *list, void *filter, void *order), path, list, filter, order)
REDIRECT(int, access, (const char *path, int mode), path, mode)
REDIRECT(int, faccessat, (int at, const char *path, int mode, int flags), at, path, mode, flags)
REDIRECT(ssize_t, readlink, (const char *path, char *target, size_t size), path, target, size)
REDIRECT(int, stat, (const char *path, void *status), path, status)
REDIRECT(int, stat64, (const char *path, void *status), path, status)
REDIRECT(int, lstat, (const char *path, void *status), path, status)
REDIRECT(int, lstat64, (const char *path, void *status), path, status)
REDIRECT(int, fstatat, (int at, const char *path, void *status, int flags), at, path, status, flags)
REDIRECT(int, fstatat64, (int at, const char *path, void *status, int flags), at, path, status, flags)
REDIRECT(int, statx, (int at, const char *path, int flags, unsigned mask, void *status), at, path, flags, mask, status)
// clang-format on

// Programs built for glibc before 2.33 call these. Later versions hide them from dlsym().
#define OLD_STAT(name, flags)                                                                                          \
    __attribute__((visibility("default"))) int hook_##name(int, const char *, void *) __asm__(#name);                  \
    int hook_##name(int version, const char *path, void *status) {                                                     \
        (void)version;                                                                                                 \
        char storage[PATH_MAX];                                                                                        \
        return syscall(SYS_newfstatat, AT_FDCWD, sysfs_redirect(path, storage), status, flags);                        \
    }

OLD_STAT(__xstat, 0)
OLD_STAT(__xstat64, 0)
OLD_STAT(__lxstat, AT_SYMLINK_NOFOLLOW)
OLD_STAT(__lxstat64, AT_SYMLINK_NOFOLLOW)

#define RESOLVE_PATH(name, parameters, ...)                                                                            \
    HOOK(char *, name, parameters) {                                                                                   \
        char storage[PATH_MAX];                                                                                        \
        path = sysfs_redirect(path, storage);                                                                          \
        resolved = NEXT(name)(__VA_ARGS__);                                                                            \
        if (resolved && path == storage)                                                                               \
            sysfs_restore(resolved);                                                                                   \
        return resolved;                                                                                               \
    }

RESOLVE_PATH(realpath, (const char *path, char *resolved), path, resolved)
RESOLVE_PATH(__realpath_chk, (const char *path, char *resolved, size_t size), path, resolved, size)

#define READ_MODE                                                                                                      \
    va_list rest;                                                                                                      \
    va_start(rest, flags);                                                                                             \
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;                    \
    va_end(rest);

#define OPEN(name, parameters, prologue, ...)                                                                          \
    HOOK(int, name, parameters) {                                                                                      \
        prologue char storage[PATH_MAX];                                                                               \
        int file = device_file_at(path);                                                                               \
        if (file != DEVICE_FILE_NONE) {                                                                                \
            resolve_all();                                                                                             \
            return with_errno(device_file_open(file));                                                                 \
        }                                                                                                              \
        path = sysfs_redirect(path, storage);                                                                          \
        return NEXT(name)(__VA_ARGS__);                                                                                \
    }

OPEN(open, (const char *path, int flags, ...), READ_MODE, path, flags, mode)
OPEN(open64, (const char *path, int flags, ...), READ_MODE, path, flags, mode)
OPEN(openat, (int at, const char *path, int flags, ...), READ_MODE, at, path, flags, mode)
OPEN(openat64, (int at, const char *path, int flags, ...), READ_MODE, at, path, flags, mode)
OPEN(__open_2, (const char *path, int flags), , path, flags)
OPEN(__open64_2, (const char *path, int flags), , path, flags)

HOOK(int, ioctl, (int descriptor, unsigned long request, ...)) {
    va_list rest;
    va_start(rest, request);
    void *arguments = va_arg(rest, void *);
    va_end(rest);
    if (_IOC_TYPE(request) == KFD_IOCTL_TYPE && device_file_behind(descriptor) == DEVICE_FILE_KFD)
        return with_errno(kfd_ioctl(request, arguments));
    int file = _IOC_TYPE(request) == DRM_IOCTL_TYPE ? device_file_behind(descriptor) : DEVICE_FILE_NONE;
    if (file >= 0)
        return with_errno(drm_ioctl(&machine()->devices[file], request, arguments));
    return NEXT(ioctl)(descriptor, request, arguments);
}

// An allocator may call mmap() from inside dlsym(), so the next mmap() is looked up at load time only.
#define MAP(name)                                                                                                      \
    HOOK(void *, name, (void *address, size_t length, int protection, int flags, int descriptor, off_t offset)) {      \
        int file = flags & MAP_ANONYMOUS ? DEVICE_FILE_NONE : device_file_behind(descriptor);                          \
        if (file != DEVICE_FILE_NONE)                                                                                  \
            return device_file_map(file, address, length, protection, flags, offset);                                  \
        if (!next_##name)                                                                                              \
            return (void *)syscall(SYS_mmap, address, length, protection, flags, descriptor, offset);                  \
        return NEXT(name)(address, length, protection, flags, descriptor, offset);                                     \
    }

MAP(mmap)
MAP(mmap64)

HOOK(int, munmap, (void *address, size_t length)) {
    if ((uintptr_t)address % PAGE_BYTES == 0)
        managed_forget((uintptr_t)address, length);
    return next_munmap ? NEXT(munmap)(address, length) : (int)syscall(SYS_munmap, address, length);
}

// Opening a device calls this too, for a library whose constructor runs before ours.
__attribute__((constructor)) static void resolve_all(void) {
    static atomic_flag done = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&done))
        return;
    // Before glibc 2.36, dlsym() finds the oldest realpath(), which cannot allocate its result.
    next_realpath = dlvsym(RTLD_NEXT, "realpath", "GLIBC_2.3");
    for (const struct hooked *row = first_hooked; row < end_of_hooked; row++)
        if (!resolve(row->next, row->name))
            dlerror(); // an older glibc lacks some, which is no error of the program's
}
