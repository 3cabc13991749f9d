// How ROCr finds the shim. It looks `OnLoad` and `OnUnload` up in each library that has HSA_AMD_TOOL_PRIORITY.
// Exported, names so common would take the place of other libraries' own, so the `dlsym` hook answers for them.
#pragma once

// What ROCr is to get for `name` in `handle`; NULL unless the name is a tool's and the handle is the shim's.
void *tool_symbol(void *handle, const char *name);
