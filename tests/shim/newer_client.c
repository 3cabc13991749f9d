// A client of what HSA gained after ROCm 7.2, through tools/longer_table.c.
//
// usage: newer_client CODE_OBJECT CASE
#include <dlfcn.h>

#include "hsa_client.h"
#include "tools/longer_table.h"

#define SLOT(type, number) ((type *)((void *(*)(unsigned))dlsym(RTLD_DEFAULT, "amd_slot"))(number))

static uint64_t reserve(void) { return hsa_queue_add_write_index_screlease(queue, 1); }

static void run_on(hsa_queue_t *chosen) {
    queue = chosen;
    uint64_t index = reserve();
    write_packet(index, LDS);
    ring((void *)index);
    verify(index);
}

static void check_refused(uint64_t index, hsa_status_t error) {
    await();
    CHECK(queue_error == error && !jobs[index % JOBS].results[0]);
}

static struct queue_descriptor described(uint8_t engine, uint32_t bytes) {
    return (struct queue_descriptor){QUEUE_DESCRIPTOR_VERSION, .engine_type = engine, .queue_size_bytes = bytes,
                                     .priority = HSA_AMD_QUEUE_PRIORITY_NORMAL, .callback = note_error};
}

static hsa_queue_t *create(uint8_t engine) {
    struct queue_descriptor wanted = described(engine, 4096);
    OK(SLOT(create_queues, CREATE_QUEUES)(gpu, &wanted, 1));
    return wanted.queue;
}

