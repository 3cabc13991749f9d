"""What the pytest suites share: `rig` runs things under real ROCm, `hip` binds it, `compiler` builds kernels."""
