/* A workgroup's storage, and the state in which its waves start. */
#include "sim/engine/capacity.h"
#include "sim/settings.h"
#include "sim/strict/junk.h"
#include "sim/strict/waits.h"

#include <stdlib.h>
#include <string.h>

enum {
    LINE = 64,
    SPARE_VGPRS = 4, /* handlers may read a little past their last operand */
    MAX_INPUT_SGPRS = 40,
    ID_BITS = 10,
    TTMP_GROUP_YZ = SLOT_TTMP + 7,
    TTMP_WAVE_INDEX = SLOT_TTMP + 8,
    TTMP_GROUP_X = SLOT_TTMP + 9,
};

static size_t round_up(size_t size, size_t granule) { return (size + granule - 1) / granule * granule; }

static unsigned wave_count_for(const struct kernel *kernel, unsigned items) {
    return (items + kernel->context.lanes - 1) / kernel->context.lanes;
}

unsigned launch_wave_count(const struct kernel *kernel, const struct dispatch *dispatch) {
    const uint16_t *size = dispatch->workgroup_size;
    return wave_count_for(kernel, size[0] * size[1] * size[2]);
}

uint32_t launch_lds_bytes(const struct kernel *kernel, const struct dispatch *dispatch) {
    return round_up(dispatch->group_segment_size, kernel->context.target->lds_granule);
}

static const void *preloaded_arguments(const struct kernel *kernel, const struct dispatch *dispatch) {
    return address_space_pointer(dispatch->gpu->index, dispatch->kernarg_address + 4 * kernel->setup.preload_offset,
                                 4 * kernel->setup.preload_dwords);
}

const char *launch_obstacle(const struct kernel *kernel, const struct dispatch *dispatch) {
    const struct isa_kernel_setup *setup = &kernel->setup;
    if (launch_wave_count(kernel, dispatch) > MAX_GROUP_WAVES)
        return "the workgroup has more than 1024 work-items";
    if (setup->vgprs + setup->agprs > kernel->context.target->vgprs + 32U || setup->vgprs < 3)
        return "the kernel descriptor's count of vector registers is impossible on this GPU";
    struct demand demand = capacity_demand(kernel, dispatch);
    if (!capacity_left(&(struct wgp_load){0}, &demand, 0))
        return "the waves of one workgroup need more registers than a compute unit has";
    if (setup->input_sgprs > MAX_INPUT_SGPRS || setup->preload_dwords > MAX_INPUT_SGPRS)
        return "the kernel descriptor asks for more initial SGPRs than a wave can get";
    if (setup->preload_dwords && !preloaded_arguments(kernel, dispatch))
        return "the kernel arguments to preload are not in mapped memory";
    if (dispatch->entry % 4)
        return "the kernel's entry is not aligned";
    return NULL;
}

struct group *group_allocate(struct kernel *kernel, const struct dispatch *dispatch, const struct group_host *host) {
    const struct prepare_context *context = &kernel->context;
    unsigned waves = launch_wave_count(kernel, dispatch), vgprs = kernel->setup.vgprs + kernel->setup.agprs;
    uint32_t lds_bytes = launch_lds_bytes(kernel, dispatch), lane_bytes = round_up(dispatch->private_segment_size, 16);
    size_t header_size = round_up(sizeof(struct group), LINE), lds_size = round_up(lds_bytes, LINE) + LINE;
    size_t wave_size = vgpr_offset(context, vgprs + SPARE_VGPRS), scratch_size = (size_t)lane_bytes * context->lanes;
    size_t pending_size = context->strict ? round_up(sizeof(struct pending_results), LINE) : 0;
    struct group *group =
        aligned_alloc(LINE, header_size + lds_size + waves * (wave_size + pending_size + scratch_size));
    if (!group)
        return NULL;

