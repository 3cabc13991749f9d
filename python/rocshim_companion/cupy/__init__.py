"""Patches for CuPy. Each acts only on ROCm."""
