"""Patches for PyTorch. Each acts only on ROCm."""
