// The kernels that the shim launches itself, which go into one bundle.
#include "shim/blas/round_kernel.hip"
#include "shim/collectives/await_kernel.hip"
#include "shim/hip/probe_kernel.hip"
