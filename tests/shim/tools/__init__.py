"""Stand-ins for what a newer ROCm does. tool.h says where they lie."""

from pathlib import Path

from tests.support import compiler, paths
from tests.support.rig import CARD, Gpu, skip


def gpu_with(tool, *flags, **settings):
    """A `Gpu` whose programs also load the tool of that name."""
    if CARD:
        skip("it needs the software GPU: a stand-in may send packets that a card does not know")
    shared = ("-x", "c", "-O1", "-shared", "-fPIC", "-D_GNU_SOURCE", "-isystem", str(paths.ROCM_INCLUDE))
    library = compiler.clang(Path(__file__).with_name(f"{tool}.c"), (*shared, *flags), ".so")
    return Gpu(LD_PRELOAD=f"{Gpu(**settings).environment()['LD_PRELOAD']} {library}", **settings)
