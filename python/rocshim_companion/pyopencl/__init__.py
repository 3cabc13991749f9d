"""Patches for PyOpenCL."""
