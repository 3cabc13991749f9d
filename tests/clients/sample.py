"""Seeded samples. CLIENTS_SEED chooses the cases, and CLIENTS_SIZE multiplies their number."""

import math
import os
import random


def _setting(name, kind, default, expected):
    text = os.environ.get(name, "").strip() or default
    try:
        if 0 <= (value := kind(text)) < math.inf:
            return value
    except ValueError:
        pass
    raise ValueError(f"{name}={text}: expected {expected}")


SEED = _setting("CLIENTS_SEED", int, "1", "a whole number, 0 or more")
SIZE = _setting("CLIENTS_SIZE", float, "1", "a factor, such as 0.5 or 10")


def generator(name):
    """Each name has its own sequence, so no sample depends on which tests ran before."""
    return random.Random(f"{SEED} {name}")


def scaled(usual):
    return max(1, round(usual * SIZE))


def pick(name, cases, usual, kind=lambda case: case):
    """Takes turns between the kinds of cases, so that none is crowded out. The cases keep their order."""
    cases, kinds = list(cases), {}
    for index in generator(name).sample(range(len(cases)), len(cases)):
        kinds.setdefault(kind(cases[index]), []).append(index)
    order = generator(name).sample(list(kinds.values()), len(kinds))
    turns = sorted((turn, rank, index) for rank, indices in enumerate(order) for turn, index in enumerate(indices))
    return [cases[index] for index in sorted(index for _, _, index in turns[: scaled(usual)])]
