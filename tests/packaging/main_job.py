"""What each installed package must run, from a folder outside the checkout: a kernel that needs 96 KB of LDS."""

import sys

import hip  # a copy of tests/support/hip.py
import numpy as np

with open("reverse.hsaco", "rb") as file:
    IMAGE = file.read()


def test_reverse():
    values = np.arange(24 << 10, dtype=np.uint32)
    assert np.array_equal(hip.run(IMAGE, "reverse", 1, 256, [values, len(values)], lds=values.nbytes)[0], values[::-1])
    print("companion:", sys.modules["rocshim_companion"].__file__)
