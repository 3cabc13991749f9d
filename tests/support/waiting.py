"""Waits for what another thread or process does in its own time."""

import time

PATIENCE = 120


def eventually(condition):
    """Returns the first true value of `condition()`. Only a failing test waits for long."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {PATIENCE} s"
        time.sleep(0.005)
    return value
