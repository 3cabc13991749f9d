// `printf`, `assert` and `malloc` call the host through a buffer that needs PCIe atomics. Without them HIP launches no
// kernel that has such a call, even if it is never reached. So HIP is not told of it (shim/hip/hostcalls.c), and the
// kernel gets a *sink* in the buffer's place, at which every call returns at once.
#pragma once

#include "shim/hsa/chips.h"
#include "shim/hsa/kernels.h"

// Set before HIP is first told that a kernel makes no such call.
extern atomic_bool hostcalls_are_hidden;

// Sets `sink` if the kernel may need one. False if memory runs out.
bool hostcalls_examine(const struct chip *chip, struct kernel *kernel);

// For a kernel with a sink: puts it into the arguments, unless HIP has put its buffer there.
void hostcalls_serve(const struct kernel *kernel, void *arguments);

// Names each kernel that has made a call.
void hostcalls_collect(void);

void hostcalls_drop_kernel(const struct kernel *kernel);
void hostcalls_stop(void);
