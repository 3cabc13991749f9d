// Opens libraries with dlmopen.
#include "common/private_library.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdatomic.h>
#include <stddef.h>

// The namespace starts with the process's own libc, since a search may find one that does not suit the loader.
static Lmid_t private_namespace(void) {
    static _Atomic Lmid_t shared = LM_ID_BASE;
    Lmid_t made, none = LM_ID_BASE;
    Dl_info libc;
    if (shared != LM_ID_BASE || !dladdr(gnu_get_libc_version(), &libc))
        return shared;
    void *handle = dlmopen(LM_ID_NEWLM, libc.dli_fname, RTLD_NOW);
    if (handle && (dlinfo(handle, RTLD_DI_LMID, &made) || !atomic_compare_exchange_strong(&shared, &none, made)))
        dlclose(handle);
    return shared;
}

void *private_library(const char *name) {
    Lmid_t namespace = private_namespace();
    void *handle = namespace == LM_ID_BASE ? NULL : dlmopen(namespace, name, RTLD_NOW);
    if (!handle)
        dlerror(); // which is the program's to read
    return handle;
}
