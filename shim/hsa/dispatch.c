// Edits one dispatch packet.
//
//     before: kernel_object = the original, group_segment_size = static LDS + a marker
//     after:  kernel_object = its variant,  group_segment_size = the LDS that stays real, more private memory,
//             kernarg_address = a copy of the packet as it was meant, if the kernel may look at that
//
// or a barrier, if the launch is refused.
#include "shim/hsa/dispatch.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "emu/array.h"
#include "shim/hip_library.h"
#include "shim/hsa/barriers.h"
#include "shim/hsa/calls.h"
#include "shim/hsa/guards.h"
#include "shim/hsa/hostcalls.h"
#include "shim/hsa/modules.h"
#include "shim/hsa/packet_copies.h"
#include "shim/hsa/promises.h"
#include "shim/hsa/refusals.h"
#include "shim/hsa/siblings.h"
#include "shim/hsa/sight.h"
#include "shim/hsa/timeline.h"
#include "shim/hsa/unread.h"
#include "shim/hsa/variants.h"
#include "shim/log.h"
#include "shim/markers.h"

enum { LEAST_LDS_GRANULE = 256 }; // it divides every chip's

THREAD_LOCAL struct launch_in_hand launch_in_hand;

struct launch {
    struct queue *queue;
    hsa_kernel_dispatch_packet_t *packet;
    uint64_t index; // the packet's
    struct kernel *kernel;
    uint32_t lds_size;             // static plus dynamic
    uint32_t dynamic_size;         // as the program asked for it
    bool disguised;                // HIP saw another size
    const struct variant *variant; // NULL if the original runs
    uint64_t generation;           // the variant's
    bool is_unreadable;            // it has atomics at risk, and `refusal` says why it cannot be read
    struct emu_refusal refusal;
};

static bool refuse(struct launch *launch, enum refusal_kind kind) {
    refuse_packet(launch->queue, launch->packet, kind,
                  refusal_record(launch->queue->chip, launch->kernel, launch->lds_size, kind, &launch->refusal));
    return false;
}

#define REFUSE(launch, kind, ...)                                                                                      \
    ((launch)->refusal = (struct emu_refusal){0},                                                                      \
     snprintf((launch)->refusal.cause, sizeof(launch)->refusal.cause, __VA_ARGS__), refuse(launch, kind))

// A packet with less than the static size comes from a HIP that was told the kernel has none (shim/hip/static_lds.c).
static void read_sizes(struct launch *launch) {
    uint32_t size = launch->packet->group_segment_size, fixed = launch->kernel->static_lds;
    launch->lds_size = size;
    if (size < fixed && fixed <= MARKER_END)
        return;
    uint32_t passed = size < fixed ? size : size - fixed;
    launch->dynamic_size = marker_size(passed);
    if (launch_in_hand.dynamic_lds && passed == LDS_IN_HAND && fixed == launch_in_hand.static_lds) {
        launch->dynamic_size = launch_in_hand.dynamic_lds;
        launch_in_hand.dynamic_lds = 0;
    }
    launch->disguised = size < fixed || launch->dynamic_size != passed;
    // A caller that bypassed the wrappers may mean the number itself, and must not get fewer granules.
    uint64_t total = (uint64_t)fixed + launch->dynamic_size, literal = (uint64_t)fixed + passed;
    if (!launch_in_hand.disguised && literal > align_up(total, LEAST_LDS_GRANULE))
        total = literal;
    launch->lds_size = total < UINT32_MAX ? total : UINT32_MAX;
}

