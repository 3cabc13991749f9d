// Hides from a kernel that its launch was edited.
//
// The GPU needs the edited packet, so a kernel that may look there gets a copy of the one that was meant. The host
// passes it in place of the arguments. However the pointer then travels, no load needs changing.
//
//     s[4:5] = the packet in the ring              s_mov_b64 s[4:5], s[6:7]           s[6:7] arrives as the copy
//     s[6:7] = the arguments                       s_load_b64 s[6:7], s[4:5], 40
//                                                  s_waitcnt lgkmcnt(0)
//
// A wave may also start with the packet's private_segment_size in an SGPR. What the passes added is taken off that.
#include "emu/packet.h"

#include "emu/passes.h"
#include "emu/program/registers.h"

static void load_arguments_address(struct builder *builder, struct isa_operand to, struct isa_operand packet) {
    EMIT(builder, OP_s_load_b64, .dst = to, .base = packet, .offset = PACKET_KERNARG_ADDRESS);
    emit_wait(builder, ISA_CNT_KM, 0);
}

static void switch_to_copy(struct builder *builder) {
    const struct isa_kernel_setup *setup = &builder->program->setup;
    struct isa_operand packet = isa_sgpr(setup->input[ISA_IN_DISPATCH_PTR], 2), arguments;
    if (setup->input[ISA_IN_KERNARG_PTR] >= 0) {
        arguments = isa_sgpr(setup->input[ISA_IN_KERNARG_PTR], 2);
    } else {
        keep_registers(builder, isa_sgpr(0, setup->input_sgprs));
        load_arguments_address(builder, arguments = temporary(builder, ISA_SGPR, 2), packet);
    }
    emit(builder, OP_s_mov_b64, packet, arguments);
    load_arguments_address(builder, arguments, packet);

    // What the hardware has preloaded came from the copy.
    for (unsigned i = 0; i < setup->preload_dwords; i++)
        EMIT(builder, OP_s_load_b32, .dst = isa_sgpr(setup->input[ISA_IN_PRELOAD] + i, 1), .base = arguments,
             .offset = 4 * (setup->preload_offset + i));
    if (setup->preload_dwords)
        emit_wait(builder, ISA_CNT_KM, 0);
}

bool packet_pass(struct program *program, bool has_copy, uint32_t added_private_size) {
    int size_input = program->setup.input[ISA_IN_PRIVATE_SIZE];
    bool size_differs = size_input >= 0 && added_private_size;
    if (!has_copy && !size_differs)
        return true;
    struct builder builder = edit_entry(program);
    builder.tag = "packet";
    if (has_copy)
        switch_to_copy(&builder);
    if (size_differs) // the input is rounded up to dwords, and the new size is whole ones
        emit(&builder, OP_s_sub_u32, isa_sgpr(size_input, 1), isa_sgpr(size_input, 1),
             isa_imm(added_private_size / 4 * 4));
    edit_end(&builder);
    return !program->failed;
}
