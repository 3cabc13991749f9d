"""The handlers of MLIR's operations, by dialect. Importing a module adds its rows to `translation.HANDLERS`."""

from . import arithmetic, assembly, control, host, memory, nvvm, vectors

__all__ = ["arithmetic", "assembly", "control", "host", "memory", "nvvm", "vectors"]
