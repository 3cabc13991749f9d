// Queues and executables: each answers with the GPU that it was made for, where ROCr would name the real one.
#include <stddef.h>

#include "shim/gpus/handles.h"
#include "shim/hsa/queues.h"

static void note_queue(hsa_queue_t *queue, hsa_agent_t agent) {
    owner_note((uintptr_t)queue, gpu_of_agent(agent), 0, 0);
    queue_set_gpu(queue, gpu_of_agent(agent));
}

#define CREATE_QUEUE(name, parameters, arguments)                                                                      \
    HSA_HOOK(hsa_status_t, name, parameters) {                                                                         \
        hsa_status_t status = HSA_NEXT(name) arguments;                                                                \
        if (status == HSA_STATUS_SUCCESS)                                                                              \
            note_queue(*hsa, agent);                                                                                   \
        return status;                                                                                                 \
    }
CREATE_QUEUE(hsa_queue_create, QUEUE_PARAMETERS, QUEUE_ARGUMENTS)
CREATE_QUEUE(hsa_amd_queue_intercept_create, QUEUE_PARAMETERS, QUEUE_ARGUMENTS)
CREATE_QUEUE(hsa_amd_counted_queue_acquire, COUNTED_PARAMETERS, COUNTED_ARGUMENTS)

HSA_HOOK(hsa_status_t, hsa_amd_queue_create,
         (hsa_agent_t agent, struct queue_descriptor *descriptors, uint32_t count)) {
    uint32_t known = prepare_descriptors(descriptors, count);
    hsa_status_t status = HSA_NEXT(hsa_amd_queue_create)(agent, descriptors, count);
    for (uint32_t index = 0; index < known; index++)
        if (descriptors[index].queue)
            note_queue(descriptors[index].queue, agent);
    return status;
}

#define END_QUEUE(name)                                                                                                \
    HSA_HOOK(hsa_status_t, name, (hsa_queue_t * queue)) {                                                              \
        owner_forget((uintptr_t)queue);                                                                                \
        return HSA_NEXT(name)(queue);                                                                                  \
    }
END_QUEUE(hsa_queue_destroy)
END_QUEUE(hsa_amd_counted_queue_release)

static void show_owner(hsa_agent_t *agent, uint64_t key) { *agent = shown_agent(*agent, owner_of(key)); }

HSA_HOOK(hsa_status_t, hsa_amd_queue_get_info,
         (hsa_queue_t * queue, hsa_queue_info_attribute_t attribute, void *value)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_queue_get_info)(queue, attribute, value);
    if (status == HSA_STATUS_SUCCESS && attribute == HSA_AMD_QUEUE_INFO_AGENT)
        show_owner(value, (uintptr_t)queue);
    return status;
}

static hsa_status_t note_executable(hsa_status_t status, hsa_executable_t executable, hsa_agent_t agent) {
    if (status == HSA_STATUS_SUCCESS)
        owner_note(executable.handle, gpu_of_agent(agent), 0, 0);
    return status;
}

HSA_HOOK(hsa_status_t, hsa_executable_load_code_object,
         (hsa_executable_t executable, hsa_agent_t agent, uint64_t object, const char *options)) {
    return note_executable(HSA_NEXT(hsa_executable_load_code_object)(executable, agent, object, options), executable,
                           agent);
}

HSA_HOOK(hsa_status_t, hsa_executable_load_agent_code_object,
         (hsa_executable_t executable, hsa_agent_t agent, uint64_t reader, const char *options, void *loaded)) {
    return note_executable(HSA_NEXT(hsa_executable_load_agent_code_object)(executable, agent, reader, options, loaded),
                           executable, agent);
}

HSA_HOOK(hsa_status_t, hsa_executable_destroy, (hsa_executable_t executable)) {
    owner_forget(executable.handle);
    return HSA_NEXT(hsa_executable_destroy)(executable);
}

typedef hsa_status_t symbol_visitor(hsa_executable_t executable, hsa_agent_t agent, hsa_executable_symbol_t symbol,
                                    void *data);

struct listing {
    hsa_agent_t agent;
    symbol_visitor *visit;
    void *data;
};

static hsa_status_t list_symbol(hsa_executable_t executable, hsa_agent_t real, hsa_executable_symbol_t symbol,
                                void *context) {
    (void)real;
    const struct listing *listing = context;
    return listing->visit(executable, listing->agent, symbol, listing->data);
}

