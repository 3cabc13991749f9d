import functools
from pathlib import Path

import pytest

from tests.shim.blas import products
from tests.support import compiler
from tests.support.rig import Gpu, like

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def with_stand_ins(tmp_path_factory):
    """Makes a `Gpu` whose BLAS libraries are those of stand_in.c."""
    folder = tmp_path_factory.mktemp("blas")
    for prefix, file in products.FILES.items():
        flags = ("-x", "c", "-shared", "-fPIC", "-fuse-ld=lld", "-Wl,-Bsymbolic", f"-D{prefix}")
        (folder / file).symlink_to(compiler.clang(HERE / "stand_in.c", flags, ".so"))
    (folder / "kernel").symlink_to(compiler.kernel(HERE / "stand_in.hip", like("gfx1100")))
    return functools.partial(Gpu, like("gfx1100"), BLAS_FOLDER=folder)
