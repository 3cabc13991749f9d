// Lets a jump or call through a pointer reach a function that was not copied, which then runs as it is.
//
// Before:  the comparisons of read.c             After:  the comparisons
//          s_trap 2                                      s_swappc_b64 s[30:31], s[4:5]
//          s_endpgm                                      s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
//
// That suits a rewrite whose edits keep nothing in registers between them, and which leaves LDS as it was. The callee
// finds the registers, stack and mode that the original would have given it.
#include "emu/program/foreign.h"

#include "emu/object/object.h"
#include "emu/passes.h"
#include "emu/program/internal.h"
#include "emu/program/trace.h"

// LLVM passes arguments and results in these, with the stack and frame pointers on top.
enum { ABI_SGPRS = 34, ABI_VGPRS = 32 };

enum { AWAIT_SCALAR_WRITES = 0xf1fc }; // sa_sdst, va_vcc and va_sdst

static const char foreign_tag[] = "foreign transfer";

bool instruction_is_foreign(const struct instruction *instruction) { return instruction->tag == foreign_tag; }

struct way {
    uint32_t block, reg;
};

// Goes back from a site along every way, to the instructions that give its pointer's high half. It steps over calls:
// a callee hands a pointer back in VGPRs, so one in SGPRs was there before.
struct search {
    struct program *program;
    const struct pointer_site *site;
    unsigned __int128 *visited; // by block: a bit for each register that was followed from its end
    ARRAY(struct way) pending;
};

static bool only_adjusts(const struct isa_inst *inst) {
    return inst->op == OP_s_addc_u32 || inst->op == OP_s_subb_u32 || inst->op == OP_s_add_nc_u64 ||
           inst->op == OP_s_sext_i32_i16;
}

// A compiler's s_getpc_b64 of data can reach a call only on a way that is never taken.
static void check_getpc(const struct search *search, uint32_t address) {
    struct program *program = search->program;
    struct trace trace;
    trace_from(program, address, &trace);
    if (!trace.pointer_count && !trace.reaches_site && !program->setup.dynamic_stack)
        program_refuse(program, program_label_index(program, search->site->start),
                       "nothing in the object tells where it leads");
}

static bool copies_sgprs(const struct isa_inst *inst) {
    return (inst->op == OP_s_mov_b32 || inst->op == OP_s_mov_b64) && inst->src[0].index < ISA_M0 &&
           (inst->src[0].file == ISA_SGPR || inst->src[0].file == ISA_SPECIAL);
}

// A compiler keeps SGPRs in lanes when it runs short. From version 5 the descriptor tells if it saw every callee.
static bool reloads_own_pointer(const struct program *program, const struct isa_inst *inst) {
    return inst->op == OP_v_readlane_b32 && emu_object_version(program->object) >= 5 && !program->setup.dynamic_stack;
}

static void search_before(struct search *search, struct way way, uint32_t end) {
    struct program *program = search->program;
    const struct block *block = &program->blocks[way.block];
    for (uint32_t index = end; index-- > block->first;) {
        const struct instruction *instruction = &program->instructions[index];
        const struct isa_inst *inst = &instruction->isa;
        struct isa_regs reads, writes;
        isa_registers(inst, &reads, &writes);
        if (!isa_regs_has(&writes, way.reg) || (only_adjusts(inst) && isa_regs_has(&reads, way.reg)))
            continue;
        if (copies_sgprs(inst)) {
            way.reg += inst->src[0].index - inst->dst.index;
            continue;
        }
        if (isa_is(inst, ISA_CALL) || reloads_own_pointer(program, inst))
            return;
        if (instruction->inserted)
            check_getpc(search, instruction->origin);
        else
            program->calls_out = true;
        return;
    }
    program->calls_out |= way.block == 0;
    for (const uint32_t *from = block->predecessors; from < block->predecessors + block->predecessor_count; from++) {
        const struct block *earlier = &program->blocks[*from];
        bool returns = instruction_is_return(&program->instructions[earlier->first + earlier->count - 1]);
        struct way onward = {returns ? way.block - 1 : *from, way.reg};
        if (!(search->visited[onward.block] >> way.reg & 1) && !ARRAY_PUSH(&search->pending, onward))
            program_out_of_memory(program);
        search->visited[onward.block] |= (unsigned __int128)1 << way.reg;
    }
}

