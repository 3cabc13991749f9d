// The constructor. It extends the environment, and watches over a clang that compiles for a GPU. Unless the trace is
// on, a process that never touches ROCm sees nothing else of the shim.
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "common/link_order.h"
#include "shim/compilers/retry.h"
#include "shim/entry/companion.h"
#include "shim/gpus/census.h"
#include "shim/settings.h"
#include "shim/trace/trace.h"

EXPORTED UNINSTRUMENTED int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context) {
    return iterate_with_self_last(visit, context);
}

// Programs such as bash define their own setenv, which does not work before `main` has started. They read
// `environ` when it does, so that is what must change.
static int (*libc_setenv)(const char *name, const char *value, int overwrite);

// XLA takes 75% of each device's memory at once, and GPUs that share a chip would all ask for the same bytes. Python
// copies the environment when it starts, so this cannot wait until ROCm is used.
static void keep_xla_modest(const struct settings *early) {
    static const char *const choices[] = {"XLA_PYTHON_CLIENT_PREALLOCATE", "XLA_PYTHON_CLIENT_MEM_FRACTION",
                                          "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_ALLOCATOR"};
    for (size_t index = 0; index < sizeof choices / sizeof *choices; index++)
        if (getenv(choices[index]))
            return;
    if (early->gpus <= 1 || early->split_gpu_memory)
        return;
    struct census node;
    foresee_gpus(&node, early, true);
    if (node.card_count < early->gpus)
        libc_setenv(choices[0], "false", false);
}

__attribute__((constructor)) static void extend_environment(int count, char **arguments) {
    (void)count;
    int saved_errno = errno;
    companion_start();
    libc_setenv = (__typeof__(libc_setenv))dlsym(RTLD_NEXT, "setenv");
    if (libc_setenv) {
        // Without this, AMD's builds of ROCr skip OnLoad whenever a profiler is registered, as under JAX and PyTorch.
        libc_setenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1", false);
        // HIP reads these before it starts ROCr. They keep its packets on the host, and its doorbell behind the hook.
        libc_setenv("DEBUG_CLR_AQL_DEV_QUEUE", "0", false);
        libc_setenv("DEBUG_CLR_DIRECT_DOORBELL", "0", false);
        struct settings early = settings_so_far();
        keep_xla_modest(&early);
        if (early.compilers && early.lds && !early.shows_real_lds)
            clang_supervise(arguments);
        if (early.log == LOG_LEVEL_TRACE)
            trace_start();
    }
    errno = saved_errno;
}
