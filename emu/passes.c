// The table of passes.
#include "emu/passes.h"

#include "emu/occupancy.h"
#include "emu/program/gate.h"

static bool asks_tf32(const struct emu_recipe *recipe) { return recipe->source != recipe->target; }
static bool asks_samples(const struct emu_recipe *recipe) { return recipe->samples; }
static bool asks_atomics(const struct emu_recipe *recipe) { return recipe->atomics || recipe->guards; }
static bool asks_barriers(const struct emu_recipe *recipe) { return recipe->barriers; }
static bool asks_spill(const struct emu_recipe *recipe) { return recipe->spill.lds_size; }

// program_read() has done the reading. This admits the original, and notes the facts that only it tells.
static bool run_read(struct program *program, const struct emu_recipe *recipe, struct emu_result *result) {
    if (!program_admit(program, recipe->spill.lds_size))
        return false;
    int32_t offset = program->kernel->dynamic_lds_size_offset;
    result->calls_out = program->calls_out;
    result->may_poll = may_poll(program);
    result->instructions_before = program->count;
    result->may_read_dynamic_lds_size = offset >= 0 && may_read_argument(program, offset, sizeof(uint32_t));
    result->needs_packet_copy = may_read_edited_fields(program);
    uint32_t ring_reader = find_ring_reader(program);
    return ring_reader == NO_INDEX ||
           program_refuse(program, ring_reader, "it looks for packets in its queue's ring, where its own is edited");
}

bool emu_may_read_lds_size(const struct emu_object *object, const struct emu_kernel *kernel) {
    struct program program = {0};
    int32_t offset = kernel->dynamic_lds_size_offset;
    bool may_read = !program_read(&program, object, kernel, &(struct emu_refusal){0}) ||
                    may_read_edited_fields(&program) ||
                    (offset >= 0 && may_read_argument(&program, offset, sizeof(uint32_t)));
    program_free(&program);
    return may_read;
}

// A callee that was not read may look at all that the kernel is given.
static bool run_foreign(struct program *program, const struct emu_recipe *recipe, struct emu_result *result) {
    if (!program->calls_out || !emu_calls_may_leave(recipe))
        return true;
    result->may_read_dynamic_lds_size = program->kernel->dynamic_lds_size_offset >= 0;
    result->needs_packet_copy = program->setup.input[ISA_IN_DISPATCH_PTR] >= 0;
    return foreign_pass(program);
}

static bool run_tf32(struct program *program, const struct emu_recipe *recipe, struct emu_result *result) {
    return tf32_pass(program, recipe->tf32, &result->counts[EMU_PASS_TF32]);
}

static bool run_samples(struct program *program, const struct emu_recipe *recipe, struct emu_result *result) {
    (void)recipe;
    return samples_pass(program, &result->counts[EMU_PASS_SAMPLES]);
}

static bool run_atomics(struct program *program, const struct emu_recipe *recipe, struct emu_result *result) {
    result->needs_guard = recipe->guards || result->leaves_atomics;
    if (result->leaves_atomics && program->calls_out && !(report_foreign_calls(program) && program_commit(program)))
        return false;
    if (recipe->guards && !(guard_pass(program) && program_commit(program)))
        return false;
    return !recipe->atomics || atomics_pass(program, &result->counts[EMU_PASS_ATOMICS]);
}

static bool run_barriers(struct program *program, const struct emu_recipe *recipe, struct emu_result *result) {
    (void)recipe;
    return barriers_pass(program, &result->counts[EMU_PASS_BARRIERS]);
}

static bool run_spill(struct program *program, const struct emu_recipe *recipe, struct emu_result *result) {
    result->counts[EMU_PASS_SPILL] = recipe->spill.lds_size - recipe->spill.cut;
    return spill_pass(program, &recipe->spill, result);
}

static bool run_packet(struct program *program, const struct emu_recipe *recipe, struct emu_result *result) {
    (void)recipe;
    return packet_pass(program, result->needs_packet_copy, result->added_private_size);
}

static bool run_hazards(struct program *program, const struct emu_recipe *recipe, struct emu_result *result) {
    (void)recipe, (void)result;
    return hazard_pass(program);
}

// Atomics come before the spill, which then sends the LDS lanes of a flat compare-and-swap loop the right way.
// The packet pass follows all that add scratch, and so its prologue runs before theirs.
const struct emu_pass emu_passes[EMU_PASSES] = {
    [EMU_PASS_READ] = {"read", .run = run_read},
    [EMU_PASS_FOREIGN] = {"foreign", .run = run_foreign},
    [EMU_PASS_TF32] = {"tf32", asks_tf32, "tf32", "xf32", "xf32 instructions are emulated", run_tf32},
    [EMU_PASS_SAMPLES] = {"samples", asks_samples, "samples", "samples", "image samples now wait for earlier ones",
                          run_samples},
    [EMU_PASS_ATOMICS] = {"atomics", asks_atomics, "atomics", "atomics", "atomics became compare-and-swap loops",
                          run_atomics},
    [EMU_PASS_BARRIERS] = {"barriers", asks_barriers, "barriers", "barriers", "barriers now wait for LDS",
                           run_barriers},
    [EMU_PASS_SPILL] = {"spill", asks_spill, "lds", "spilled_bytes", "bytes of LDS lie in global memory", run_spill},
    [EMU_PASS_PACKET] = {"packet", .run = run_packet},
    [EMU_PASS_HAZARDS] = {"hazards", .run = run_hazards},
};
