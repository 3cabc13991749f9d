// Buffers that other cards or processes can reach.
//
// XLA's own are coarse-grained, so another card's writes need not show until a kernel ends, and their allocations may
// not be fit for IPC. So a rank copies its operands to an area of the shim's, runs there, and copies its results back.
// A device has one area, which only the meeting that has the turn uses.
#pragma once

#include "shim/mosaic/meeting.h"

// The same answer on every rank, once all have written their addresses to the meeting.
bool staging_is_needed(const struct visit *visit);

// Moves the call's buffers to the area and fills the seat's offer. It writes their offsets to `places`.
bool staging_offer(struct visit *visit, uintptr_t *places);

// The address at which this rank reaches the seat's offer; NULL on failure.
char *staging_reach(struct visit *visit, const struct seat *seat);

bool staging_copy_back(struct call *call);

// Lets go of what is too large to keep. No kernel of the meeting is running.
void staging_trim(const struct call *call);
