// Traces HSA, by putting a closure in each slot of its API table.
#include "shim/hsa/table.h"
#include "shim/trace/trace.h"

void trace_slots(void) {
    static const char names[][56] = {
#define TABLE(name)
#define SLOT(name) #name,
#include "shim/hsa/slots.def"
#undef TABLE
#undef SLOT
    };
    trace_start();
    for (enum hsa_slot slot = 0; slot < SLOT_COUNT; slot++)
        if (hsa_functions[slot] && slot != SLOT_hsa_init)
            hsa_replace(slot, trace_closure(names[slot], hsa_current(slot), NULL));
}
