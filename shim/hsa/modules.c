#include "shim/hsa/modules.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct module_record {
    hsa_executable_t executable;
    const struct chip *chip;
    uint64_t size;
    uint32_t serial;
    unsigned holders;
    enum module_maker maker;
    bool is_read, matters; // one that offers no function does not
    bool is_hazard;        // it counts in `modules_unfit`
    struct emu_module module;
    struct module_record *next;
};

_Atomic uint32_t modules_generation = 1;
atomic_uint modules_unfit;
THREAD_LOCAL enum module_maker loading_for;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t some_released = PTHREAD_COND_INITIALIZER;
static struct module_record *records; // the newest first
static size_t record_count;
static bool some_are_lost;
static void (*tell_of_load)(hsa_executable_t executable);
static void (*tell_of_unload)(void);

static void close_module(struct emu_module *module) {
    emu_object_close((struct emu_object *)module->object);
    free(module->functions);
    *module = (struct emu_module){.loaded_base = module->loaded_base};
}

static const void *host_copy(const struct module_record *record) {
    const void *segments = NULL;
    hsa_loader.hsa_ven_amd_loader_query_host_address((void *)record->module.loaded_base, &segments);
    return segments;
}

// RCCL keeps thousands of functions in tables for its own kernels, and its interface gives out the address of none.
static bool is_rccls(const struct emu_object *object) {
    for (size_t index = 0; index < emu_kernel_count(object); index++)
        if (strstr(emu_kernel_at(object, index)->name, "ncclDevKernel_Generic"))
            return true;
    return false;
}

// One that cannot be read may offer anything.
static void read_module(struct module_record *record) {
    struct emu_module *module = &record->module;
    struct emu_refusal refusal;
    const void *segments = host_copy(record);
    module->object = segments ? emu_object_open_loaded(segments, record->size, &refusal) : NULL;
    bool known = module->object && (is_rccls(module->object) ||
                                    emu_offered_functions(module->object, &module->functions, &module->function_count));
    record->is_read = true;
    record->matters = !known || module->function_count;
    if (!module->function_count)
        close_module(module);
}

// No two lists get the same name: serials only rise, so below its newest module a list can only shrink.
static void gather(const struct chip *chip, const struct code_object *own, const hsa_executable_t *only,
                   struct held_modules *held) {
    struct emu_modules *list = &held->list;
    uint32_t own_serial = 0;
    for (struct module_record *record = records; record; record = record->next) {
        if (record->module.loaded_base == own->base) {
            own_serial = record->serial;
            continue;
        }
        if (strcmp(record->chip->name, chip->name) != 0 || (only && record->executable.handle != only->handle))
            continue;
        if (!record->is_read)
            read_module(record);
        if (!record->matters)
            continue;
        record->holders++;
        held->records[list->count] = record;
        list->items[list->count++] = record->module;
    }
    if (list->count)
        list->name = (struct emu_modules_name){
            {[NAME_OWN] = own_serial, [NAME_NEWEST] = held->records[0]->serial, [NAME_COUNT] = list->count}};
}

bool modules_hold(const struct chip *chip, const struct code_object *own, const hsa_executable_t *only,
                  struct held_modules *held) {
    pthread_mutex_lock(&lock);
    *held = (struct held_modules){{.items = calloc(record_count + 1, sizeof(struct emu_module))},
                                  (struct module_record **)calloc(record_count + 1, sizeof(struct module_record *))};
    bool complete = held->list.items && held->records && !some_are_lost;
    if (complete)
        gather(chip, own, only, held);
    pthread_mutex_unlock(&lock);
    return complete;
}

void modules_release(struct held_modules *held) {
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < held->list.count; i++)
        held->records[i]->holders--;
    pthread_cond_broadcast(&some_released);
    pthread_mutex_unlock(&lock);
    free(held->list.items);
    free((void *)held->records);
}

struct emu_range modules_range(const struct held_modules *held, size_t index) {
    uint64_t base = held->list.items[index].loaded_base;
    return (struct emu_range){base, base + held->records[index]->size};
}

bool modules_are_gone(const struct emu_recipe *recipe) {
    if (!names_modules(recipe))
        return false;
    pthread_mutex_lock(&lock);
    const struct module_record *record = records;
    while (record && record->serial != recipe->modules.words[NAME_NEWEST])
        record = record->next;
    pthread_mutex_unlock(&lock);
    return !record;
}