static void batch(void) {
    struct queue_descriptor wanted[] = {described(ENGINE_COMPUTE, 4096), described(ENGINE_COMPUTE, 64 * 100),
                                        described(ENGINE_COMPUTE, 8192)};
    CHECK(SLOT(create_queues, CREATE_QUEUES)(gpu, wanted, 3) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
    CHECK(!wanted[1].queue && wanted[2].queue->size == 128);
    for (unsigned index = 0; index < 3; index += 2) {
        hsa_agent_t owner;
        run_on(wanted[index].queue);
        OK(hsa_amd_queue_get_info(queue, HSA_AMD_QUEUE_INFO_AGENT, &owner));
        CHECK(owner.handle == gpu.handle);
        OK(hsa_queue_destroy(queue));
    }
}

// Only a real runtime can put it there, and only with a large BAR.
static void ring_on_device(void) {
    struct queue_descriptor wanted = described(ENGINE_COMPUTE, 4096);
    wanted.flags = 1;
    OK(SLOT(create_queues, CREATE_QUEUES)(gpu, &wanted, 1));
    run_on(wanted.queue);
}

// The copy engine's commands may look like anything.
static void sdma(void) {
    queue = create(ENGINE_SDMA);
    uint64_t index = reserve();
    hsa_kernel_dispatch_packet_t *command = write_packet(index, LDS), before = *command;
    ring((void *)(index + 64));
    CHECK(!memcmp(command, &before, sizeof before) && hsa_signal_load_relaxed(queue->doorbell_signal) == 64);
    OK(hsa_queue_destroy(queue));
}

static void count_error(hsa_status_t status, hsa_queue_t *source, void *count) {
    queue_error = status;
    ++*(unsigned *)count;
}

static void counted(void) {
    hsa_queue_t *handles[3];
    unsigned errors[3] = {0};
    for (unsigned index = 0; index < 3; index++) {
        OK(SLOT(acquire_counted, ACQUIRE_COUNTED)(gpu, HSA_QUEUE_TYPE_MULTI, HSA_AMD_QUEUE_PRIORITY_NORMAL, count_error,
                                                  &errors[index], 0, &handles[index]));
        run_on(handles[index]);
        if (index != 1)
            continue;
        CHECK(handles[0] != handles[1] && handles[0]->base_address == handles[1]->base_address);
        queue = handles[0];
        uint64_t refused = reserve();
        write_packet(refused, 1 << 20);
        ring((void *)refused);
        check_refused(refused, HSA_STATUS_ERROR_INVALID_ALLOCATION);
        CHECK(errors[0] == 1 && errors[1] == 0);
        OK(SLOT(release_counted, RELEASE_COUNTED)(handles[0]));
        run_on(handles[1]);
        OK(SLOT(release_counted, RELEASE_COUNTED)(handles[1]));
    }
}

static hsa_status_t first_gpu(hsa_agent_t agent, void *found) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    *(hsa_agent_t *)found = agent;
    return type == HSA_DEVICE_TYPE_GPU ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

static void future_call(void) {
    hsa_agent_t real;
    hsa_iterate_agents(first_gpu, &real);
    CHECK(SLOT(future_create, FUTURE_CREATE)(gpu, &queue) == HSA_STATUS_ERROR_INVALID_AGENT);
    OK(SLOT(future_create, FUTURE_CREATE)(real, &queue));
    run_on(queue);
    OK(hsa_queue_destroy(queue));
}

static void future_engine(void) { run_on(create(FUTURE_ENGINE)); }

static uint64_t submit_extended(unsigned lds, uint8_t cluster_size, hsa_signal_t dependency) {
    uint64_t index = reserve();
    struct extended_dispatch *packet = (struct extended_dispatch *)write_packet(index, lds);
    packet->header = (packet->header & 0xff00) | HSA_PACKET_TYPE_VENDOR_SPECIFIC;
    packet->amd_format = 3;
    packet->setup = packet->cluster_count_x = packet->cluster_count_y = packet->cluster_count_z = 1;
    packet->cluster_size_x = cluster_size;
    packet->cluster_size_y = packet->cluster_size_z = 1;
    packet->dep_signal = dependency;
    ring((void *)index);
    return index;
}

static void check_waits_for(hsa_signal_t gate) {
    usleep(100 * 1000);
    CHECK(hsa_signal_load_scacquire(done) == 1);
    hsa_signal_store_screlease(gate, 0);
}

static void extended(void) {
    hsa_signal_t gate;
    OK(hsa_signal_create(1, 0, NULL, &gate));
    queue = create(ENGINE_COMPUTE);
    verify(submit_extended(4096, 1, (hsa_signal_t){0}));
    uint64_t index = submit_extended(LDS, 1, gate);
    check_waits_for(gate);
    verify(index);

    hsa_signal_store_screlease(gate, 1);
    index = submit_extended(1 << 20, 1, gate);
    check_waits_for(gate);
    check_refused(index, HSA_STATUS_ERROR_INVALID_ALLOCATION);
    check_refused(submit_extended(LDS, 2, gate), HSA_STATUS_ERROR_INVALID_ISA);
}

static void metadata_ring(void) {
    queue = create(ENGINE_COMPUTE);
    uint64_t index = hsa_queue_add_write_index_screlease(queue, 2);
    write_packet(index, 4096);
    write_packet(index + 1, LDS);
    ring((void *)(index + 1));
    verify(index);
    check_refused(index + 1, HSA_STATUS_ERROR_INVALID_ISA);
}

// To a virtual GPU in one piece, and back in two. The caller's operations must keep their agents.
static void copies(void) {
    enum { HALF = 4096 };
    char *host, *device;
    OK(hsa_amd_memory_pool_allocate(host_pool, 4 * HALF, 0, (void **)&host));
    OK(hsa_amd_memory_pool_allocate(gpu_pool, 2 * HALF, 0, (void **)&device));
    OK(hsa_amd_agents_allow_access(1, &gpu, NULL, host));
    for (unsigned index = 0; index < 4 * HALF; index++)
        host[index] = (char)(index < 2 * HALF ? index % 251 : 0);

    hsa_agent_t to_gpu[] = {gpu, gpu};
    void *halves[] = {host, host + HALF}, *swapped[] = {device + HALF, device};
    size_t sizes[] = {HALF, HALF};
    struct copy_operation steps[] = {
        {COPY_OPERATION_VERSION, 0, 2, 0, done, halves, cpu, {.dst_agent_list = to_gpu}, swapped, sizes},
        {COPY_OPERATION_VERSION, 0, 0, 0, done, device, gpu, {cpu}, host + 2 * HALF, (void *)(2 * HALF)}};
    for (unsigned step = 0; step < 2; step++) {
        hsa_signal_store_screlease(done, 1);
        OK(SLOT(batch_copy, BATCH_COPY)(&steps[step], 1, 0, NULL));
        await();
    }
    CHECK(!memcmp(host + 2 * HALF, host + HALF, HALF) && !memcmp(host + 3 * HALF, host, HALF));
    CHECK(to_gpu[1].handle == gpu.handle && steps[1].src_agent.handle == gpu.handle);
}

#define CASE(name)                                                                                                     \
    if (!strcmp(arguments[2], #name))                                                                                  \
    return name(), 0

int main(int count, char **arguments) {
    CHECK(count == 3);
    start(arguments[1]);
    OK(hsa_signal_create(0, 0, NULL, &done));
    CASE(batch);
    CASE(ring_on_device);
    CASE(sdma);
    CASE(counted);
    CASE(future_call);
    CASE(future_engine);
    CASE(extended);
    CASE(metadata_ring);
    CASE(copies);
    return 2;
}
