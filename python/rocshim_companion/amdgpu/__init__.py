"""Writes LLVM IR for AMD GPUs as text, and compiles it with ROCm's own compiler library."""


class Unserved(NotImplementedError):
    """Names what cannot be translated. Whoever knows the user's source line adds it."""
