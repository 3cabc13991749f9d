// ROCSHIM_REPORT: a JSON summary of the ledger, written at exit.
#pragma once

void report_start(void);
