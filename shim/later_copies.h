// Keeps the users of a second copy of a hooked library, such as another version of HIP, on that copy.
#pragma once

// Looks at what has been loaded since the last call. It takes the loader's lock only if there is such a copy.
void later_copies_rebind(void);

// The same, if the program is about to use `handle` and that brings a HIP with it.
void later_copies_look_into(void *handle);