// The size that is shown limits the static part and the dynamic part, each by itself. The chip's own limits their sum.
static bool check_size(struct launch *launch) {
    const struct chip *chip = launch->queue->chip;
    uint32_t most = chip->shown_lds ? chip->shown_lds : chip->lds, size = launch->lds_size;
    if (size <= most || (size <= chip->plain_lds && !launch->disguised))
        return true;
    if (size <= chip_mosaic_lds(chip) && module_maker(launch->kernel->object) == MAKER_MOSAIC)
        return true;
    uint32_t fixed = launch->kernel->static_lds;
    const char *part = "";
    if (chip->shown_lds) {
        part = fixed > most ? " static" : " dynamic";
        size = fixed > most ? fixed : size - fixed;
    }
    return size <= most || REFUSE(launch, REFUSED_SIZE, "it needs %u bytes of%s LDS, and the limit is %u%s", size, part,
                                  most, chip->supported ? "; ROCSHIM_LDS sets it" : "");
}

// Outside HIP's hooks an odd size may be the caller's own, or a marker that a graph holds. The larger serves both,
// unless the kernel can tell.
static bool check_marker(struct launch *launch) {
    struct kernel *kernel = launch->kernel;
    if (!launch->disguised || HOOK_CALLER(hip) || !kernel_metadata(kernel, NULL) || streams_have_threads() ||
        launch->packet->group_segment_size - kernel->static_lds == launch->dynamic_size ||
        launch->packet->group_segment_size < kernel->static_lds)
        return true;
    if (kernel->lds_size_use == NOT_ASKED)
        kernel->lds_size_use =
            emu_may_read_lds_size(kernel->object->parsed, kernel->metadata) ? READS_LDS_SIZE : IGNORES_LDS_SIZE;
    return kernel->lds_size_use == IGNORES_LDS_SIZE ||
           REFUSE(launch, REFUSED_CODE,
                  "it reads its LDS size, and was launched past the shim's hooks with an odd one that also stands for "
                  "%u bytes. Use an even size",
                  launch->dynamic_size);
}

static uint64_t along(uint32_t grid, uint16_t size) { return size ? ((uint64_t)grid + size - 1) / size : 0; }

static unsigned cluster_size(const struct extended_dispatch *packet) {
    return packet ? packet->cluster_size_x * packet->cluster_size_y * packet->cluster_size_z : 1;
}

static uint64_t workgroups(const hsa_kernel_dispatch_packet_t *packet) {
    const struct extended_dispatch *extended = as_extended(packet);
    if (extended)
        return (uint64_t)extended->cluster_count_x * extended->cluster_count_y * extended->cluster_count_z *
               cluster_size(extended);
    return along(packet->grid_size_x, packet->workgroup_size_x) * along(packet->grid_size_y, packet->workgroup_size_y) *
           along(packet->grid_size_z, packet->workgroup_size_z);
}

// HIP has sized the grid by the marker. Workgroups that are not all resident would wait for each other for ever.
static bool check_cooperative_grid(struct launch *launch) {
    const struct chip *chip = launch->queue->chip;
    if (!launch->queue->cooperative || !launch->disguised)
        return true;
    uint64_t wanted = workgroups(launch->packet);
    uint64_t fit =
        (uint64_t)chip->cooperative_units * (launch->lds_size < chip->lds ? chip->lds / launch->lds_size : 1);
    if (launch_in_hand.cooperative_limit && launch_in_hand.cooperative_limit < fit)
        fit = launch_in_hand.cooperative_limit;
    return wanted <= fit || REFUSE(launch, REFUSED_COOPERATIVE_GRID,
                                   "its cooperative grid has %" PRIu64 " workgroups, and %" PRIu64 " fit", wanted, fit);
}

// Arguments may lie in device memory. The flush is a round trip there, so it is saved where the kernel is known not to
// look.
static void mend_dynamic_size(const struct launch *launch, const struct emu_kernel *metadata) {
    if (metadata->dynamic_lds_size_offset < 0 || !launch->packet->kernarg_address ||
        (launch->variant && launch->variant->handle && !launch->variant->rewrite->result.may_read_dynamic_lds_size))
        return;
    volatile uint32_t *argument =
        (volatile uint32_t *)((char *)launch->packet->kernarg_address + metadata->dynamic_lds_size_offset);
    *argument = launch->dynamic_size;
    flush_to_device(argument);
}

