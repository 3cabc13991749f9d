/* The workgroup barrier. s_barrier is a signal and a wait; gfx12 has them apart. Waves that have ended do not count. */
#include "sim/engine/control.h"

static void complete_if_all_signalled(struct group *group) {
    if (group->signalled_waves < group->live_waves)
        return;
    group->signalled_waves = 0;
    group->shared.barriers++;
    for (unsigned i = 0; i < group->shared.wave_count; i++) {
        struct wave_control *control = &group->controls[i];
        control->signalled = false;
        control->barrier_completed = control->state != WAVE_AT_BARRIER;
        if (control->state == WAVE_AT_BARRIER)
            control->state = WAVE_RUNNING;
    }
}

bool barrier_signal(struct wave *wave) {
    struct group *group = wave->control->group;
    bool first = group->signalled_waves++ == 0;
    wave->control->signalled = true;
    memory_barrier_signalled(wave);
    complete_if_all_signalled(group);
    return first;
}

void barrier_wait(struct wave *wave) {
    struct wave_control *control = wave->control;
    if (!control->barrier_completed && wave->workgroup->wave_count > 1)
        control->state = WAVE_AT_BARRIER;
    control->barrier_completed = false;
}

void barrier_leave(struct wave *wave) {
    struct group *group = wave->control->group;
    group->live_waves--;
    group->signalled_waves -= wave->control->signalled;
    complete_if_all_signalled(group);
}
