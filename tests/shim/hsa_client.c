// A client of HSA alone. It runs an oversized kernel on its last GPU, submitting in each way that HSA allows, and does
// it all again after shutting the runtime down.
//
// usage: hsa_client CODE_OBJECT, which is compiled for at most 64 work-items
#include <pthread.h>

#include "hsa_client.h"

static void check_owners(void) {
    hsa_agent_t of_queue, *users;
    OK(hsa_amd_queue_get_info(queue, HSA_AMD_QUEUE_INFO_AGENT, &of_queue));
    CHECK(of_queue.handle == gpu.handle);

    char *memory;
    uint32_t user_count;
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    OK(hsa_amd_memory_pool_allocate(gpu_pool, 8192, 0, (void **)&memory));
    OK(hsa_amd_pointer_info(memory + 100, &info, malloc, &user_count, &users));
    CHECK(info.agentOwner.handle == gpu.handle && user_count == 4 && users[3].handle == gpu.handle);
    OK(hsa_signal_create(0, user_count, users, &done));
    OK(hsa_amd_memory_pool_free(memory));
    free(users);
}

static void *submit_one(void *unused) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    write_packet(index, 4096);
    return ring((void *)index);
}

static void in_thread(void *(*work)(void *), uint64_t argument) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, work, (void *)argument) || pthread_join(thread, NULL));
}

static void submit_as_owner(void) {
    uint64_t index = hsa_queue_add_write_index_screlease(queue, 2);
    write_packet(index, LDS);
    ring((void *)index);
    verify(index); // before the second of the reservation exists
    write_packet(index + 1, LDS);
    ring((void *)(index + 1));
    verify(index + 1);

    index = hsa_queue_load_write_index_relaxed(queue);
    CHECK(hsa_queue_cas_write_index_scacq_screl(queue, index, index + 1) == index);
    in_thread(submit_one, 0); // rings out of turn, and must not wait for this thread
    write_packet(index, LDS);
    ring((void *)index);
    verify(index);
    verify(index + 1);

    write_packet(index += 2, 1 << 20);
    hsa_queue_store_write_index_screlease(queue, index + 1);
    ring((void *)index);
    await();
    CHECK(queue_error == HSA_STATUS_ERROR_INVALID_ALLOCATION && !jobs[index % JOBS].results[0]);
}

static void submit_unowned(void) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    write_packet(index, LDS);
    in_thread(ring, index);
    verify(index);

    write_packet(++index, LDS);
    ring((void *)index);
    hsa_queue_store_write_index_relaxed(queue, index + 1);
    verify(index);
}

// HIP makes this check itself, so only HSA's own clients reach the shim's.
static void submit_too_many_work_items(void) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    write_packet_with(index, LDS, 65);
    ring((void *)index);
    await();
    CHECK(queue_error == HSA_STATUS_ERROR_INVALID_ISA && !jobs[index % JOBS].results[0]);
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    for (unsigned round = 0; round < 2; round++) {
        start(arguments[1]);
        OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, note_error, NULL, 0, 0, &queue));
        check_owners();
        submit_too_many_work_items();
        for (unsigned repeat = 0; repeat < 15; repeat++) // round the ring
            submit_as_owner();
        submit_unowned();
        submit_too_many_work_items(); // now that the queue remembers the kernel
        submit_as_owner();
        OK(hsa_signal_destroy(done));
        OK(hsa_queue_destroy(queue));
        OK(hsa_shut_down());
    }
}
