// Reads KFD's topology files.
#include "shim/gpus/census.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/gpus/handles.h"

enum { MOST_NODES = 1024 };

static uint64_t property(const char *properties, const char *name) {
    const char *found = strstr(properties, name);
    return found ? strtoull(found + strlen(name), NULL, 10) : 0;
}

static bool is_usable(const char *properties, bool direct) {
    char path[64];
    snprintf(path, sizeof path, "/dev/dri/renderD%" PRIu64, property(properties, "\ndrm_render_minor "));
    return !(direct ? syscall(SYS_faccessat, AT_FDCWD, path, R_OK | W_OK) : access(path, R_OK | W_OK));
}

// Under the override ROCr gives all cards one name, so none is preferred as a host.
static bool is_supported(const char *properties) {
    unsigned version = property(properties, "\ngfx_target_version ");
    char name[32];
    snprintf(name, sizeof name, "gfx%u%x%x", version / 10000, version / 100 % 100, version % 100);
    return getenv("HSA_OVERRIDE_GFX_VERSION") || isa_target_named(name);
}

static void note_gpu(struct census *census, const char *properties, bool direct) {
    uint32_t address = property(properties, "\nlocation_id ");
    census->has_bus[address >> 8 & 0xff] = true;
    if (census->card_count == MOST_CHIPS || !is_usable(properties, direct))
        return;
    unsigned index = census->card_count++;
    census->cards[index] = (struct chip){.index = index, .supported = is_supported(properties)};
    struct gpu *gpu = &census->gpus[index];
    *gpu = (struct gpu){.index = index,
                        .chip = &census->cards[index],
                        .pci_domain = property(properties, "\ndomain "),
                        .pci_address = address,
                        .uuid = "GPU-XX"};
    uint64_t serial = property(properties, "\nunique_id ");
    if (serial)
        snprintf(gpu->uuid, sizeof gpu->uuid, "GPU-%016" PRIx64, serial);
}

// A GPU that the control group denies has a file that cannot be read.
void take_census(struct census *census, bool direct) {
    census->card_count = 0;
    memset(census->has_bus, 0, sizeof census->has_bus);
    for (unsigned node = 0; node < MOST_NODES; node++) {
        char path[80], properties[4096];
        snprintf(path, sizeof path, "/sys/devices/virtual/kfd/kfd/topology/nodes/%u/properties", node);
        int file =
            direct ? (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC) : open(path, O_RDONLY | O_CLOEXEC);
        if (file < 0 && errno == ENOENT)
            break;
        ssize_t length = file < 0 ? 0 : read(file, properties, sizeof properties - 1);
        properties[length > 0 ? length : 0] = '\0';
        if (property(properties, "\nsimd_count "))
            note_gpu(census, properties, direct);
        if (file >= 0)
            close(file);
    }
    census->gpu_count = census->card_count;
}

unsigned count_real_gpus(void) {
    struct census census;
    take_census(&census, false);
    return census.card_count;
}

const char *list_of_cards(const struct settings *chosen) {
    return chosen->gpus_from_visible ? getenv("ROCR_VISIBLE_DEVICES") : NULL;
}

static void keep_cards(struct census *census, const char *list) {
    const struct gpu *chosen[MOST_CHIPS];
    struct gpu kept[MOST_CHIPS];
    census->card_count = choose_visible(list, census->gpus, census->card_count, chosen);
    for (unsigned index = 0; index < census->card_count; index++) {
        kept[index] = *chosen[index];
        kept[index].index = census->cards[chosen[index]->index].index = index;
    }
    memcpy(census->gpus, kept, census->card_count * sizeof *kept);
}

void foresee_gpus(struct census *census, const struct settings *chosen, bool direct) {
    take_census(census, direct);
    if (list_of_cards(chosen))
        keep_cards(census, list_of_cards(chosen));
    census->gpu_count = add_virtual_gpus(census->gpus, census->card_count, chosen->gpus, census->has_bus);
}

void find_gpus(struct census *census, const struct settings *chosen) {
    if (!hsa_is_up()) {
        foresee_gpus(census, chosen, false);
        return;
    }
    census->card_count = chip_count, census->gpu_count = gpu_count;
    memcpy(census->gpus, gpus, gpu_count * sizeof *gpus);
}
