"""The software GPU's hooks on libc take no lock of the loader's."""

import subprocess
import sys

from tests.support import compiler, paths

# `dlopen` holds the loader's lock while this constructor waits for a thread, as one that waits for the GPU does.
WAITS_FOR_A_THREAD = """
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
static void *use_files(void *unused) {
    struct dirent **entries;
    struct statx status;
    close(openat(AT_FDCWD, "/", O_RDONLY));
    printf("%d %d %d", scandir("/", &entries, NULL, NULL) > 0, faccessat(AT_FDCWD, "/", F_OK, 0),
           statx(AT_FDCWD, "/", 0, STATX_TYPE, &status));
    return unused;
}
__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, use_files, NULL);
    pthread_join(thread, NULL);
}"""


def test_a_first_call_while_another_thread_is_in_dlopen():
    library = compiler.clang(WAITS_FOR_A_THREAD, ("-x", "c", "-shared", "-fPIC", "-pthread"), ".so")
    command = [sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", library]
    assert subprocess.check_output(command, env={"LD_PRELOAD": str(paths.SIM)}, text=True, timeout=120) == "1 0 0"
