// The text of an error, for the log and for ncclGetLastError.
#pragma once

#include "shim/collectives/nccl.h"

// The function that this thread called last, by which a refusal is named.
extern THREAD_LOCAL struct hook *nccl_call;

// Logs the error, and makes it the process's last.
void report_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

// The shim's last error. NULL if there was none, or if RCCL has had one since.
const char *last_own_error(void);
