"""The GPUs, kinds of wave and cuts that the spill is tested on."""

import ctypes
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import compiler, hip, rig


@dataclass(frozen=True)
class Configuration:
    target: str
    lanes: int
    cu_mode: bool = False
    resident: int | None = None
    start: int | None = None  # of the spilled range, unless that is the top

    def __str__(self):
        cut = "" if self.resident is None else f"-cut{self.resident}"
        cut += "" if self.start is None else f"-from{self.start}"
        return f"{self.target}-wave{self.lanes}{'-cu' * self.cu_mode}{cut}"

    @property
    def is_cdna(self):
        return self.target.startswith("gfx9")

    @property
    def generation(self):
        return 9 if self.is_cdna else int(self.target[3:5])

    @property
    def chip_lds(self):
        return 160 << 10 if self.target == "gfx950" else 64 << 10

    @property
    def cut(self):
        return self.chip_lds if self.resident is None else self.resident

    @property
    def lds(self):
        """An LDS size to test with: above the cut, and whole granules on every target."""
        return (self.cut // 5120 + 7) * 5120

    @property
    def spilled(self):
        """The range, unless a bounce area makes it longer."""
        start = self.cut if self.start is None else self.start
        return start, start + self.lds - self.cut

    @property
    def flags(self):
        return ("-mwavefrontsize64",) * (self.lanes == 64) + ("-mcumode",) * self.cu_mode

    def compile(self, file, *flags):
        return compiler.kernel(Path(__file__).with_name(file), self.target, "-std=c++20", *self.flags, *flags)

    def gpu(self, **settings):
        """Left to itself, the rewriter would keep in real LDS what a test has put where it is to be spilled."""
        settings.setdefault("ROCSHIM_LDS_SPILL_FROM", "top" if self.start is None else self.start)
        if self.resident is not None:
            settings["ROCSHIM_LDS_RESIDENT"] = self.resident
        return rig.Gpu(self.target, rocm=7 if self.target == "gfx950" else 6, **settings)

    def run(self, image, name, grid, block, *arguments, lds=None, **settings):
        """Returns the arguments as the kernel left them, having made sure that it was spilled, and where."""
        lds = self.lds if lds is None else lds
        outcome = self.gpu(**settings).call(run_counted, image, name, grid, block, arguments, lds)
        results, spilled = outcome.value
        assert spilled == 1
        assert self.start is None or f"Addresses {self.start} to " in outcome.log, "the rewrite fell back on the top"
        return results


def counter(name):
    read = ctypes.CDLL(None).rocshim_counter
    read.restype = ctypes.c_uint64
    return read(name.encode())


def run_counted(*launch):
    before = counter("spilled_launches")
    return hip.run(*launch), counter("spilled_launches") - before


def native(target, resident=None):
    return Configuration(target, rig.wave_size(target), resident=resident)


QUICK = [
    native(rig.like("gfx1030")),
    native(rig.like("gfx1100")),
    Configuration(rig.like("gfx1100"), 64, cu_mode=True, resident=0),
    native(rig.like("gfx1201")),
    native("gfx90a", 4096),
    native("gfx942"),
    native("gfx950"),
]
EVERY = [
    Configuration(target, lanes, cu_mode, resident)
    for target in dict.fromkeys((*rig.FAMILIES, "gfx1151"))
    for resident in (None, 4096, 0)
    for lanes, cu_mode in (
        [(64, False)] if target.startswith("gfx9") else [(32, False), (32, True), (64, False), (64, True)]
    )
]


def parameters():
    """Every configuration, all but the quick ones marked slow."""
    return [pytest.param(each, id=str(each), marks=() if each in QUICK else pytest.mark.slow) for each in EVERY]
