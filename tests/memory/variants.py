"""The kinds of wave that the memory tests run on."""

from dataclasses import dataclass
from pathlib import Path

from tests.support import compiler, hip, rig

FLAGS = ("-std=c++20", "-fno-strict-aliasing")


@dataclass(frozen=True)
class Variant:
    target: str
    lanes: int

    def __str__(self):
        return f"{self.target}-wave{self.lanes}"

    @property
    def is_cdna(self):
        return self.target.startswith("gfx9")

    def compile(self, file, *flags):
        wave = ("-mwavefrontsize64", "-DWAVE64") if self.lanes == 64 else ()
        return compiler.kernel(Path(__file__).with_name(file), self.target, *FLAGS, *wave, *flags)

    def gpu(self, shim=False, **settings):
        settings.setdefault("rocm", 7 if self.target == "gfx950" else 6)
        return rig.Gpu(self.target, shim=shim, **settings)

    def run(self, file, name, grid, block, *arguments, lds=0, flags=(), **settings):
        image = self.compile(file, *flags)
        return self.gpu(**settings).call(hip.run, image, name, grid, block, arguments, lds).value


NATIVE = [Variant(target, rig.wave_size(target)) for target in rig.FAMILIES]
ALL = sorted([*NATIVE, Variant("gfx1100", 64), Variant("gfx1201", 64), Variant("gfx1030", 64)], key=str)
