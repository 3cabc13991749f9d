// Starts the Python companion in every Python, and leaves the environment as it is.
#pragma once

void companion_start(void);

// For a handle that the program looks a name up in. A Python opened with RTLD_DEEPBIND is found this way.
void companion_look_into(void *handle);
