// Finds and decodes the code that a kernel can reach. It follows the flow alone, and needs no symbols or sizes.
#pragma once

#include "emu/program/program.h"

enum transfer {
    TRANSFER_AS_DECODED,
    TRANSFER_KNOWN,      // a register jump or call, or a conditional branch, that always goes to `target`
    TRANSFER_BY_POINTER, // a register jump or call to any of `pointers`
    TRANSFER_RETURN,
};

struct node {
    uint32_t address, target; // `target` is an address
    uint32_t arrivals;        // the ways that lead here
    uint8_t transfer;
    bool may_return; // a jump by pointer whose register can also hold a return address
    bool falls_off;  // what follows it is no code of this kernel, so the compiler knew that it never goes on
    bool is_pointer; // it is in `pointers`
};

struct discovery {
    struct program *program;
    ARRAY(struct node) nodes;    // in the order found; the first is the kernel's start
    struct instruction *decoded; // by node
    ARRAY(uint32_t) pointers;    // the addresses that a jump or call by pointer can have

    // The rest is discover.c's own.
    uint32_t *slots; // a hash table of node indices plus one
    size_t slot_count;
    uint64_t pointer_pairs; // the register pairs in which a trace left an address
    bool hand_written;      // an address was computed as no compiler does
    ARRAY(uint32_t) made_pointers, getpcs;
    ARRAY(uint32_t) pending;
};

bool discover(struct discovery *discovery);
uint32_t node_index(const struct discovery *discovery, uint64_t address); // NO_INDEX if none is there
void discovery_free(struct discovery *discovery);
