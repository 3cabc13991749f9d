"""Patches for JAX. Each acts only on code that is lowered for ROCm."""