void find_pointer_sources(struct program *program) {
    if (!program->pointer_sites.count)
        return;
    struct search search = {program, .visited = program_allocate(program, program->block_count, sizeof(__int128))};
    for (size_t i = 0; i < program->pointer_sites.count && !program->failed; i++) {
        search.site = &program->pointer_sites.items[i];
        unsigned reg = search.site->original.src[0].index + 1;
        if (reg >= ISA_M0 || isa_is_immediate(&search.site->original.src[0])) {
            program->calls_out = true;
            continue;
        }
        uint32_t index = program_label_index(program, search.site->start);
        search_before(&search, (struct way){program->instructions[index].block, reg}, index);
        while (search.pending.count && !program->failed) {
            struct way way = search.pending.items[--search.pending.count];
            search_before(&search, way, program->blocks[way.block].first + program->blocks[way.block].count);
        }
    }
    free(search.visited);
    free(search.pending.items);
}

// The callee may read, in any lane, whatever the caller or an earlier callee has written, and may overwrite it all. It
// leaves EXEC as it was, and may use any AGPR of the original's.
void add_foreign_effects(const struct program *program, struct effect *effects, struct isa_regs *touched) {
    if (!program->calls_out)
        return;
    struct isa_kernel_setup original;
    isa_descriptor_read(program->target, &kernel_record(program->kernel)->descriptor, &original);
    struct isa_regs passed = *touched, kept = {0};
    isa_regs_add(&passed, 0, ABI_SGPRS);
    isa_regs_add(&passed, ISA_REG_VGPR, original.vgprs < ABI_VGPRS ? original.vgprs : ABI_VGPRS);
    isa_regs_add(&kept, ISA_EXEC, 2);
    isa_regs_add(&kept, ISA_REG_SCC, 1);
    regs_subtract(&passed, &kept);
    bool any = false;
    for (uint32_t i = 0; i < program->count; i++) {
        if (!instruction_is_foreign(&program->instructions[i]))
            continue;
        regs_unite(&effects[i].reads, &passed);
        regs_unite(&effects[i].writes, &passed);
        any = effects[i].crosses_lanes = true;
    }
    if (!any)
        return;
    regs_unite_vectors(touched, &passed);
    isa_regs_add(touched, ISA_REG_AGPR, original.agprs);
}

// A callee counts on its caller to have waited for scalar writes, and later edits on no load being in flight.
bool foreign_pass(struct program *program) {
    for (size_t i = 0; i < program->pointer_sites.count; i++) {
        const struct pointer_site *site = &program->pointer_sites.items[i];
        bool calls = isa_is(&site->original, ISA_CALL);
        struct builder b = edit_replace(program, program_label_index(program, site->no_match), calls ? 2 : 1);
        if (program->target->generation >= ISA_GFX11)
            EMIT(&b, OP_s_waitcnt_depctr, .imm = AWAIT_SCALAR_WRITES);
        b.tag = foreign_tag;
        emit_inst(&b, site->original);
        b.tag = NULL;
        if (calls)
            emit_waits(&b, (uint8_t[ISA_COUNTERS]){[ISA_CNT_STORE] = ISA_NO_WAIT});
    }
    return !program->failed;
}

bool emu_calls_out(const struct emu_object *object, const struct emu_kernel *kernel) {
    struct program program = {0};
    bool calls_out = program_read(&program, object, kernel, &(struct emu_refusal){0}) && program.calls_out;
    program_free(&program);
    return calls_out;
}
