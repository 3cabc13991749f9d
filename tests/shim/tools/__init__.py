"""Stand-ins for what a newer ROCm does. tool.h says where they lie."""

from pathlib import Path

from tests.shim import mirror
from tests.support.rig import CARD, Gpu, skip


def gpu_with(tool, *flags, **settings):
    """A `Gpu` whose programs also load the tool of that name."""
    if CARD:
        skip("it needs the software GPU: a stand-in may send packets that a card does not know")
    library = mirror.library(Path(__file__).with_name(f"{tool}.c"), "-D_GNU_SOURCE", *flags)
    return Gpu(LD_PRELOAD=f"{Gpu(**settings).environment()['LD_PRELOAD']} {library}", **settings)
