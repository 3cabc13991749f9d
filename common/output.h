// Output from inside someone else's process: it raises no signal there, keeps `errno` and holds no descriptor open.
// Each function that returns an int returns 0 or an error number.
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <sys/types.h>

#include "common/text.h"

int output_write(int descriptor, const char *bytes, size_t length);
int output_write_at(int descriptor, off_t offset, const char *bytes, size_t length);

// Appends `pattern` to `path`, with `%p` as the process id and `%%` as a percent sign.
void output_expand_path(struct text *path, const char *pattern);

// Appends a pattern that stands for `path` itself.
void output_quote_path(struct text *pattern, const char *path);

// The descriptor of standard output or error, if `pattern` is a name for one; or -1.
int output_stream(const char *pattern);

// Writes to the file that `pattern` names, creating it if need be. `mode` is O_APPEND or O_EXCL.
int output_to_file(const char *pattern, int mode, const char *bytes, size_t length);

// Writes `prefix`, the escaped message and a newline in one write of at most PIPE_BUF bytes, so that lines from
// several threads and processes never interleave. A longer message loses its middle. A NULL `pattern` means stderr.
int output_line(const char *pattern, const char *prefix, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));
