// Refusals, on the packet's side. shim/hip/errors.c returns them from HIP's calls.
#include "shim/hsa/refusals.h"

#include <inttypes.h>
#include <string.h>

#include "shim/hip_library.h"
#include "shim/hsa/packets.h"
#include "shim/log.h"

atomic_bool opencl_hears_refusals;

// Only a refusal of its code can tell something new of a kernel: the others differ in their numbers. Equal refusals
// share an entry, and a module that is loaded again gets its own line.
static bool is_repeated(struct kernel *kernel, enum refusal_kind kind, struct ledger_entry *entry) {
    if (kernel && kind != REFUSED_CODE)
        return atomic_fetch_or(&kernel->refusals_logged, 1 << kind) & 1 << kind;
    uint64_t serial = kernel ? kernel->serial : 1, last = entry ? entry->logged_for : 0;
    return entry && (last >= serial || !atomic_compare_exchange_strong(&entry->logged_for, &last, serial));
}

struct ledger_entry *refusal_record(const struct chip *chip, struct kernel *kernel, uint32_t lds_size,
                                    enum refusal_kind kind, const struct emu_refusal *refusal) {
    // The refusal's own copy of the name may be cut short, and the ledger keeps the name apart.
    struct emu_refusal nameless = *refusal;
    nameless.kernel[0] = '\0';
    char whole[EMU_REFUSAL_TEXT_BYTES];
    emu_refusal_text(&nameless, whole, sizeof whole);
    const char *name = kernel_name(kernel), *text = refusal->has_offset ? strstr(whole, "offset") : whole;
    struct ledger_entry *entry = ledger_entry(
        &(struct ledger_facts){.kernel = name, .target = chip->name, .refusal = text, .lds_size = lds_size});
    if (!is_repeated(kernel, kind, entry))
        log_warn("refused kernel %s%s %s", name, refusal->has_offset ? "," : ":", text);
    return entry;
}

void refuse_grid(const char *kernel, const struct chip *chip, unsigned axis, uint64_t work_items) {
    struct ledger_entry *entry = ledger_entry(&(struct ledger_facts){
        .kernel = kernel,
        .target = chip ? chip->name : "",
        .refusal = "its grid has 2^32 work-items or more along one axis, and a GPU would run only part of them"});
    ledger_count(entry);
    if (!entry || !atomic_exchange(&entry->logged_for, 1))
        log_warn("refused kernel %s: its grid has %" PRIu64 " work-items along %c, and a GPU counts only to %u. Split "
                 "the launch, or spread it over more axes. If the kernel loops over its data in strides of the grid, "
                 "a part is enough: set ROCSHIM_GRIDS=off",
                 kernel, work_items, "xyz"[axis], UINT32_MAX);
}

void refuse_afterwards(const struct chip *chip, struct kernel *kernel, const char *cause) {
    struct emu_refusal refusal = {0};
    snprintf(refusal.cause, sizeof refusal.cause, "%s", cause);
    ledger_count(refusal_record(chip, kernel, 0, REFUSED_CODE, &refusal));
    hip_note_late_error(hipErrorNotSupported);
}

void cancel_packet(hsa_kernel_dispatch_packet_t *packet) {
    const struct extended_dispatch *extended = as_extended(packet);
    union {
        hsa_barrier_and_packet_t barrier;
        hsa_kernel_dispatch_packet_t dispatch;
    } replacement = {.barrier = {.header = (packet->header & ~PACKET_TYPE_MASK) | HSA_PACKET_TYPE_BARRIER_AND,
                                 .dep_signal = {{extended ? extended->dep_signal.handle : 0}},
                                 .completion_signal = packet->completion_signal}};
    *packet = replacement.dispatch;
}

void refuse_packet(struct queue *queue, hsa_kernel_dispatch_packet_t *packet, enum refusal_kind kind,
                   struct ledger_entry *entry) {
    static const hipError_t errors[] = {
        [REFUSED_SIZE] = hipErrorInvalidValue,
        [REFUSED_CODE] = hipErrorNotSupported,
        [REFUSED_MEMORY] = hipErrorOutOfMemory,
        [REFUSED_COOPERATIVE_GRID] = hipErrorCooperativeLaunchTooLarge,
    };
    cancel_packet(packet);
    ledger_count(entry);
    if (opencl_hears_refusals || library_is_loaded(&hip_library)) // their own callback would abort the process
        hip_note_refusal(errors[kind]);
    else
        queue_report_error(queue, doorbell_last_handle(),
                           kind == REFUSED_CODE ? HSA_STATUS_ERROR_INVALID_ISA : HSA_STATUS_ERROR_INVALID_ALLOCATION);
}
