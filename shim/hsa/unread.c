// A packet that cannot be read cannot be edited either. It passes, since a program that needs nothing from the shim
// must go on working, unless it may hold a marker or a kernel that has to be rewritten.
#include "shim/hsa/unread.h"

#include <stdio.h>
#include <string.h>

#include "shim/hsa/dispatch.h"
#include "shim/hsa/refusals.h"
#include "shim/markers.h"
#include "shim/unknowns.h"

// Wherever a new format keeps its kernel, it is an aligned word that points to a loaded kernel's descriptor.
static struct kernel *kernel_named_in(const hsa_kernel_dispatch_packet_t *packet) {
    uint64_t words[sizeof *packet / sizeof(uint64_t)];
    memcpy(words, packet, sizeof words);
    for (size_t index = 1; index < sizeof words / sizeof *words; index++) {
        struct kernel *kernel = words[index] % DESCRIPTOR_BYTES ? NULL : kernel_of(words[index]);
        if (kernel && kernel_metadata(kernel, NULL))
            return kernel;
    }
    return NULL;
}

static bool may_need_editing(const struct chip *chip, struct kernel *kernel) {
    return any_size_is_marked() || kernel->static_lds > chip->plain_lds || kernel->built_for ||
           kernel_atomics_at_risk(chip, kernel, atomics_at_risk);
}

void screen_unread_packet(struct queue *queue, hsa_kernel_dispatch_packet_t *packet) {
    enum packet_kind kind = packet_kind(packet);
    if (kind == PACKET_INERT || (kind == PACKET_OPAQUE && !launch_in_hand.disguised))
        return;
    char name[40];
    if (packet_type(packet) == HSA_PACKET_TYPE_VENDOR_SPECIFIC)
        snprintf(name, sizeof name, "vendor packet format %u", vendor_format(packet));
    else
        snprintf(name, sizeof name, "packet type %u", packet_type(packet));
    note_unknown("such a packet passes as it is, or is refused if it may hold a launch that needs emulation", "%s",
                 name);
    struct kernel *kernel = kernel_named_in(packet);
    if (!launch_in_hand.disguised && !(kernel && may_need_editing(queue->chip, kernel)))
        return;
    struct emu_refusal refusal = {0};
    snprintf(refusal.cause, sizeof refusal.cause, "it may need emulation, and came in %s, which cannot be edited",
             name);
    refuse_packet(queue, packet, REFUSED_CODE, refusal_record(queue->chip, kernel, 0, REFUSED_CODE, &refusal));
}
