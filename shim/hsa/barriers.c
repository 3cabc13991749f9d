// XLA writes the barriers of its sorts with no fence, so a wave can read a tile that another has yet to store. Other
// makers carry accesses over a barrier on purpose. So does Triton inside XLA, whose kernels have no static LDS.
#include "shim/hsa/barriers.h"

#include "shim/hsa/modules.h"
#include "shim/settings.h"

static bool has_bare_barriers(struct kernel *kernel) {
    if (!kernel->static_lds || !settings()->barriers || module_maker(kernel->object) != MAKER_XLA)
        return false;
    const struct emu_kernel *metadata = kernel_metadata(kernel, NULL);
    return metadata && emu_has_bare_barriers(kernel->object->parsed, metadata);
}

void barriers_examine(struct kernel *kernel) {
    if (kernel->code_is_sound || kernel->needs_barrier_waits)
        return;
    kernel->needs_barrier_waits = has_bare_barriers(kernel);
    kernel->code_is_sound = !kernel->needs_barrier_waits && !kernel->built_for && !kernel->sink;
}
