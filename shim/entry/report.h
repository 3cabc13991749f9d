// ROCSHIM_REPORT: a JSON summary of the ledger.
#pragma once

void report_start(void);
