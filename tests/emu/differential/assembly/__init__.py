"""Random kernels in assembly, with what only people write, and a CPU model that runs them."""