HSA_HOOK(hsa_status_t, hsa_executable_iterate_agent_symbols,
         (hsa_executable_t executable, hsa_agent_t agent, symbol_visitor *visit, void *data)) {
    return HSA_NEXT(hsa_executable_iterate_agent_symbols)(executable, agent, visit ? list_symbol : NULL,
                                                          &(struct listing){agent, visit, data});
}

// ROCr gives a kernel's address under the attribute of a variable's too.
HSA_HOOK(hsa_status_t, hsa_executable_symbol_get_info,
         (hsa_executable_symbol_t symbol, hsa_executable_symbol_info_t attribute, void *value)) {
    hsa_status_t status = HSA_NEXT(hsa_executable_symbol_get_info)(symbol, attribute, value);
    if (status != HSA_STATUS_SUCCESS || attribute != HSA_EXECUTABLE_SYMBOL_INFO_AGENT)
        return status;
    void *address = NULL;
    hsa_executable_t executable = {0};
    HSA(hsa_executable_symbol_get_info)(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS, &address);
    if (address && hsa_loader.hsa_ven_amd_loader_query_executable)
        hsa_loader.hsa_ven_amd_loader_query_executable(address, &executable);
    show_owner(value, executable.handle);
    return status;
}

static hsa_status_t get_loaded_info(hsa_loaded_code_object_t loaded,
                                    hsa_ven_amd_loader_loaded_code_object_info_t attribute, void *value) {
    __auto_type get_info = hsa_loader.hsa_ven_amd_loader_loaded_code_object_get_info;
    hsa_status_t status = get_info(loaded, attribute, value);
    hsa_executable_t executable;
    if (status == HSA_STATUS_SUCCESS && attribute == HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT &&
        get_info(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_EXECUTABLE, &executable) == HSA_STATUS_SUCCESS)
        show_owner(value, executable.handle);
    return status;
}

static hsa_status_t query_segments(hsa_ven_amd_loader_segment_descriptor_t *segments, size_t *count) {
    hsa_status_t status = hsa_loader.hsa_ven_amd_loader_query_segment_descriptors(segments, count);
    for (size_t index = 0; status == HSA_STATUS_SUCCESS && segments && index < *count; index++)
        show_owner(&segments[index].agent, segments[index].executable.handle);
    return status;
}

#define REPLACE(name, function)                                                                                        \
    if (size >= offsetof(hsa_ven_amd_loader_1_01_pfn_t, name) + sizeof(void *))                                        \
    table->name = function

static hsa_status_t hook_loader(hsa_status_t status, uint16_t extension, size_t size,
                                hsa_ven_amd_loader_1_01_pfn_t *table) {
    if (status != HSA_STATUS_SUCCESS || extension != HSA_EXTENSION_AMD_LOADER)
        return status;
    REPLACE(hsa_ven_amd_loader_query_segment_descriptors, query_segments);
    REPLACE(hsa_ven_amd_loader_loaded_code_object_get_info, get_loaded_info);
    return status;
}

HSA_HOOK(hsa_status_t, hsa_system_get_major_extension_table,
         (uint16_t extension, uint16_t major, size_t size, void *table)) {
    return hook_loader(HSA_NEXT(hsa_system_get_major_extension_table)(extension, major, size, table), extension, size,
                       table);
}

HSA_HOOK(hsa_status_t, hsa_system_get_extension_table,
         (uint16_t extension, uint16_t major, uint16_t minor, void *table)) {
    return hook_loader(HSA_NEXT(hsa_system_get_extension_table)(extension, major, minor, table), extension,
                       minor ? sizeof(hsa_ven_amd_loader_1_01_pfn_t) : sizeof(hsa_ven_amd_loader_1_00_pfn_t), table);
}

void object_hooks_start(void) {
    HSA_INSTALL(hsa_queue_create);
    HSA_INSTALL(hsa_amd_queue_intercept_create);
    HSA_INSTALL(hsa_amd_queue_create);
    HSA_INSTALL(hsa_amd_counted_queue_acquire);
    HSA_INSTALL(hsa_amd_counted_queue_release);
    HSA_INSTALL(hsa_queue_destroy);
    HSA_INSTALL(hsa_amd_queue_get_info);
    HSA_INSTALL(hsa_executable_load_code_object);
    HSA_INSTALL(hsa_executable_load_agent_code_object);
    HSA_INSTALL(hsa_executable_destroy);
    HSA_INSTALL(hsa_executable_iterate_agent_symbols);
    HSA_INSTALL(hsa_executable_symbol_get_info);
    HSA_INSTALL(hsa_system_get_major_extension_table);
    HSA_INSTALL(hsa_system_get_extension_table);
}
