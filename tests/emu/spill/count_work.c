// Linked into a rocshim whose spill is built with -fsanitize-coverage=trace-pc: prints how many basic blocks that ran.
#include <stdio.h>

static unsigned long long blocks;

void __sanitizer_cov_trace_pc(void) { blocks++; }

__attribute__((destructor)) static void report(void) { fprintf(stderr, "%llu\n", blocks); }
