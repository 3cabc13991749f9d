// Launches that were submitted before their atomics came to be at risk, and can no longer be rewritten.
//
// The call that brings the risk waits for them, so that they cannot be handed what it returns. One that outlasts the
// wait is judged when it has ended: it is an error if its memory then leads to what it must not use.
#pragma once

#include "shim/hsa/table.h"

// These two only list the launches, and under_way_await() must follow. The first takes the kinds of atomic that have
// newly come to be at risk out of `*kinds`.
void under_way_note_risk(_Atomic unsigned *kinds);
void under_way_note_load(hsa_executable_t executable);
void under_way_await(void);

// Turns the ended launches that may have lost an atomic into refusals, which HIP's next wait returns.
void under_way_judge(void);

// The same before memory or code is freed. No launch is looked into between the two.
bool under_way_hold(void);
void under_way_release(bool held);

void under_way_stop(void);
