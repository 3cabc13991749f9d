// The simulator's messages.
#include "sim/log.h"

#include "common/output.h"

void sim_log(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    output_line(NULL, "rocsim: ", format, arguments);
    va_end(arguments);
}
