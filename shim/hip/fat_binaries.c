// Gives HIP a sibling's code out of the fat binaries that are linked into programs and libraries.
//
// These are registered before any GPU is known, and HIP opens each at its first use, through comgr. So that is where
// the shim steps in, and a fat binary that is never used is never read:
//
//     plain        HIP looks up each GPU's name. Where it finds nothing, the answer becomes a copy labelled for the GPU
//     compressed   HIP has comgr unpack it. comgr is given a plain bundle with such copies instead
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "shim/hip/hip.h"
#include "shim/hsa/siblings.h"
#include "shim/private_copy.h"

static const struct chip *first_chip_with_id(const char *id) {
    for (unsigned index = 0; index < chip_count; index++)
        if (!strcmp(chips[index].id, id))
            return &chips[index];
    return NULL;
}

static atomic_bool any_was_given, was_given[MOST_CHIPS];

bool hip_may_run_linked_sibling(hipStream_t stream) {
    if (!any_was_given)
        return false;
    const struct gpu *gpu = stream ? hip_device_gpu(HIP(hipGetStreamDeviceId)(stream)) : hip_current_gpu();
    return !gpu || was_given[first_chip_with_id(gpu->chip->id)->index];
}

// What this thread last gave comgr: memory, or from HIP 6 a place in the file that is mapped there.
static THREAD_LOCAL struct source {
    uint64_t data;
    const char *bytes;
    int file;
    uint64_t offset;
} source;

static bool may_step_in(void) {
    bool has_sibling = false;
    for (unsigned index = 0; !loading_module && index < chip_count; index++)
        has_sibling |= sibling_in_use(&chips[index]) != NULL;
    return has_sibling && comgr_caller_is_hip();
}

static void announce(const struct chip *chip, const void *code, size_t size) {
    hip_check_host_of(source.bytes, code, size, chip);
    was_given[chip->index] = true;
    any_was_given = true;
    sibling_announce(chip, "a fat binary");
}

struct emu_code bundle_for_all_gpus(const void *bytes, size_t size) {
    // A GPU that may not have its sibling's code gets an empty name, which keeps the bundle's own entries.
    const char *ids[MOST_CHIPS];
    size_t count = 0;
    for (const struct chip *chip = chips; chip < chips + chip_count; chip++)
        if (first_chip_with_id(chip->id) == chip)
            ids[count++] = sibling_in_use(chip) ? chip->id : "";
    return emu_bundle_for_siblings(bytes, size, ids, count);
}

static bool announce_if_relabelled(void *chip, const char *id, const void *image, size_t size) {
    (void)id;
    if (emu_retargeted_from(image, size))
        announce(chip, image, size);
    return false;
}

struct emu_code fat_binary_for_comgr(uint64_t data, const void *bytes, size_t size) {
    source = (struct source){data, bytes, .file = -1};
    if (!bytes || !emu_is_compressed(bytes, size) || !may_step_in())
        return (struct emu_code){0};
    struct emu_code bundle = bundle_for_all_gpus(bytes, size);
    for (struct chip *chip = chips; bundle.bytes && chip < chips + chip_count; chip++)
        if (first_chip_with_id(chip->id) == chip)
            emu_for_each_code_object(bundle.bytes, bundle.size, chip->id, announce_if_relabelled, chip,
                                     &(struct emu_refusal){0});
    return bundle;
}

HOOK(comgr, int, amd_comgr_set_data_from_file_slice, (uint64_t data, int file, uint64_t offset, uint64_t size),
     (data, file, offset, size)) {
    source = (struct source){data, NULL, file, offset};
    return NEXT(amd_comgr_set_data_from_file_slice)(data, file, offset, size);
}

static int find_mapped_source(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    const struct stat *wanted = context;
    struct stat file;
    if (stat(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", &file) || file.st_dev != wanted->st_dev ||
        file.st_ino != wanted->st_ino)
        return 0;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && source.offset - segment->p_offset < segment->p_filesz)
            source.bytes = (const char *)(object->dlpi_addr + segment->p_vaddr + source.offset - segment->p_offset);
    return 1;
}

// HIP reads a copy for as long as its library is loaded. Copies are kept for good, and loading it again adds none.
// One that maps another file is not read: that may have been cut short since its library was closed.
static const char *keep(struct emu_code code, struct file_place place) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct kept {
        struct kept *next;
        struct emu_code code;
        struct file_place place;
    } *all;
    pthread_mutex_lock(&lock);
    struct kept *kept = all;
    while (kept && (memcmp(&kept->place, &place, sizeof place) != 0 || kept->code.size != code.size ||
                    memcmp(kept->code.bytes, code.bytes, code.size) != 0))
        kept = kept->next;
    if (kept || !(kept = malloc(sizeof *kept))) {
        private_copy_free(code.bytes, code.size);
    } else {
        *kept = (struct kept){all, code, place};
        all = kept;
    }
    pthread_mutex_unlock(&lock);
    return kept ? kept->code.bytes : NULL;
}

struct query {
    const char *id;
    size_t size;
    uint64_t offset; // HIP adds it to the bundle's address
};

// HIP found nothing for the GPU's name, so the entry is a sibling's, or one that HIP takes by another name.
static bool answer_with(void *context, const char *id, const void *image, size_t size) {
    struct query *query = context;
    if (isa_target_named(id) != isa_sibling_of(isa_target_named(query->id)))
        return false;
    struct file_place place;
    void *copy = private_copy(image, size, &place);
    if (copy && !emu_relabel(copy, size, query->id, &(struct emu_refusal){0})) {
        private_copy_free(copy, size);
        return false;
    }
    const char *kept = copy ? keep((struct emu_code){copy, size}, place) : NULL;
    if (kept) {
        *query = (struct query){query->id, size, (uintptr_t)kept - (uintptr_t)source.bytes};
        announce(first_chip_with_id(query->id), kept, size);
    }
    return false;
}

static void answer_with_sibling(struct query *query) {
    const struct chip *chip = query->size ? NULL : first_chip_with_id(query->id);
    struct stat file;
    if (!chip || !sibling_in_use(chip))
        return;
    if (!source.bytes && !fstat(source.file, &file))
        dl_iterate_phdr(find_mapped_source, &file);
    if (source.bytes)
        emu_for_each_code_object(source.bytes, emu_image_size(source.bytes), chip->id, answer_with, query,
                                 &(struct emu_refusal){0});
}

HOOK(comgr, int, amd_comgr_lookup_code_object, (uint64_t data, struct query *queries, size_t count),
     (data, queries, count)) {
    int result = NEXT(amd_comgr_lookup_code_object)(data, queries, count);
    if (!result && data == source.data && may_step_in())
        for (size_t index = 0; index < count; index++)
            answer_with_sibling(&queries[index]);
    return result;
}
