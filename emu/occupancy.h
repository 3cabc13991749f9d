#pragma once

#include "emu.h"

// The most that a rewritten kernel can take and still have as many workgroups resident as the original, whatever their
// size, in a launch with `lds_size` static plus dynamic bytes. Zeros if the chip is unknown.
struct emu_registers register_budget(const struct emu_chip *chip, const struct emu_kernel *kernel, uint64_t lds_size);

// False if the kernel has no way to wait for another workgroup.
bool may_poll(const struct program *program);