    uint8_t *next = (uint8_t *)group + header_size;
    group->shared = (struct workgroup){.lds = next, .lds_bytes = lds_bytes, .waves = group->waves};
    group->kernel = kernel;
    group->exit = host->exit;
    next += lds_size;
    for (unsigned i = 0; i < waves; i++, next += wave_size + pending_size + scratch_size) {
        group->waves[i] = (struct wave *)next;
        *group->waves[i] = (struct wave){
            .lanes = context->lanes,
            .lane_mask = UINT64_MAX >> (64 - context->lanes),
            .lds = group->shared.lds,
            .lds_bytes = lds_bytes,
            .strict = context->strict,
            .pending = context->strict ? (struct pending_results *)(next + wave_size) : NULL,
            .port = host->port,
            .counts = host->counts,
            .scratch = next + wave_size + pending_size,
            .scratch_lane_bytes = lane_bytes,
            .scratch_address = dispatch->scratch_address + i * scratch_size,
            .workgroup = &group->shared,
            .dispatch = dispatch,
            .target = context->target,
            .index = i,
            .control = &group->controls[i],
            .vgpr_count = vgprs,
        };
    }
    return group;
}

static void fill_undefined(const struct kernel *kernel, void *memory, size_t size, uint64_t *random) {
    if (kernel->context.strict)
        junk_fill(memory, size, random);
    else
        memset(memory, 0, size);
}

static void set_input(struct wave *wave, enum isa_input input, const void *value, size_t size) {
    int first = wave->control->group->kernel->setup.input[input];
    if (first >= 0)
        memcpy(&wave->sgpr[first], value, size);
}

static void set_input_sgprs(struct wave *wave) {
    const struct dispatch *dispatch = wave->dispatch;
    const struct workgroup *group = wave->workgroup;
    uint32_t scratch_offset = wave->scratch_address - dispatch->scratch_address;
    uint32_t info = (uint32_t)(wave->index == 0) << 31 | group->wave_count;
    if (!isa_is_cdna(wave->target))
        info |= wave->index << 20;
    set_input(wave, ISA_IN_SCRATCH_RESOURCE, dispatch->scratch_resource, 16);
    set_input(wave, ISA_IN_DISPATCH_PTR, &dispatch->packet_address, 8);
    set_input(wave, ISA_IN_QUEUE_PTR, &dispatch->queue_address, 8);
    set_input(wave, ISA_IN_KERNARG_PTR, &dispatch->kernarg_address, 8);
    set_input(wave, ISA_IN_DISPATCH_ID, &dispatch->packet_index, 8);
    set_input(wave, ISA_IN_FLAT_SCRATCH_INIT, &dispatch->scratch_address, 8);
    set_input(wave, ISA_IN_PRIVATE_SIZE, &wave->scratch_lane_bytes, 4);
    for (unsigned axis = 0; axis < 3; axis++)
        set_input(wave, ISA_IN_GROUP_X + axis, &group->id[axis], 4);
    set_input(wave, ISA_IN_GROUP_INFO, &info, 4);
    set_input(wave, ISA_IN_SCRATCH_OFFSET, &scratch_offset, 4);
    if (wave->target->features & ISA_HAS_TTMP_IDS) {
        wave->sgpr[TTMP_GROUP_X] = group->id[0];
        wave->sgpr[TTMP_GROUP_YZ] = (group->id[1] & 0xffff) | group->id[2] << 16;
        wave->sgpr[TTMP_WAVE_INDEX] = wave->index << 25;
    }
}

static void set_fixed_slots(struct wave *wave) {
    memset(&wave->sgpr[SLOT_ZERO], 0, (SLOT_COUNT - SLOT_ZERO) * sizeof(uint32_t));
    wave_set_sgpr64(wave, SLOT_SHARED_BASE, LDS_APERTURE_BASE);
    wave_set_sgpr64(wave, SLOT_SHARED_LIMIT, LDS_APERTURE_BASE + UINT32_MAX);
    wave_set_sgpr64(wave, SLOT_PRIVATE_BASE, SCRATCH_APERTURE_BASE);
    wave_set_sgpr64(wave, SLOT_PRIVATE_LIMIT, SCRATCH_APERTURE_BASE + UINT32_MAX);
    if (wave->target->features & ISA_HAS_FLAT_SCRATCH)
        wave_set_sgpr64(wave, isa_is_cdna(wave->target) ? SLOT_FLAT_SCRATCH_GFX9 : SLOT_FLAT_SCRATCH,
                        wave->scratch_address);
}

