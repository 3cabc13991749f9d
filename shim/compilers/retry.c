#include "shim/compilers/retry.h"

#include <stdlib.h>
#include <string.h>

#include "shim/choosers.h"
#include "shim/hsa/chips.h"
#include "shim/ledger.h"
#include "shim/log.h"

// LLVM knows only the sizes of real chips.
static const struct feature {
    uint32_t bytes;
    const char *name;
} features[] = {{163840, LDS_FEATURE "163840"}, {327680, LDS_FEATURE "327680"}, {0}};

// "local memory (98304) exceeds limit (65536) in 'kernel'"
void retry_read(struct retry *retry, const char *messages) {
    static const char before[] = "local memory (", between[] = ") exceeds limit (";
    for (char *at = strstr(messages, before); at; at = strstr(at, before)) {
        unsigned long needed = strtoul(at + strlen(before), &at, 10);
        if (strncmp(at, between, strlen(between)) != 0 || needed <= retry->needed)
            continue;
        retry->needed = needed < UINT32_MAX ? needed : UINT32_MAX;
        if (!retry->raised_limit)
            retry->own_limit = strtoul(at + strlen(between), NULL, 10);
    }
}

bool retry_is_allowed(void) {
    return settings()->compilers && settings()->lds && !settings()->shows_real_lds &&
           (!hsa_is_up() || most_shown_lds()) && !chooser_is_calling();
}

bool retry_prepare(struct retry *retry) {
    uint32_t needed = retry->needed, shown = needed && retry_is_allowed() ? lds_to_show(retry->own_limit) : 0;
    const struct feature *feature = features;
    retry->needed = 0;
    if (shown <= retry->own_limit)
        return false;
    while (feature->name && feature->bytes < needed)
        feature++;
    if (needed > shown) {
        log_warn("a kernel has %u bytes of static LDS, and the limit is %u; ROCSHIM_LDS sets it", needed, shown);
    } else if (!feature->name) {
        log_warn("a kernel has %u bytes of static LDS, and no compiler accepts more than %u; make it dynamic", needed,
                 feature[-1].bytes);
    } else if (needed <= retry->raised_limit) {
        log_warn(
            "a kernel has %u bytes of static LDS, which takes `-Xclang -target-feature -Xclang %s`. Either this "
            "compiler is too old for that, or the source was compiled earlier, as with -fgpu-rdc, and needs it there",
            needed, feature->name);
    } else {
        // With a higher limit, LLVM would also move private arrays to LDS that the chip lacks.
        *retry = (struct retry){.own_limit = retry->own_limit,
                                .raised_limit = feature->bytes,
                                .feature = feature->name,
                                .options = {"-Xclang", "-target-feature", "-Xclang", feature->name, "-mllvm",
                                            "-disable-promote-alloca-to-lds", "-Qunused-arguments"}};
        return true;
    }
    return false;
}

void retry_succeeded(const struct retry *retry) {
    if (!retry->raised_limit)
        return;
    counter_add(COUNTER_LARGE_LDS_COMPILES, 1);
    log_info("compiled again with a limit of %u bytes of static LDS in place of %u", retry->raised_limit,
             retry->own_limit);
}
