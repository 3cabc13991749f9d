/* Describes a wave's fault and leaves the handler that found it. */
#include "sim/engine/control.h"

#include <stdarg.h>
#include <stdio.h>

static _Noreturn void leave(struct wave *wave, const struct site *site, enum fault_kind kind, uint64_t address,
                            const char *cause) {
    struct fault_exit *exit = wave->control->group->exit;
    struct dispatch_fault *fault = &exit->fault;
    const uint32_t *id = wave->workgroup->id;
    char text[ISA_TEXT_BYTES];
    *fault = (struct dispatch_fault){.kind = kind, .pc = site ? site->pc : 0, .address = address};
    if (site && site->instruction)
        snprintf(fault->instruction, sizeof fault->instruction, "%.159s", isa_print(site->instruction, text));
    snprintf(fault->cause, sizeof fault->cause, "%.250s (wave %u of workgroup (%u, %u, %u))", cause, wave->index, id[0],
             id[1], id[2]);
    _longjmp(exit->jump, 1);
}

#define FORMAT_CAUSE(cause, format)                                                                                    \
    char cause[256];                                                                                                   \
    va_list arguments;                                                                                                 \
    va_start(arguments, format);                                                                                       \
    vsnprintf(cause, sizeof cause, format, arguments);                                                                 \
    va_end(arguments)

void wave_fault(struct wave *wave, const struct site *site, enum fault_kind kind, const char *format, ...) {
    FORMAT_CAUSE(cause, format);
    leave(wave, site, kind, 0, cause);
}

void wave_memory_fault(struct wave *wave, const struct site *site, uint64_t address, const char *format, ...) {
    FORMAT_CAUSE(cause, format);
    leave(wave, site, FAULT_MEMORY, address, cause);
}
