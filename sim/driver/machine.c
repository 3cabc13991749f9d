// The machine that ROCSIM_GPUS builds from the table of chips.
#include "sim/driver/machine.h"

#include <pthread.h>
#include <stdio.h>

#include "emu/isa/chip_list.h"
#include "sim/settings.h"

#define FIRST_GPU_ID 1001
_Static_assert(ISA_MOST_LISTED <= MAX_GPUS, "each listed chip is a GPU");

static void describe(struct device *device, unsigned index, const struct isa_target *chip, uint32_t lds_bytes) {
    *device = (struct device){
        .gpu = {.index = index,
                .name = chip->name,
                .compute_units = chip->compute_units - chip->product.disabled_units,
                .dies = chip->dies,
                .simds_per_compute_unit = chip->simds_per_cu,
                .waves_per_simd = chip->waves_per_simd,
                .lds_bytes = lds_bytes ? lds_bytes : chip->lds_bytes,
                .integrated = chip->features & ISA_IS_APU},
        .chip = chip,
        .id = FIRST_GPU_ID + index,
        .bus = index + 1,
        .shader_engines = chip->product.shader_engines,
    };
    snprintf(device->product, sizeof device->product, "AMD %s %s (simulated)",
             isa_is_cdna(chip) ? "Instinct" : "Radeon", chip->name);
}

bool machine_parse(const char *typed, uint32_t lds_bytes, struct machine *result) {
    struct isa_chip_list list = isa_chip_list(typed);
    for (result->count = 0; result->count < list.count; result->count++)
        describe(&result->devices[result->count], result->count, list.chips[result->count], lds_bytes);
    return list.count > 0;
}

// Each die keeps the same number of whole WGPs, and no shader engine is left empty.
static void shrink(struct device *device, unsigned compute_units) {
    unsigned per_wgp = isa_is_cdna(device->chip) ? 1 : 2, step = per_wgp * device->gpu.dies;
    compute_units = (compute_units + step - 1) / step * step;
    if (compute_units >= device->gpu.compute_units)
        return;
    device->gpu.compute_units = compute_units;
    if (device->shader_engines > compute_units / per_wgp)
        device->shader_engines = compute_units / per_wgp;
}

static struct machine this_machine;

static void build_machine(void) {
    const struct sim_settings *settings = sim_settings();
    if (settings->valid && !machine_parse(settings->gpus, settings->lds_bytes, &this_machine))
        sim_refuse_setting("ROCSIM_GPUS: %s", isa_chip_list(settings->gpus).problem);
    for (unsigned i = 0; settings->compute_units && i < this_machine.count; i++)
        shrink(&this_machine.devices[i], settings->compute_units);
}

const struct machine *machine(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build_machine);
    return &this_machine;
}

const struct device *device_by_id(uint32_t id) {
    return id - FIRST_GPU_ID < machine()->count ? &machine()->devices[id - FIRST_GPU_ID] : NULL;
}