enum module_maker module_maker(const struct code_object *object) {
    pthread_mutex_lock(&lock);
    const struct module_record *record = records;
    while (record && record->module.loaded_base != object->base)
        record = record->next;
    enum module_maker maker = record ? record->maker : MAKER_OTHER;
    pthread_mutex_unlock(&lock);
    return maker;
}

bool modules_have_unfit(const struct chip *chip) {
    pthread_mutex_lock(&lock);
    const struct module_record *record = records;
    while (record && !(record->is_hazard && record->chip->target == chip->target))
        record = record->next;
    pthread_mutex_unlock(&lock);
    return record;
}

// ROCr holds a lock of its own here, which read_module() takes under ours. So the new records are gathered apart.
static hsa_status_t make_record(hsa_executable_t executable, hsa_loaded_code_object_t loaded, void *context) {
    struct module_record **made = (struct module_record **)context,
                         record = {executable, .maker = loading_for, .next = *made};
    hsa_agent_t agent = {0};
    __auto_type get_info = hsa_loader.hsa_ven_amd_loader_loaded_code_object_get_info;
    get_info(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT, &agent);
    get_info(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE, &record.module.loaded_base);
    get_info(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE, &record.size);
    if (!(record.chip = chip_of_agent(agent)))
        return HSA_STATUS_SUCCESS;
    struct module_record *kept = malloc(sizeof *kept);
    if (!kept)
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    *kept = record;
    *made = kept;
    return HSA_STATUS_SUCCESS;
}

static bool is_hazard(struct module_record *record) {
    const void *segments = emu_sibling_may_differ(record->chip->name) ? host_copy(record) : NULL;
    if (!segments || !emu_retargeted_from(segments, record->size))
        return false;
    read_module(record);
    return record->matters && (!record->module.object || emu_differs_on_target(record->module.object));
}

HSA_HOOK(hsa_status_t, hsa_executable_freeze, (hsa_executable_t executable, const char *options)) {
    hsa_status_t status = HSA_NEXT(hsa_executable_freeze)(executable, options);
    if (status != HSA_STATUS_SUCCESS)
        return status;
    struct module_record *made = NULL;
    hsa_status_t listed =
        hsa_loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects(executable, make_record, (void *)&made);
    for (struct module_record *record = made; record; record = record->next)
        if ((record->is_hazard = is_hazard(record)))
            modules_unfit++;
    pthread_mutex_lock(&lock);
    some_are_lost |= listed != HSA_STATUS_SUCCESS;
    for (struct module_record *record; (record = made); record_count++) {
        made = record->next;
        record->serial = ++modules_generation;
        record->next = records;
        records = record;
    }
    pthread_mutex_unlock(&lock);
    tell_of_load(executable);
    return status;
}

// Those of one executable, or all. It waits for the rewrites that are reading them, and returns whether any mattered.
static bool forget(const hsa_executable_t *executable) {
    struct module_record *gone = NULL;
    bool mattered = false;
    pthread_mutex_lock(&lock);
    for (struct module_record **link = &records, *record; (record = *link);) {
        if (executable && record->executable.handle != executable->handle) {
            link = &record->next;
            continue;
        }
        *link = record->next;
        record->next = gone;
        gone = record;
        record_count--;
        modules_unfit -= record->is_hazard;
        modules_generation++;
    }
    for (struct module_record *record; (record = gone); free(record)) {
        while (record->holders)
            pthread_cond_wait(&some_released, &lock);
        gone = record->next;
        mattered |= record->matters;
        close_module(&record->module);
    }
    pthread_mutex_unlock(&lock);
    return mattered;
}

HSA_HOOK(hsa_status_t, hsa_executable_destroy, (hsa_executable_t executable)) {
    if (forget(&executable))
        tell_of_unload();
    return HSA_NEXT(hsa_executable_destroy)(executable);
}

void modules_start(void (*on_load)(hsa_executable_t executable), void (*on_unload)(void)) {
    tell_of_load = on_load;
    tell_of_unload = on_unload;
    HSA_INSTALL(hsa_executable_freeze);
    HSA_INSTALL(hsa_executable_destroy);
}

void modules_stop(void) { forget(NULL); }