static uint64_t work_items(const hsa_kernel_dispatch_packet_t *packet) {
    return (uint64_t)packet->workgroup_size_x * packet->workgroup_size_y * packet->workgroup_size_z;
}

// The spill's analysis trusts the kernel's own bound.
static bool fits_bound(const hsa_kernel_dispatch_packet_t *packet, const struct emu_kernel *metadata) {
    return work_items(packet) <= metadata->max_workgroup_size;
}

// Workgroups may wait for each other if the program was told that they all fit.
static bool check_residency(struct launch *launch) {
    const struct emu_result *result = &launch->variant->rewrite->result;
    if (!result->over_budget)
        return true;
    unsigned together = launch_in_hand.must_be_resident;
    if (!together && !launch->queue->cooperative &&
        !(result->may_poll && promise_was_made(launch->kernel->metadata->name)))
        return true;
    struct emu_residency room = emu_residency(&launch->queue->chip->shape, launch->kernel->metadata, launch->lds_size,
                                              work_items(launch->packet), result->registers);
    uint64_t wanted = together ?: workgroups(launch->packet);
    return wanted <= room.kept || (!together && wanted > room.promised) ||
           REFUSE(launch, launch->queue->cooperative ? REFUSED_COOPERATIVE_GRID : REFUSED_CODE,
                  "its %" PRIu64 " workgroups may wait for each other, and only %u fit at once with the registers that "
                  "its rewrite takes",
                  wanted, room.kept);
}

static bool plan(struct launch *launch, const struct emu_kernel *metadata, unsigned atomics,
                 struct emu_recipe *recipe) {
    static const enum emu_tf32 tf32_modes[] = {[TF32_SETTING_OFF] = EMU_TF32_OFF,
                                               [TF32_SETTING_ON] = EMU_TF32_ROUNDED,
                                               [TF32_SETTING_ALWAYS] = EMU_TF32_ROUNDED,
                                               [TF32_SETTING_FP32] = EMU_TF32_FP32};
    const struct chip *chip = launch->queue->chip;
    struct emu_launch asked = {.lds_size = launch->lds_size,
                               .private_size = launch->packet->private_segment_size,
                               .atomics_at_risk = atomics & EMU_DROPPABLE_ATOMICS,
                               .bus_drops_atomics = atomics & EMU_ANY_ATOMICS,
                               .bare_barriers = launch->kernel->needs_barrier_waits,
                               .needs_mending = needs_mending(launch->kernel)};
    struct emu_settings chosen = {.may_spill = launch->lds_size > chip->plain_lds,
                                  .resident = settings()->lds_resident,
                                  .spill_from = settings()->lds_spill_from,
                                  .tf32 = tf32_modes[settings()->tf32]};
    return emu_plan(launch->kernel->object->parsed, metadata, &chip->shape, &asked, &chosen, recipe,
                    &launch->refusal) ||
           refuse(launch, REFUSED_CODE);
}

