"""Patches for torch.compile. Each acts only on ROCm."""
