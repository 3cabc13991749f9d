// The kernels that the shim launches itself, which go into one bundle.
#include "shim/kernels/await_kernel.hip"
#include "shim/kernels/probe_kernel.hip"
#include "shim/kernels/round_kernel.hip"
