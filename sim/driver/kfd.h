// The device files, /dev/kfd and /dev/dri/renderD*. Errors are negative errno values.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

// A device file is a render node's GPU index, or one of these.
enum { DEVICE_FILE_NONE = -2, DEVICE_FILE_KFD = -1 };

int device_file_at(const char *path);
int device_file_behind(int descriptor);

// The first returns a new descriptor; the second, one that the driver keeps.
int device_file_open(int file);
int device_file_descriptor(int file);

// Like mmap(), errno included.
void *device_file_map(int file, void *address, size_t length, int protection, int flags, off_t offset);

int kfd_ioctl(unsigned long request, void *arguments);
