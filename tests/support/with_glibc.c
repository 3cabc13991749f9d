// Runs a program, and all that it starts, on another glibc: in a mount namespace that has LOADER as the system's.
// It is linked statically, so that the preloads and the library path reach only the program.
//
// usage: with_glibc LOADER LIBRARY_PATH PROGRAM [ARGUMENT...]
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#define SYSTEM_LOADER "/lib64/ld-linux-x86-64.so.2"

static void map_to_itself(const char *file, unsigned id) {
    int map = open(file, O_WRONLY | O_CLOEXEC);
    if (map < 0 || dprintf(map, "%u %u 1", id, id) < 0)
        err(126, "%s", file);
}

int main(int count, char **arguments) {
    if (count < 4)
        errx(2, "usage: with_glibc LOADER LIBRARY_PATH PROGRAM [ARGUMENT...]");
    unsigned user = geteuid();
    if (unshare(user ? CLONE_NEWUSER | CLONE_NEWNS : CLONE_NEWNS))
        err(126, "cannot make a mount namespace");
    if (user)
        map_to_itself("/proc/self/uid_map", user);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) || mount(arguments[1], SYSTEM_LOADER, NULL, MS_BIND, NULL))
        err(126, "cannot mount %s", arguments[1]);
    setenv("LD_LIBRARY_PATH", arguments[2], 1);
    execvp(arguments[3], arguments + 3);
    err(127, "%s", arguments[3]);
}
