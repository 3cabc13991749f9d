// See probe.c. It runs only where the packet hook is bypassed.
extern "C" __attribute__((global)) void rocshim_probe() {}
