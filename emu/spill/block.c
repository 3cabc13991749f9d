// Emits one block: its sites by their side, its runs in their versions, and its waits translated.
//
//     ds_load_b32 v4, v1                   s_cmp_gt_i32 s7, LAST_LOW       other:  global_load_b32 v4, v1, s[w] ...
//     ds_load_b32 v5, v1 offset:4    ->    s_cbranch_scc1 other                    global_load_b32 v5, v1, s[w] ...
//     s_waitcnt lgkmcnt(0)                 (the original three)                    s_waitcnt vmcnt(0) lgkmcnt(0)
//                                    done:                                         s_branch done
#include "emu/spill/emitter.h"

#include "emu/program/liveness.h"
#include "emu/spill/runs.h"

enum { MAX_RUNS_OUT_OF_LINE = 1024 };

struct cursor {
    struct pass *pass;
    struct builder *builder;
    struct path path;
    uint32_t index;
    const struct site *site, *sites_end; // the first site at or after `index`
    struct lowered lowered;              // empty outside emit_until()
    struct overlapping *overlap;         // within emit_until()
};

// On RDNA a flat access takes its turn on the LDS counter, wherever it goes, and the original's counts include it.
static bool counts_as_lds(const struct isa_inst *inst) {
    enum isa_class class = isa_info(inst)->op_class;
    return class == ISA_CLASS_DS || (class == ISA_CLASS_FLAT && !isa_is_cdna(inst->target));
}

// A flat access needs its order only in the lanes that reach LDS: see emit_flat().
static void emit_lds_user(struct cursor *cursor, const struct site *site) {
    struct pass *pass = cursor->pass;
    struct waits *waits = &cursor->path.waits;
    const struct isa_inst *inst = &pass->program->instructions[cursor->index].isa;
    bool is_low = !site || side_of_site(pass, site) == SIDE_LOW;
    bool is_counted = counts_as_lds(inst);
    unsigned overtaken = is_low || site->kind == SITE_FLAT ? 0 : IN_LDS;
    if (site && site->kind != SITE_FLAT)
        order_before(pass, site, waits, cursor->builder);
    if (loads_pending_register(pass->program, cursor->index))
        waits_drain(waits, cursor->builder, SPILLED_LOADS | overtaken, TAG_OVERWRITE);
    order_flag(site, inst, waits, cursor->builder);
    if (site)
        order_racing_store(pass, site, waits, cursor->builder);
    if (is_counted)
        waits_begin_op(waits);
    forget_overwritten(&cursor->path, inst);
    if (!is_low && site->kind != SITE_TRANSPOSE)
        cursor->path.bounce_address = NO_OPERAND; // it may be the only free VGPR
    if (is_low && site && site_has_moved(pass, site)) {
        struct emitter emitter = open_sites(pass, &cursor->path, cursor->builder, cursor->index, 1);
        emit_moved(&emitter, site, &cursor->lowered);
        close_emitter(&emitter);
    } else if (is_low) {
        overlap_emit(pass, cursor->overlap, cursor->builder, cursor->index);
        if (is_counted && inst->op != OP_ds_nop) // which may not raise the counter
            waits_note_lds(waits);
        else
            waits_note_original(waits, inst);
    } else {
        struct emitter emitter = open_sites(pass, &cursor->path, cursor->builder, cursor->index, 1);
        emit_site(&emitter, site);
        close_emitter(&emitter);
    }
    if (site && site->kind != SITE_FLAT)
        order_after(pass, site, waits, cursor->builder);
}

// Emits the burst that starts at the cursor, if there is one, and moves to its last instruction.
static bool try_burst(struct cursor *cursor, uint32_t end) {
    unsigned count = burst_length(cursor->pass, cursor->site, cursor->sites_end, end);
    if (!count)
        return false;
    raise_addresses(cursor->pass, &cursor->lowered, cursor->builder, cursor->index);
    for (const struct site *site = cursor->site; site < cursor->site + count; site++)
        order_before(cursor->pass, site, &cursor->path.waits, cursor->builder);
    waits_begin_op(&cursor->path.waits);
    for (const struct site *site = cursor->site; site < cursor->site + count; site++)
        forget_overwritten(&cursor->path, site_inst(cursor->pass, site));
    if (cursor->site->kind != SITE_TRANSPOSE)
        cursor->path.bounce_address = NO_OPERAND;
    struct emitter emitter = open_sites(cursor->pass, &cursor->path, cursor->builder, cursor->index, count);
    emit_burst(&emitter, cursor->site);
    close_emitter(&emitter);
    cursor->site += count;
    cursor->index += count - 1;
    return true;
}

