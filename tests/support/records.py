"""The fixed-size records in the data files of AMD's test programs."""

import numpy as np


def record_type(fields, size):
    """`fields` gives the type and offset of those that are read, by name."""
    kinds, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": kinds, "offsets": offsets, "itemsize": size})
