// What the clients of HSA alone share. They run `mirror` on the last of four GPUs.
#pragma once

#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <string.h>
#include <unistd.h>

#include "mirror.h"

enum { LDS = 96 << 10, JOBS = 2 };

static hsa_agent_t cpu, gpu;
static hsa_amd_memory_pool_t host_pool, gpu_pool;
static hsa_queue_t *queue;
static hsa_signal_t done;
static uint64_t kernel;
static hsa_status_t queue_error;
static unsigned next_seed;

static struct job {
    _Alignas(64) unsigned *out;
    unsigned words, seed, hidden[68];
    unsigned results[MIRROR_SAMPLES];
} *jobs;

static hsa_status_t note_agent(hsa_agent_t agent, void *gpu_count) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    *(type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu) = agent;
    *(unsigned *)gpu_count += type == HSA_DEVICE_TYPE_GPU;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t first_pool(hsa_amd_memory_pool_t pool, void *found) {
    *(hsa_amd_memory_pool_t *)found = pool;
    return HSA_STATUS_INFO_BREAK;
}

static void note_error(hsa_status_t status, hsa_queue_t *source, void *data) { queue_error = status; }

static void load(const char *path) {
    hsa_code_object_reader_t reader;
    hsa_executable_t executable;
    hsa_loaded_code_object_t loaded;
    hsa_executable_symbol_t symbol;
    OK(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
    OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));
    OK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, &loaded));
    OK(hsa_executable_freeze(executable, NULL));
    OK(hsa_code_object_reader_destroy(reader));
    OK(hsa_executable_get_symbol_by_name(executable, "mirror.kd", &gpu, &symbol));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));

    hsa_ven_amd_loader_1_01_pfn_t loader;
    hsa_agent_t of_symbol, of_object;
    OK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader));
    OK(loader.hsa_ven_amd_loader_loaded_code_object_get_info(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT,
                                                             &of_object));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_AGENT, &of_symbol));
    CHECK(of_symbol.handle == gpu.handle && of_object.handle == gpu.handle);
}

static void start(const char *code_object) {
    unsigned gpu_count = 0;
    OK(hsa_init());
    OK(hsa_iterate_agents(note_agent, &gpu_count));
    CHECK(gpu_count == 4);
    hsa_amd_agent_iterate_memory_pools(cpu, first_pool, &host_pool);
    hsa_amd_agent_iterate_memory_pools(gpu, first_pool, &gpu_pool);
    OK(hsa_amd_memory_pool_allocate(host_pool, JOBS * sizeof *jobs, 0, (void **)&jobs));
    OK(hsa_amd_agents_allow_access(1, &gpu, NULL, jobs));
    load(code_object);
}

static hsa_kernel_dispatch_packet_t *write_packet_with(uint64_t index, unsigned lds, uint16_t items) {
    struct job *job = &jobs[index % JOBS];
    *job = (struct job){job->results, lds / 4, ++next_seed};
    ((uint16_t *)job->hidden)[6] = items; // the workgroup's size
    ((uint32_t *)job->hidden)[0] = 1;
    hsa_signal_add_relaxed(done, 1);
    hsa_kernel_dispatch_packet_t *packet = (hsa_kernel_dispatch_packet_t *)queue->base_address + index % queue->size;
    *packet = (hsa_kernel_dispatch_packet_t){.header = HSA_PACKET_TYPE_INVALID,
                                             .setup = 1,
                                             .workgroup_size_x = items,
                                             .workgroup_size_y = 1,
                                             .workgroup_size_z = 1,
                                             .grid_size_x = items,
                                             .grid_size_y = 1,
                                             .grid_size_z = 1,
                                             .group_segment_size = lds,
                                             .kernel_object = kernel,
                                             .kernarg_address = job,
                                             .completion_signal = done};
    __atomic_store_n(&packet->header,
                     HSA_PACKET_TYPE_KERNEL_DISPATCH |
                         HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                         HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE,
                     __ATOMIC_RELEASE);
    return packet;
}

static hsa_kernel_dispatch_packet_t *write_packet(uint64_t index, unsigned lds) {
    return write_packet_with(index, lds, 64);
}

static void *ring(void *index) {
    hsa_signal_store_screlease(queue->doorbell_signal, (intptr_t)index);
    return NULL;
}

static void await(void) {
    while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED))
        continue;
}

static void verify(uint64_t index) {
    await();
    check_mirrored(jobs[index % JOBS].results, 1, jobs[index % JOBS].seed);
}
