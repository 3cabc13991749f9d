// The entry points of the passes, which emu/passes.c lists. Each queues its edits, and emu_rewrite() commits them
// before the next. A pass returns false after program_refuse().
#pragma once

#include "emu/program/program.h"

// emu/arguments.c. These are asked about the original, and edit nothing.
bool may_read_argument(struct program *program, uint32_t offset, uint32_t bytes);
bool may_read_edited_fields(struct program *program); // of its dispatch packet
uint32_t find_ring_reader(struct program *program);   // a load of the address of its queue's packets, or NO_INDEX

// emu/program/foreign.c: lets calls through pointers reach functions that were not copied.
bool foreign_pass(struct program *program);

// emu/tf32: makes gfx942 code right for gfx950.
bool tf32_pass(struct program *program, enum emu_tf32 mode, uint32_t *rewritten);
const char *difference_on_gfx950(const struct isa_target *target, const struct isa_inst *inst); // NULL for none

// emu/sibling.c: keeps gfx1100's image samples in order on gfx11.5, and counts the waits.
bool samples_pass(struct program *program, uint32_t *waits);

// emu/atomics: turns atomics that fine-grained memory drops into compare-and-swap loops.
bool atomics_pass(struct program *program, uint32_t *rewritten);
bool guard_pass(struct program *program);           // makes a kernel report the atomics that a bus without any drops
bool report_foreign_calls(struct program *program); // after foreign_pass()
unsigned atomics_kinds_of(const struct isa_inst *inst); // enum emu_atomics
unsigned atomics_kinds_in(const struct isa_target *target, unsigned wave_size, struct span code);
bool atomics_is_droppable(const struct isa_inst *inst);
bool atomics_is_float(const struct isa_inst *inst);
bool atomics_are_dropped_on(const struct isa_target *target);

// emu/barriers.c: adds the waits for LDS that barriers lack, and counts them.
bool barriers_pass(struct program *program, uint32_t *waits);

// emu/spill: moves a range of LDS to global memory, and tells the result which.
bool spill_pass(struct program *program, const struct emu_spill *spill, struct emu_result *result);

// emu/packet.c: shows the kernel its launch as the program meant it.
bool packet_pass(struct program *program, bool has_copy, uint32_t added_private_size);

// emu/hazard: adds the wait states that the edits have made necessary.
bool hazard_pass(struct program *program);