// Sets `variant`, unless the original can run. All that may take long happens here, with no lock held.
static bool find_variant(struct launch *launch, unsigned at_risk) {
    struct kernel *kernel = launch->kernel;
    struct queue *queue = launch->queue;
    if (!sibling_judge(kernel, &launch->refusal))
        return refuse(launch, REFUSED_CODE);
    if (!hostcalls_examine(queue->chip, kernel))
        return REFUSE(launch, REFUSED_MEMORY, "there is no room for what its printf or assert needs");
    // Other threads pass a sound kernel unasked, and a module may be loaded in between: hence both questions.
    if (!calls_may_reach_unfit(queue->chip, kernel))
        barriers_examine(kernel);
    if (calls_may_reach_unfit(queue->chip, kernel))
        return REFUSE(
            launch, REFUSED_CODE,
            "it calls through pointers, and a %s code object with instructions that differ on %s hands out its "
            "functions; only kernels that need mending themselves get them mended",
            isa_sibling_of(queue->chip->target)->name, queue->chip->name);
    unsigned atomics = kernel_atomics_at_risk(queue->chip, kernel, at_risk);
    bool runs_as_asked = may_run_unchanged(kernel) && !launch->disguised && launch->lds_size <= queue->plain_lds;
    if (runs_as_asked && !atomics)
        return true;
    const struct emu_kernel *metadata = kernel_metadata(kernel, &launch->refusal);
    if (!metadata)
        return (launch->is_unreadable = runs_as_asked) || refuse(launch, REFUSED_CODE);
    struct needs needs = {kernel, .queue = queue, .index = launch->index, .requested_lds = launch->lds_size};
    struct emu_recipe recipe;
    if (!plan(launch, metadata, atomics, &recipe))
        return false;
    if (!calls_rewrite(queue->chip, kernel, launch->lds_size, recipe, &needs.rewrite))
        return REFUSE(launch, REFUSED_MEMORY, "out of memory");
    if (!needs.rewrite)
        return true;
    launch->variant = variant_for(&needs, &launch->generation, &launch->refusal);
    rewrite_release(needs.rewrite);
    return launch->variant || refuse(launch, REFUSED_MEMORY);
}

// A kernel that would be rewritten only for its atomics, and cannot be, still runs where they are sure to arrive.
static bool atomics_are_safe(const struct launch *launch) {
    return !kernel_may_reach_fine_grained(launch->queue->chip, launch->kernel, launch->packet->kernarg_address);
}

static bool refuse_unreadable(struct launch *launch) {
    struct emu_refusal plain = launch->refusal;
    return REFUSE(launch, REFUSED_CODE, "its atomics may be dropped on fine-grained memory, and %.190s", plain.cause);
}

// A kernel's serial is never reused.
static bool choose_variant(struct launch *launch) {
    struct queue *queue = launch->queue;
    struct launch_key key = {.kernel_serial = launch->kernel->serial,
                             .lds_size = launch->lds_size,
                             .private_size = launch->packet->private_segment_size,
                             .atomics_at_risk = atomics_at_risk,
                             .modules_generation = modules_generation,
                             .disguised = launch->disguised};
    struct recent_launch *recent = &queue->recent[key.kernel_serial % RECENT_LAUNCHES];
    if (!memcmp(&recent->key, &key, sizeof key) &&
        (!recent->variant || variant_is_kept(queue, launch->index, recent->generation))) {
        launch->variant = recent->variant;
        return true;
    }
    pthread_mutex_unlock(&queue->edit_lock);
    bool found = find_variant(launch, key.atomics_at_risk);
    pthread_mutex_lock(&queue->edit_lock);
    if (launch->is_unreadable)
        return atomics_are_safe(launch) || refuse_unreadable(launch);
    if (found)
        *recent = (struct recent_launch){key, launch->variant, launch->generation};
    return found;
}

static bool pass_packet_copy(struct launch *launch) {
    hsa_status_t status;
    void *copy = packet_copy(launch->queue, launch->packet, &status);
    if (!copy)
        return REFUSE(launch, REFUSED_MEMORY, "cannot allocate a copy of its packet: %s", hsa_status_text(status));
    launch->packet->kernarg_address = copy;
    return true;
}

