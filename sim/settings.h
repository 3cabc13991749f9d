/* The ROCSIM_ settings, read from the environment once, when the simulated driver is first touched. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct sim_settings {
    const char *gpus;       /* ROCSIM_GPUS, as typed */
    uint32_t lds_bytes;     /* ROCSIM_LDS; 0 for each chip's own size */
    unsigned compute_units; /* ROCSIM_COMPUTE_UNITS; 0 for each chip's own number */
    uint64_t memory_bytes;  /* ROCSIM_MEMORY: device memory of each GPU */
    bool execute;           /* ROCSIM_EXECUTE */
    bool strict;            /* ROCSIM_STRICT */
    bool pcie_atomics;      /* ROCSIM_PCIE_ATOMICS: whether the bus to the host carries any */
    bool xnack_rules;       /* ROCSIM_XNACK_RULES: check hazards as if a load could be replayed */
    bool trap_sgprs;        /* ROCSIM_TRAP_SGPRS: a trap handler's SGPRs take room from the waves */
    uint32_t watchdog_ms;   /* ROCSIM_WATCHDOG_MS; 0 for none */
    uint64_t seed;          /* ROCSIM_SEED: for strict mode's interleaving and junk */
    unsigned threads;       /* ROCSIM_THREADS: at least 1; by default, the cores that this process may use */
    unsigned simd;          /* ROCSIM_SIMD: the highest enum host_simd to use */
    const char *stats_path; /* ROCSIM_STATS, or NULL */
    bool valid;             /* False after a bad value was reported. The simulator then shows no GPU. */
};

const struct sim_settings *sim_settings(void);

/* Names a bad setting. A program may fall back to the CPU when it finds no GPU, so it can no longer exit with 0. */
void sim_refuse_setting(const char *format, ...) __attribute__((format(printf, 1, 2)));
