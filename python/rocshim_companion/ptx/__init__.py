"""NVIDIA's inline assembly, translated for AMD GPUs. What is not in a table here is refused by name."""
