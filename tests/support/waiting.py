"""Waits for what another thread or process does in its own time."""

import time

PATIENCE = 120


def eventually(condition, patience=PATIENCE):
    """Returns the first true value of `condition()`. Only a failing test waits for long."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {patience} s"
        time.sleep(0.005)
    return value
