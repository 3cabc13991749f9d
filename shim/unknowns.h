// What a newer ROCm has shown the shim that it does not know: a packet format, a queue, a function. Each is named once
// in the log, and listed in the report.
#pragma once

enum { MOST_UNKNOWNS = 64 };

// The text that `format` gives names the thing; `consequence` goes to the log alone.
void note_unknown(const char *consequence, const char *format, ...) __attribute__((format(printf, 2, 3)));

// In the order in which they were met; NULL past the last.
const char *unknown_at(unsigned index);
