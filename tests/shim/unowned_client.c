// A client of HSA whose threads ring for each other. One is stopped within a rewrite, and another must get past it.
//
// usage: unowned_client CODE_OBJECT, with the library of test_rewrites.py preloaded
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>

#include "hsa_client.h"

static void call(const char *name) { ((void (*)(void))dlsym(RTLD_DEFAULT, name))(); }

static void *ring_and_stop(void *index) {
    call("hold_next_rewrite");
    return ring(index);
}

static uint64_t reserve(unsigned lds) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    write_packet(index, lds);
    return index;
}

int main(int count, char **arguments) {
    pthread_t thread;
    CHECK(count == 2);
    start(arguments[1]);
    OK(hsa_signal_create(0, 0, NULL, &done));
    OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, note_error, NULL, 0, 0, &queue));
    ring((void *)reserve(LDS));
    verify(0);

    OK(pthread_create(&thread, NULL, ring_and_stop, (void *)reserve(LDS + 4096)));
    while (!*(volatile int *)dlsym(RTLD_DEFAULT, "is_held"))
        usleep(1000);
    ring((void *)reserve(LDS));
    CHECK(hsa_signal_load_scacquire(done) == 2); // neither has run, since they keep their order
    call("let_go");
    OK(pthread_join(thread, NULL));
    verify(1);
    verify(2);
}
