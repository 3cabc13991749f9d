/* Counts the wave slots, registers, LDS and barriers that resident workgroups hold. */
#include "sim/engine/capacity.h"

#include "sim/settings.h"

#include <string.h>

enum { BARRIERS_PER_CU = 16 }; /* workgroups of one wave need none */

struct demand capacity_demand(const struct kernel *kernel, const struct dispatch *dispatch) {
    const struct isa_target *chip = kernel->context.target;
    unsigned cus = WGP_SIMDS / chip->simds_per_cu, waves = launch_wave_count(kernel, dispatch);
    unsigned units = kernel->setup.wgp_mode ? 1 : cus;
    uint32_t wgp_lds_bytes = cus * dispatch->gpu->lds_bytes;
    return (struct demand){
        .chip = chip,
        .wave = isa_wave_footprint(chip, &kernel->setup, sim_settings()->trap_sgprs),
        .waves = waves,
        .units_per_wgp = units,
        .lds_bytes = lesser(launch_lds_bytes(kernel, dispatch), wgp_lds_bytes / units), /* it was rounded up */
        .wgp_lds_bytes = wgp_lds_bytes,
        .barriers = waves > 1,
        .wgp_barriers = cus * BARRIERS_PER_CU,
    };
}

static unsigned half_of(const struct demand *demand, unsigned unit) { return demand->units_per_wgp > 1 ? unit % 2 : 0; }

static unsigned waves_left(const struct simd_load *simd, const struct demand *demand) {
    unsigned by_vgprs = (demand->chip->simd_vgprs - simd->vgprs) / demand->wave.vgprs;
    unsigned by_sgprs = (ISA_SIMD_SGPRS - simd->sgprs) / demand->wave.sgprs;
    return lesser(demand->chip->waves_per_simd - simd->waves, lesser(by_vgprs, by_sgprs));
}

static unsigned groups_left(unsigned most, const struct group_load *load, const struct demand *demand, unsigned parts) {
    if (demand->lds_bytes)
        most = lesser(most, (demand->wgp_lds_bytes / parts - load->lds_bytes) / demand->lds_bytes);
    return demand->barriers ? lesser(most, demand->wgp_barriers / parts - load->barriers) : most;
}

unsigned capacity_left(const struct wgp_load *load, const struct demand *demand, unsigned unit) {
    unsigned simds = WGP_SIMDS / demand->units_per_wgp, half = half_of(demand, unit), waves = 0;
    for (unsigned i = 0; i < simds; i++)
        waves += waves_left(&load->simds[half * simds + i], demand);
    unsigned groups = groups_left(waves / demand->waves, &load->whole, demand, 1);
    return demand->units_per_wgp > 1 ? groups_left(groups, &load->halves[half], demand, 2) : groups;
}

static void count_group(struct group_load *load, const struct demand *demand, int sign) {
    load->lds_bytes += sign * demand->lds_bytes;
    load->barriers += sign * demand->barriers;
}

static void count(struct wgp_load *load, const struct demand *demand, const struct group *group, int sign) {
    for (unsigned i = 0; i < WGP_SIMDS; i++) {
        int waves = sign * group->simd_waves[i];
        load->simds[i].waves += waves;
        load->simds[i].vgprs += waves * demand->wave.vgprs;
        load->simds[i].sgprs += waves * demand->wave.sgprs;
    }
    load->groups += sign;
    count_group(&load->whole, demand, sign);
    if (demand->units_per_wgp > 1)
        count_group(&load->halves[half_of(demand, group->unit)], demand, sign);
}

/* Each wave goes to the SIMD that has the most room. */
void capacity_take(struct wgp_load *load, const struct demand *demand, struct group *group) {
    unsigned simds = WGP_SIMDS / demand->units_per_wgp, first = half_of(demand, group->unit) * simds;
    unsigned left[WGP_SIMDS] = {0};
    for (unsigned i = first; i < first + simds; i++)
        left[i] = load->groups ? waves_left(&load->simds[i], demand) : demand->waves;
    memset(group->simd_waves, 0, sizeof group->simd_waves);
    for (unsigned wave = 0; wave < demand->waves; wave++) {
        unsigned best = 0;
        for (unsigned i = 1; i < WGP_SIMDS; i++)
            best = left[i] > left[best] ? i : best;
        left[best]--;
        group->simd_waves[best]++;
    }
    count(load, demand, group, 1);
}

void capacity_give_back(struct wgp_load *load, const struct demand *demand, const struct group *group) {
    count(load, demand, group, -1);
}
