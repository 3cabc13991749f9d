// ROCSHIM_REPORT: a JSON summary of the ledger, written at exit.
#pragma once

#include "common/text.h"

// Arranges for `write` to run at exit in this process, and not in a child that it forks. A repeat is ignored.
void at_own_exit(void (*write)(void));

// Replaces the file that `pattern` names with `text`, and frees that. A failure is logged.
void write_at_exit(const char *what, const char *pattern, struct text *text);

void report_start(void);
