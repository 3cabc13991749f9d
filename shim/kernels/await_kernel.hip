// A captured collective's wait. See stream_order.c.
extern "C" __attribute__((global)) void rocshim_await_flag(const unsigned long long *flag) {
    while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE))
        __builtin_amdgcn_s_sleep(1);
}
