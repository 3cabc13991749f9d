// The arithmetic inside a compare-and-swap loop.
#pragma once

#include "emu/program/builder.h"

// All VGPRs are one dword or two, as the atomic is. `result` overlaps no other.
struct update {
    enum isa_atomic kind;
    enum isa_type type;
    struct isa_operand result, old, data;
    struct isa_operand expected; // of a float compare-and-swap
    struct isa_operand mask;
    struct isa_operand spare_mask; // only if update_is_selection()
};

// Whether it picks a float by its bits. That takes `spare_mask` and clobbers SCC; nothing else does.
bool update_is_selection(enum isa_atomic kind, enum isa_type type);

// Emits code that sets `result` to what the native instruction would store over `old`. A float sum follows MODE.
void emit_update(struct builder *builder, const struct update *update);

// Sets `mask` where the relation holds. The op is named for 32 bits and for 64.
void emit_compare(struct builder *builder, enum isa_op narrow, enum isa_op wide, struct isa_operand mask,
                  struct isa_operand left, struct isa_operand right);

// Either side may be AGPRs, and the source a constant.
void emit_copy(struct builder *builder, struct isa_operand to, struct isa_operand from);
