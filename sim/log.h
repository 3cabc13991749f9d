/* The simulator's messages. */
#pragma once

/* Writes "rocsim: ", the text and a newline to stderr in one piece. Control characters are escaped; errno is kept. */
void sim_log(const char *format, ...) __attribute__((format(printf, 1, 2)));
