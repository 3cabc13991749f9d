#include "cli/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "common/clock.h"

enum { WIDTH = 40 };

static double next_drawing;
static bool visible;

void progress_show(double fraction) {
    double now = seconds_now();
    if (!next_drawing)
        next_drawing = now + 0.5;
    if (now < next_drawing || !isatty(STDERR_FILENO))
        return;
    next_drawing = now + 0.1;
    char bar[WIDTH + 1] = {0};
    for (int cell = 0; cell < WIDTH; cell++)
        bar[cell] = cell < fraction * WIDTH ? '#' : '.';
    fflush(stdout);
    fprintf(stderr, "\r[%s] %3.0f%%", bar, fraction * 100);
    visible = true;
}

void progress_hide(void) {
    if (visible)
        fprintf(stderr, "\r%*s\r", WIDTH + 7, "");
    visible = false;
}
