// Markers: every size comes back, whatever was interned before it and by whichever thread.
#include <criterion/criterion.h>
#include <pthread.h>

#include "shim/markers.h"
#include "shim/settings.h"

Test(markers, a_genuine_odd_size_never_becomes_another) {
    cr_expect_eq(marker_for(3), 3);
    cr_expect_eq(marker_for(98304), 1);
    cr_expect_eq(marker_for(MOST_LDS), 5);
    uint32_t displaced = marker_for(1);
    cr_expect(displaced == 7 && marker_size(displaced) == 1);
    cr_expect(marker_size(1) == 98304 && marker_size(3) == 3 && marker_size(5) == MOST_LDS);
    cr_expect(marker_size(9) == 9 && marker_size(4) == 4 && marker_size(65537) == 65537);
}

Test(markers, the_table_fills_and_keeps_what_it_has) {
    for (uint32_t index = 0; index < MARKER_COUNT; index++)
        cr_assert(looks_like_marker(marker_for(70000 + index)));
    cr_expect_eq(marker_for(MOST_LDS), 0);
    cr_expect_eq(marker_size(marker_for(70000 + MARKER_COUNT - 1)), 70000 + MARKER_COUNT - 1);
}

static void *intern_many(void *start) {
    for (uint32_t step = 0; step < 3000; step++) {
        uint32_t size = step % 2 ? step : 70000 + (uintptr_t)start * 1000 + step;
        if (marker_size(marker_for(size)) != size)
            return start;
    }
    return NULL;
}

Test(markers, threads_agree) {
    pthread_t threads[4];
    for (uintptr_t index = 0; index < 4; index++)
        pthread_create(&threads[index], NULL, intern_many, (void *)(index + 1));
    for (unsigned index = 0; index < 4; index++) {
        void *failed;
        pthread_join(threads[index], &failed);
        cr_expect_null(failed);
    }
}
