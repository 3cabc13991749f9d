// Scalar bases for spilled accesses. A global instruction's offset field is narrower than a DS instruction's, so DS
// offsets fall into windows with a base each. The busiest keep an SGPR pair; the others are computed into dead ones.
#include "emu/spill/emitter.h"

#include "emu/program/liveness.h"

enum { SPARE_SGPRS = 8 }; // left unpinned, for temporaries
#define NO_WINDOW UINT32_MAX

static int32_t window_span(const struct isa_target *target) {
    return target->generation >= ISA_GFX12 ? 1 << 23 : target->generation == ISA_GFX10 ? 1 << 12 : 1 << 13;
}

// A negative offset, which only a direct load has, is in reach of window 0 as well.
static unsigned window_of(const struct pass *pass, int32_t offset) {
    return greater(offset, 0) / window_span(pass->program->target);
}

static int32_t window_centre(const struct pass *pass, unsigned window) {
    int32_t span = window_span(pass->program->target);
    return (int32_t)window * span + (pass->program->target->generation >= ISA_GFX12 ? 0 : span / 2);
}

static void emit_window(const struct pass *pass, struct builder *builder, struct isa_operand pair, unsigned window,
                        struct isa_operand word) {
    int64_t base = (int64_t)window_centre(pass, window) - pass->cut;
    struct isa_operand low = operand_part(pair, 0, 1);
    if (pass->bounce_stride) {
        emit(builder, OP_s_and_b32, low, word, isa_imm(-MIN_SLOT_BYTES));
        word = low;
    }
    emit_with_address(builder, OP_s_add_u32, low, word, ADDRESS_PART, address_half(EMU_SLOTS, base, 0));
    emit_with_address(builder, OP_s_addc_u32, operand_part(pair, 1, 1), ADDRESS_PART, isa_imm(0),
                      address_half(EMU_SLOTS, base, 1));
}

static unsigned untouched_sgprs(struct program *program) {
    unsigned count = 0;
    for (unsigned reg = 0; reg < sgprs_within_budget(program); reg++)
        count += !isa_regs_has(program_touched(program), reg);
    return count;
}

// Counts the accesses in each window, unless `uses` is NULL. Returns how many windows it takes to hold them all.
static unsigned count_uses(const struct pass *pass, uint32_t *uses) {
    unsigned count = 1;
    for (const struct site *site = pass->sites.items; site < pass->sites.items + pass->sites.count; site++) {
        int32_t offsets[2];
        for (unsigned i = site_offsets(pass, site, offsets); i-- > 0;) {
            unsigned window = window_of(pass, site->kind == SITE_FLAT ? (int32_t)pass->cut : offsets[i]);
            count = greater(count, window + 1);
            if (uses && side_of_access(pass, site->base.value, offsets[i], site->bytes) != SIDE_LOW)
                uses[window]++;
        }
    }
    return count;
}

void pin_windows(struct pass *pass) {
    unsigned count = count_uses(pass, NULL);
    uint32_t *uses = program_allocate(pass->program, count, sizeof *uses);
    if (!uses)
        return;
    count_uses(pass, uses);
    for (unsigned spare = untouched_sgprs(pass->program); spare >= SPARE_SGPRS + 2; spare -= 2) {
        unsigned busiest = 0;
        for (unsigned window = 1; window < count; window++)
            if (uses[window] > uses[busiest])
                busiest = window;
        if (!uses[busiest])
            break;
        uses[busiest] = 0;
        pass->pinned_windows[pass->pinned_count] =
            (struct window){reserve_registers(pass->program, ISA_SGPR, 2), busiest};
        pass->pinned_count += pass->pinned_windows[pass->pinned_count].pair.file != ISA_NONE;
    }
    free(uses);
}

void set_pinned_windows(const struct pass *pass, struct builder *builder, struct isa_operand word) {
    for (unsigned i = 0; i < pass->pinned_count; i++)
        emit_window(pass, builder, pass->pinned_windows[i].pair, pass->pinned_windows[i].number, word);
}

static struct isa_operand pinned_pair(const struct pass *pass, unsigned window) {
    for (unsigned i = 0; i < pass->pinned_count; i++)
        if (pass->pinned_windows[i].number == window)
            return pass->pinned_windows[i].pair;
    return NO_OPERAND;
}

// The entry that holds `window`, or else one with a pair to compute it in, or else an empty one.
static struct window *cache_entry(struct emitter *emitter, unsigned window) {
    struct window *entries = emitter->path->windows, *empty = NULL, *oldest = NULL;
    for (struct window *entry = entries; entry < entries + CACHED_WINDOWS; entry++) {
        if (entry->pair.file == ISA_NONE)
            empty = entry;
        else if (entry->number == window)
            return entry;
        else
            oldest = entry;
    }
    if (!empty)
        return oldest;
    *empty = (struct window){temporary_if_free(&emitter->builder, ISA_SGPR, 2), NO_WINDOW};
    return empty->pair.file == ISA_NONE && oldest ? oldest : empty;
}

static struct isa_operand prepare_window(struct emitter *emitter, unsigned window) {
    const struct pass *pass = emitter->pass;
    struct isa_operand pinned = pinned_pair(pass, window);
    if (pinned.file != ISA_NONE)
        return pinned;
    struct window *entries = emitter->path->windows, *entry = cache_entry(emitter, window), found = *entry;
    memmove(entries + 1, entries, (entry - entries) * sizeof *entries);
    // A word read from LDS is junk if no lane was active, which may not be so at the next site.
    entries[0] = (struct window){found.pair, pass->home.file == ISA_NONE ? NO_WINDOW : window};
    if (found.number == window)
        return found.pair;
    struct isa_operand pair = found.pair.file != ISA_NONE ? found.pair : temporary(&emitter->builder, ISA_SGPR, 2);
    claim_scc(emitter);
    emit_window(pass, &emitter->builder, pair, window, prepare_slot_word(emitter));
    return pair;
}

struct place prepare_place(struct emitter *emitter, struct isa_operand addr, int32_t offset) {
    unsigned window = window_of(emitter->pass, offset);
    return (struct place){addr, prepare_window(emitter, window), offset - window_centre(emitter->pass, window)};
}

bool window_is_pinned(const struct pass *pass, int32_t offset) {
    return pinned_pair(pass, window_of(pass, offset)).file != ISA_NONE;
}

void forget_written_windows(struct path *path, const struct isa_inst *inst) {
    for (struct window *entry = path->windows; entry < path->windows + CACHED_WINDOWS; entry++)
        if (operands_overlap(entry->pair, inst->dst) || operands_overlap(entry->pair, inst->sdst) ||
            isa_is(inst, ISA_RELATIVE))
            entry->pair = NO_OPERAND;
}

void join_windows(struct path *path, const struct path *other) {
    for (struct window *entry = path->windows; entry < path->windows + CACHED_WINDOWS; entry++) {
        bool shared = false;
        for (const struct window *twin = other->windows; twin < other->windows + CACHED_WINDOWS; twin++)
            shared |= twin->number == entry->number && operands_overlap(twin->pair, entry->pair);
        if (!shared)
            entry->pair = NO_OPERAND;
    }
}
