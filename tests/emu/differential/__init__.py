"""The differential test: random kernels must give the same bits spilled as unspilled."""
