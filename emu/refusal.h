// Filling in a refusal.
#pragma once

#include "emu.h"

// Sets the cause and clears the rest. Returns false, so that a caller can return it.
bool refuse(struct emu_refusal *refusal, const char *format, ...) __attribute__((format(printf, 2, 3)));
