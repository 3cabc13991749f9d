// Libraries that the host program never sees. They lie in a namespace of their own, so they neither take the place of
// its libraries of the same name nor are replaced by them.
#pragma once

// A handle for dlsym that stays valid, or NULL. It takes the loader's lock, so hold none that a constructor may need.
// The library has a libc of its own: it must free what it allocates.
void *private_library(const char *name);
