// A captured collective's wait, on the two counts of a `struct flag`. See shim/collectives/batches.c.
extern "C" __attribute__((global)) void rocshim_await_flag(const unsigned long long *counts) {
    unsigned long long asked = __atomic_load_n(&counts[0], __ATOMIC_ACQUIRE);
    while (__atomic_load_n(&counts[1], __ATOMIC_ACQUIRE) < asked)
        __builtin_amdgcn_s_sleep(1);
}
