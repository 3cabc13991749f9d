// How ranks that know only a name come to share memory. The first binds the name as an abstract socket, and hands a
// nameless file to each who connects.
//
// The kernel keeps such names apart by network namespace, as it does the addresses in RCCL's ids, and drops one with
// its process. So jobs in two of them cannot meet, and a killed one leaves nothing behind.
#pragma once

#include <stdbool.h>

enum { DOOR_NAME_BYTES = 64 };

struct door {
    struct door *next;
    bool is_open; // this rank came first, and lets the others in
    int socket;   // that listens if it did; otherwise the connection, until door_close
};

// Gives the descriptor of the memory, or returns an errno: EAGAIN if it is worth another try, EPERM if another user
// holds the name.
int door_enter(struct door *door, const char *name, int *memory);

// Waits a moment for a rank of this user, hands it `memory`, and gives it another moment to take its seat.
void door_admit(const struct door *door, int memory);

// For a door that was entered. It may be called again.
void door_close(struct door *door);