static void emit_other(struct cursor *cursor) {
    const struct isa_inst *inst = &cursor->pass->program->instructions[cursor->index].isa;
    struct waits *waits = &cursor->path.waits;
    if (isa_is(inst, ISA_WAIT)) {
        waits_translate(waits, cursor->builder, cursor->index,
                        overlap_needed_soon(cursor->pass, cursor->overlap, cursor->index));
        return;
    }
    if (isa_is(inst, ISA_BARRIER) && !memory_keeps_order(cursor->pass->program))
        waits_barrier(waits, cursor->builder);
    order_flag(NULL, inst, waits, cursor->builder);
    waits->low_store &= !ends_phase(inst);
    if (!frees_vgprs(inst))
        overlap_emit(cursor->pass, cursor->overlap, cursor->builder, cursor->index);
    waits_note_original(waits, inst);
    forget_overwritten(&cursor->path, inst);
}

static void emit_until(struct cursor *cursor, uint32_t end) {
    struct overlapping overlap = {.taken = cursor->builder->taken, .lowered = &cursor->lowered};
    cursor->overlap = &overlap;
    for (; cursor->index < end; cursor->index++) {
        bool at_site = cursor->site < cursor->sites_end && cursor->site->index == cursor->index;
        raise_needed_addresses(cursor->pass, &cursor->lowered, cursor->builder, cursor->index,
                               at_site ? cursor->site : NULL);
        if (cursor->index >= overlap.plan.end)
            overlap_plan(cursor->pass, &overlap, cursor->index, end, cursor->site, cursor->sites_end);
        if (overlap_before(cursor->pass, &overlap, &cursor->path, cursor->builder, cursor->index)) {
            cursor->site++;
            continue;
        }
        if (at_site && try_burst(cursor, end))
            continue;
        if (at_site)
            emit_lds_user(cursor, cursor->site++);
        else if (isa_info(&cursor->pass->program->instructions[cursor->index].isa)->op_class == ISA_CLASS_DS)
            emit_lds_user(cursor, NULL);
        else
            emit_other(cursor);
    }
    raise_addresses(cursor->pass, &cursor->lowered, cursor->builder, cursor->index);
    overlap_free(&overlap, cursor->builder);
    cursor->overlap = NULL;
}

// Branches to `other` unless the witness lies in `wanted`.
static void emit_guard(struct builder *builder, const struct run *run, struct range wanted, uint32_t other) {
    struct isa_operand witness = run->witness;
    struct value known = run->value;
    bool is_vector = witness.file == ISA_VGPR, as_unsigned = is_vector && wanted.min == 0 && wanted.max < known.max;
    if (wanted.min > known.min && (is_vector ? !as_unsigned : run->has_gaps)) {
        emit(builder, is_vector ? OP_v_cmp_gt_i32 : OP_s_cmp_gt_i32, is_vector ? vcc_mask(builder) : NO_OPERAND,
             isa_imm(wanted.min), witness);
        emit_branch(builder, is_vector ? OP_s_cbranch_vccnz : OP_s_cbranch_scc1, other);
    }
    if (wanted.max < known.max) {
        enum isa_op op = !is_vector ? OP_s_cmp_lt_i32 : as_unsigned ? OP_v_cmp_lt_u32 : OP_v_cmp_lt_i32;
        emit(builder, op, is_vector ? vcc_mask(builder) : NO_OPERAND, isa_imm(wanted.max), witness);
        emit_branch(builder, is_vector ? OP_s_cbranch_vccnz : OP_s_cbranch_scc1, other);
    }
}

// The guards overwrite VCC or SCC. Each version would have to give a borrowed register back, so only a free one is
// taken to keep that in; without one the run is not versioned.
static bool keep_flag(struct cursor *cursor, const struct run *run, struct isa_operand *kept) {
    bool is_vector = run->witness.file == ISA_VGPR;
    *kept = NO_OPERAND;
    if (is_vector ? !vcc_is_busy(cursor->builder, run->first)
                  : !isa_regs_has(busy_before(cursor->pass->program, run->first), ISA_REG_SCC))
        return true;
    struct builder builder = edit_within(cursor->builder, run->first, 0);
    *kept = temporary_if_free(&builder, ISA_SGPR, is_vector ? mask_dwords(&builder) : 1);
    if (kept->file != ISA_NONE && is_vector)
        save_vcc(&builder, run->first, *kept);
    else if (kept->file != ISA_NONE)
        save_scc(&builder, *kept);
    forget_written_windows(&cursor->path, &(struct isa_inst){.dst = *kept});
    edit_end(&builder);
    return kept->file != ISA_NONE;
}