/* Work-items fill the lanes in order, x fastest. `id` is the next one's, and is advanced. */
static void set_work_items(struct wave *wave, const uint32_t size[3], uint32_t id[3]) {
    unsigned dimensions = wave->control->group->kernel->setup.id_dimensions, lane = 0;
    bool packed = wave->target->features & ISA_HAS_PACKED_IDS;
    uint32_t packed_mask = (1U << ID_BITS * dimensions) - 1;
    for (; lane < wave->lanes && id[2] < size[2]; lane++) {
        if (packed)
            wave->vgpr[lane] = (id[0] | id[1] << ID_BITS | id[2] << 2 * ID_BITS) & packed_mask;
        else
            for (unsigned axis = 0; axis < dimensions && axis < 3; axis++)
                wave_vgpr(wave, axis)[lane] = id[axis];
        if (++id[0] < size[0])
            continue;
        id[0] = 0;
        if (++id[1] < size[1])
            continue;
        id[1] = 0;
        id[2]++;
    }
    wave_set_sgpr64(wave, SLOT_EXEC, lane ? UINT64_MAX >> (64 - lane) : 0);
}

static bool starts_with_trap(const struct kernel *kernel, const struct dispatch *dispatch) {
    const void *code = address_space_pointer(dispatch->gpu->index, dispatch->entry, 4);
    struct isa_inst first;
    return code && isa_decode(kernel->context.target, kernel->context.lanes, code, 4, &first) && first.op == OP_s_trap;
}

/* Older firmware does not preload: it enters at the start, where the kernel loads the same SGPRs itself. Strict mode
 * acts as that firmware for one seed in four, but not for a kernel of LLVM 18, which only traps there. */
static const void *arguments_to_preload(const struct kernel *kernel, const struct dispatch *dispatch) {
    if (!kernel->setup.preload_dwords ||
        (kernel->context.strict && sim_settings()->seed % 4 == 3 && !starts_with_trap(kernel, dispatch)))
        return NULL;
    return preloaded_arguments(kernel, dispatch);
}

static void reset_wave(struct group *group, struct wave *wave, uint64_t *random) {
    const struct kernel *kernel = group->kernel;
    *wave->control = (struct wave_control){.group = group};
    if (wave->strict) {
        wave->history = NULL;
        waits_reset(wave->pending);
        junk_fill(wave->scratch, (size_t)wave->scratch_lane_bytes * wave->lanes, random);
    }
    fill_undefined(kernel, wave->sgpr, SLOT_ZERO * sizeof(uint32_t), random);
    fill_undefined(kernel, wave->vgpr, (size_t)wave->vgpr_count * wave->lanes * sizeof(uint32_t), random);
    wave->mode = kernel->context.mode;
    wave->pc = wave->dispatch->entry;
    wave->counters = (struct wait_counters){0};
    wave->memory = NULL;
}

void group_start(struct group *group, const uint32_t id[3], uint64_t *random) {
    const struct kernel *kernel = group->kernel;
    const struct dispatch *dispatch = group->waves[0]->dispatch;
    const void *arguments = arguments_to_preload(kernel, dispatch);
    uint32_t size[3], item[3] = {0};
    for (unsigned axis = 0; axis < 3; axis++) {
        uint32_t left = dispatch->grid_size[axis] - id[axis] * dispatch->workgroup_size[axis];
        size[axis] = left < dispatch->workgroup_size[axis] ? left : dispatch->workgroup_size[axis];
        group->shared.id[axis] = id[axis];
    }
    group->live_waves = group->shared.wave_count = wave_count_for(kernel, size[0] * size[1] * size[2]);
    group->signalled_waves = 0;
    fill_undefined(kernel, group->shared.lds, group->shared.lds_bytes, random);
    for (unsigned i = 0; i < group->shared.wave_count; i++) {
        struct wave *wave = group->waves[i];
        reset_wave(group, wave, random);
        set_fixed_slots(wave);
        set_input_sgprs(wave);
        set_work_items(wave, size, item);
        if (arguments) {
            set_input(wave, ISA_IN_PRELOAD, arguments, 4 * kernel->setup.preload_dwords);
            wave->pc += ISA_PRELOAD_ENTRY_BYTES;
        }
    }
}
