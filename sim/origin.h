/* Where an instruction of a rewritten kernel came from. */
#pragma once

#include "origins.h"
#include "sim/dispatch.h"

/* The stretch of the origin map that holds `pc`, and the map's header. NULL if the kernel has no such map. */
const struct origins_stretch *origin_of(const struct dispatch *dispatch, uint64_t pc, struct origins_header *header);
