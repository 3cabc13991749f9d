// The table of chips, and the machine that ROCSIM_GPUS builds from it.
#include "sim/driver/machine.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "common/text.h"
#include "sim/log.h"
#include "sim/settings.h"

#define FIRST_GPU_ID 1001
#define SEPARATORS ",; \t\r\n\"'"

// clang-format off
static const struct chip chips[] = {
    // name     version PCI id  family CUs engines dies LDS  APU
    {"gfx90a",   90010, 0x740f, 141,   104,  8,    1,   64,  false},
    {"gfx942",   90402, 0x74a1, 141,   304, 32,    8,   64,  false},
    {"gfx950",   90500, 0x75a0, 141,   256, 32,    8,   160, false},
    {"gfx1030", 100300, 0x73bf, 143,    80,  4,    1,   64,  false},
    {"gfx1031", 100301, 0x73df, 143,    40,  2,    1,   64,  false},
    {"gfx1032", 100302, 0x73ff, 143,    32,  2,    1,   64,  false},
    {"gfx1033", 100303, 0x163f, 144,     8,  1,    1,   64,  true},
    {"gfx1034", 100304, 0x743f, 143,    16,  1,    1,   64,  false},
    {"gfx1035", 100305, 0x1681, 146,    12,  1,    1,   64,  true},
    {"gfx1036", 100306, 0x164e, 149,     2,  1,    1,   64,  true},
    {"gfx1100", 110000, 0x744c, 145,    96,  6,    1,   64,  false},
    {"gfx1101", 110001, 0x747e, 145,    60,  3,    1,   64,  false},
    {"gfx1102", 110002, 0x7480, 145,    32,  2,    1,   64,  false},
    {"gfx1103", 110003, 0x15bf, 148,    12,  1,    1,   64,  true},
    {"gfx1150", 110500, 0x150e, 150,    16,  1,    1,   64,  true},
    {"gfx1151", 110501, 0x1586, 150,    40,  2,    1,   64,  true},
    {"gfx1152", 110502, 0x1114, 150,     8,  1,    1,   64,  true},
    {"gfx1153", 110503, 0x1902, 150,     4,  1,    1,   64,  true},
    {"gfx1200", 120000, 0x7590, 152,    32,  2,    1,   64,  false},
    {"gfx1201", 120001, 0x7550, 152,    64,  4,    1,   64,  false},
};
// clang-format on

#define CHIP_COUNT (sizeof chips / sizeof *chips)

static const struct chip *chip_named(const char *name, size_t length) {
    for (size_t i = 0; i < CHIP_COUNT; i++)
        if (strlen(chips[i].name) == length && strncasecmp(chips[i].name, name, length) == 0)
            return &chips[i];
    return NULL;
}

static void refuse_chip(const char *name, size_t length) {
    char storage[CHIP_COUNT * 12];
    struct text known = text_in(storage, sizeof storage);
    for (size_t i = 0; i < CHIP_COUNT; i++)
        text_printf(&known, "%s%s", i ? ", " : "", chips[i].name);
    sim_log("ROCSIM_GPUS: \"%.*s\" is not one of %s; no GPU is simulated", (int)length, name, known.data);
}

static void describe(struct device *device, unsigned index, const struct chip *chip, uint32_t lds_bytes) {
    bool cdna = chip_major(chip) == 9;
    *device = (struct device){
        .gpu = {.index = index,
                .name = chip->name,
                .compute_units = chip->compute_units,
                .dies = chip->dies,
                .simds_per_compute_unit = cdna ? 4 : 2,
                .waves_per_simd = cdna ? 8 : 16,
                .lds_bytes = lds_bytes ? lds_bytes : chip->lds_kib * 1024,
                .integrated = chip->integrated},
        .chip = chip,
        .id = FIRST_GPU_ID + index,
        .bus = index + 1,
    };
    snprintf(device->product, sizeof device->product, "AMD %s %s (simulated)", cdna ? "Instinct" : "Radeon",
             chip->name);
}

bool machine_parse(const char *typed, uint32_t lds_bytes, struct machine *result) {
    unsigned count = 0;
    result->count = 0;
    while (*(typed += strspn(typed, SEPARATORS))) {
        size_t length = strcspn(typed, SEPARATORS);
        const struct chip *chip = chip_named(typed, length);
        if (!chip) {
            refuse_chip(typed, length);
            return false;
        }
        if (count == MAX_GPUS) {
            sim_log("ROCSIM_GPUS: more than %d GPUs; no GPU is simulated", MAX_GPUS);
            return false;
        }
        describe(&result->devices[count], count, chip, lds_bytes);
        count++;
        typed += length;
    }
    if (count == 0)
        refuse_chip("", 0);
    result->count = count;
    return count > 0;
}

static struct machine this_machine;

static void build_machine(void) {
    const struct sim_settings *settings = sim_settings();
    if (settings->valid)
        machine_parse(settings->gpus, settings->lds_bytes, &this_machine);
}

const struct machine *machine(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build_machine);
    return &this_machine;
}

const struct device *device_by_id(uint32_t id) {
    return id - FIRST_GPU_ID < machine()->count ? &machine()->devices[id - FIRST_GPU_ID] : NULL;
}

uint64_t host_clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}
