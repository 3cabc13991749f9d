// ROCSHIM_LOG=trace: a line for every HIP and HSA call, from libffi closures that exist only while it is on.
#pragma once

#include <stdbool.h>

#include "shim/hook.h"

extern bool trace_is_on;

// ---- closures.c

// Whether `name` passes a ROCSHIM_TRACE list.
bool trace_filter_passes(const char *filter, const char *name);

// A function that logs each call and passes it to `target`, or with no target to whatever a linker would choose.
// It is `target` itself if the name is unknown or filtered out. The first call warns of patterns that match nothing.
void *trace_closure(const char *name, void *target, const void *caller);

// ---- links.c

// Turns the trace on, and points the HIP imports of every loaded object at closures.
void trace_start(void);

// The same for objects that have been loaded since.
void trace_new_objects(void);

// ---- slots.c

// Turns the trace on, for HSA's table too. Its closures go in front of the hooks that are there.
void trace_slots(void);
