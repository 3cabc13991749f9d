// See probe.c. The packet hook cancels it.
extern "C" __attribute__((global)) void rocshim_probe() {}
