"""Picks small cases from the 1.5 million that rocBLAS's test program ships, and writes them as a data file for it."""

from pathlib import Path

import numpy as np

from tests.support import compiler, paths
from tests.support.records import record_type

PROGRAM = "/usr/libexec/rocm/librocblas5-tests/rocblas-test"  # inside the root of ROCm 7
ALL_CASES = paths.SID / "usr/share/librocblas5-tests/data/rocblas_gtest.data"

# The file holds a word, one record that proves the layout, another word, and then the cases.
RECORD_BYTES = 576
HEADER_BYTES = 8 + RECORD_BYTES + 8
FIELDS = {
    **{"function": ("S64", 0), "category": ("S64", 128), "known_bugs": ("S64", 192)},
    **{"m": ("i8", 344), "n": ("i8", 352), "k": ("i8", 360), "lda": ("i8", 384), "ldb": ("i8", 392)},
    **{"batches": ("i8", 432), "a_type": ("i4", 480), "c_type": ("i4", 488), "threads": ("u2", 544)},
}
RECORD = record_type(FIELDS, RECORD_BYTES)
# name: (cases, the sizes that matter, the largest of each)
FAMILIES = {"gemm": (160, "mnk", 260), "trsm": (80, "mn", 200), "dot": (40, "n", 40000), "nrm2": (40, "n", 40000)}


def _pick(records, family, seed):
    """Takes turns between the family's functions and types, so that none is crowded out."""
    count, sizes, largest = FAMILIES[family]
    forms = [family + batching + ex for batching in ("", "_batched", "_strided_batched") for ex in ("", "_ex")]
    wanted = np.isin(records["function"], np.array(forms, "S64"))
    wanted &= np.isin(records["category"], [b"quick", b"pre_checkin"]) & (records["known_bugs"] == b"")
    wanted &= (records["batches"] >= 1) & (records["batches"] <= 5) & (records["threads"] <= 1)
    wanted &= (records["lda"] <= 2048) & (records["ldb"] <= 2048)
    for size in sizes:
        wanted &= (records[size] >= 8) & (records[size] <= largest)
    kinds = {}
    for index in np.random.default_rng(seed).permutation(np.flatnonzero(wanted)):
        record = records[index]
        kinds.setdefault((record["function"], record["a_type"], record["c_type"]), []).append(index)
    turns = sorted((turn, order, index) for order, kind in enumerate(kinds.values()) for turn, index in enumerate(kind))
    return sorted(index for _, _, index in turns[:count])


def data_file(family, seed=0):
    def write(path):
        everything = np.memmap(ALL_CASES, np.uint8, "r")
        header, cases = everything[:HEADER_BYTES].tobytes(), everything[HEADER_BYTES:]
        assert header.startswith(b"rocBLAS\0") and header.endswith(b"ROCblas\0"), "rocBLAS's records have a new layout"
        chosen = cases.reshape(-1, RECORD_BYTES)[_pick(cases.view(RECORD), family, seed)]
        path.write_bytes(header + chosen.tobytes())

    return compiler.cached((family, seed, Path(__file__).read_text(), ALL_CASES.stat().st_size), ".data", write)
