"""Real oversized kernels: `kernels` has the Triton source, `cases` compiles it, `problems` has inputs and answers."""
