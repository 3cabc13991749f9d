// Waits and barriers for inline assembly.
#pragma once

#ifdef __GFX12__
#define ALL_BUT(count) "s_wait_dscnt " #count "\n"
#define BARRIER "s_barrier_signal -1\ns_barrier_wait -1\n"
#else
#define ALL_BUT(count) "s_waitcnt lgkmcnt(" #count ")\n"
#define BARRIER "s_barrier\n"
#endif
