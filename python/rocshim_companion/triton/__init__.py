"""Patches for Triton. Each acts only on its AMD back end."""