static void restore_flag(struct builder *builder, const struct run *run, struct isa_operand kept) {
    if (kept.file != ISA_NONE && run->witness.file == ISA_VGPR)
        emit(builder, mask_op(builder, OP_s_mov_b32), vcc_mask(builder), kept);
    else if (kept.file != ISA_NONE)
        emit(builder, OP_s_cmp_lg_u32, NO_OPERAND, kept, isa_imm(0));
}

static void emit_stretch(struct cursor *cursor, uint32_t end);

// What a scalar witness leaves undecided may form runs of its own.
static void emit_version(struct cursor *cursor, const struct run *run, struct range version) {
    const struct site *sites = cursor->site, *sites_end = cursor->sites_end;
    size_t count = 0;
    while (sites + count < sites_end && sites[count].index < run->end)
        count++;
    struct site *refined = program_allocate(cursor->pass->program, count, sizeof *refined);
    for (size_t i = 0; refined && i < count; i++)
        refined[i] = site_in_version(run, version, &sites[i]);
    if (refined) {
        cursor->site = refined;
        cursor->sites_end = refined + count;
        emit_stretch(cursor, run->end);
    }
    free(refined);
    cursor->site = sites + count;
    cursor->sites_end = sites_end;
}

// The first version stays in line. So do the others once a kernel has many runs, because the way to code out of line
// takes a hop for every stretch of code that it passes.
static void emit_run(struct cursor *cursor, const struct run *run) {
    struct program *program = cursor->pass->program;
    struct isa_operand kept;
    if (!keep_flag(cursor, run, &kept)) {
        emit_version(cursor, run, (struct range){run->value.min, run->value.max});
        return;
    }
    const struct cursor start = *cursor;
    bool in_line = cursor->pass->run_count++ >= MAX_RUNS_OUT_OF_LINE;
    struct builder others = in_line ? edit_within(cursor->builder, run->first, 0) : edit_out_of_line(cursor->builder);
    uint32_t done = program_label(program), next = NO_LABEL;
    for (unsigned version = 0; version < run->version_count; version++) {
        struct cursor own = start;
        if (version > 0)
            emit_label(own.builder = &others, next);
        if (version + 1 < run->version_count)
            emit_guard(own.builder, run, run->versions[version], next = program_label(program));
        restore_flag(own.builder, run, kept);
        emit_version(&own, run, run->versions[version]);
        if (in_line ? version + 1 < run->version_count : version > 0)
            emit_branch(own.builder, OP_s_branch, done);
        if (version == 0)
            *cursor = own;
        else
            join_paths(&cursor->path, &own.path);
    }
    edit_end(&others);
    emit_label(cursor->builder, done);
}

static void emit_stretch(struct cursor *cursor, uint32_t end) {
    const struct site *searched = cursor->site;
    for (const struct site *site = cursor->site; site < cursor->sites_end; site++) {
        struct run run;
        if (site < cursor->site || !is_undecided(cursor->pass, site) ||
            !plan_run(cursor->pass, site, cursor->sites_end, (struct range){cursor->index, end}, &searched, &run))
            continue;
        emit_until(cursor, run.first);
        emit_run(cursor, &run);
    }
    emit_until(cursor, end);
}

void rewrite_block(struct pass *pass, const struct block *block, const struct site *sites, size_t count) {
    struct builder builder = edit_replace(pass->program, block->first, block->count);
    struct cursor cursor = {pass, &builder, .index = block->first, sites, sites + count};
    uint32_t end = block->first + block->count;
    const struct isa_inst *last = &pass->program->instructions[end - 1].isa;
    struct waits *waits = &cursor.path.waits;
    *waits = waits_at_block_start(store_age_on_entry(pass, block));
    waits->loads_in_order = pass->loads_in_order;
    waits->low_store = count && sites->follows_low_store;
    waits->low_signal = count && sites->among_signals;
    emit_stretch(&cursor, end - isa_is(last, ISA_BRANCH | ISA_INDIRECT | ISA_END));
    end_block(pass, block, waits, &builder);
    if (isa_is(last, ISA_END) && pass->slot_bytes)
        release_slot(pass, &builder, end - 1);
    emit_until(&cursor, end);
    edit_end(&builder);
}