static bool use_variant(struct launch *launch) {
    const struct variant *variant = launch->variant;
    const struct emu_recipe *recipe = &variant->rewrite->recipe;
    const struct emu_result *result = &variant->rewrite->result;
    const struct emu_spill *spill = &recipe->spill;
    if (spill->lds_size && !fits_bound(launch->packet, launch->kernel->metadata))
        return REFUSE(launch, REFUSED_CODE, "its workgroup is larger than the %u work-items that it was compiled for",
                      launch->kernel->metadata->max_workgroup_size);
    if (!variant->handle) {
        launch->refusal = variant->rewrite->refusal;
        return (!spill->lds_size && may_run_unchanged(launch->kernel) && atomics_are_safe(launch)) ||
               refuse(launch, REFUSED_CODE);
    }
    if (result->needs_guard && !guard_of(launch->queue->chip))
        return REFUSE(launch, REFUSED_MEMORY,
                      "there is no room for the list by which it checks that its atomics arrive");
    if (spill->lds_size && cluster_size(as_extended(launch->packet)) > 1)
        return REFUSE(launch, REFUSED_CODE, "its workgroups form clusters, which may reach into each other's LDS");
    if (launch->queue->has_metadata_ring)
        return REFUSE(launch, REFUSED_CODE, "its queue has a metadata ring, from which the GPU takes the original");
    if (!check_residency(launch))
        return false;
    if (result->needs_packet_copy && !pass_packet_copy(launch))
        return false;
    launch->packet->kernel_object = variant->handle;
    launch->packet->private_segment_size += result->added_private_size;
    if (spill->lds_size) {
        launch->packet->group_segment_size = emu_real_lds(spill, result, work_items(launch->packet));
        thread_spilled_launches++;
    }
    ledger_count(variant->entry);
    return true;
}

static bool check_sibling(struct launch *launch) {
    const struct kernel *kernel = launch->kernel;
    return !kernel->built_for ||
           sibling_admits(launch->queue->chip, kernel, work_items(launch->packet), &launch->refusal) ||
           refuse(launch, REFUSED_CODE);
}

// Returns whether the launch will run.
static bool emulate(struct launch *launch) {
    read_sizes(launch);
    if (!check_size(launch) || !check_marker(launch) || !check_cooperative_grid(launch) || !choose_variant(launch) ||
        !check_sibling(launch))
        return false;
    if (launch->disguised) {
        launch->packet->group_segment_size = launch->lds_size;
        mend_dynamic_size(launch, launch->kernel->metadata);
    }
    if (launch->kernel->sink)
        hostcalls_serve(launch->kernel, launch->packet->kernarg_address);
    if (launch->variant && !use_variant(launch))
        return false;
    if (launch->kernel->built_for && launch->packet->kernel_object == launch->kernel->handle)
        sibling_count_unchanged(launch->queue->chip, launch->kernel, launch->lds_size);
    return true;
}

// With no descriptor the static size is unknown, so any odd size may hide a marker.
static bool pass_unknown_kernel(struct launch *launch) {
    launch->lds_size = launch->packet->group_segment_size;
    return (launch->lds_size <= launch->queue->plain_lds && !(launch->lds_size & 1)) ||
           REFUSE(launch, REFUSED_CODE, "no loaded code object holds it, or memory ran out");
}

// It has done its job by arriving, and need not show in anyone's list of launches.
static bool is_probe(struct kernel *kernel) { return probes_under_way && !strcmp(kernel_name(kernel), PROBE_KERNEL); }

void dispatch_edit(struct queue *queue, uint64_t index, hsa_kernel_dispatch_packet_t *packet) {
    if (!is_dispatch(packet))
        return screen_unread_packet(queue, packet);
    struct launch launch; // its refusal is large, and is filled only on failure
    memset(&launch, 0, offsetof(struct launch, refusal));
    launch.queue = queue;
    launch.packet = packet;
    launch.index = index;
    launch.kernel = kernel_of(packet->kernel_object);
    if (UNLIKELY(is_probe(launch.kernel))) {
        cancel_packet(packet);
        return sight_prove();
    }
    if (HOOK_CALLER(hip))
        sight_prove();
    bool runs = launch.kernel ? emulate(&launch) : pass_unknown_kernel(&launch);
    if (runs && queue->on_virtual_gpu)
        counter_add(COUNTER_VIRTUAL_GPU_LAUNCHES, 1);
    if (queue->timed)
        timeline_record(queue, launch.kernel, packet, launch.lds_size);
}
