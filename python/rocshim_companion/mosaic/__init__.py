"""Pallas Mosaic GPU for AMD: JAX lowers a kernel as for Hopper, and this package compiles and launches the result."""
