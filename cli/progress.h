// A progress bar on standard error. It appears only on a terminal, and only once the work has lasted half a second.
#pragma once

void progress_show(double fraction);

// Takes the bar off the screen, so that something else can be printed. The next progress_show() brings it back.
void progress_hide(void);
