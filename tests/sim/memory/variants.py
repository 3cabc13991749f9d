"""The kinds of wave that the memory tests run on."""

from dataclasses import dataclass
from pathlib import Path

from tests.support import compiler, hip, rig

FLAGS = ("-std=c++20", "-fno-strict-aliasing")


def is_integrated(target):
    return target.startswith(("gfx1033", "gfx1035", "gfx1036", "gfx1103", "gfx115"))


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
        return compiler.kernel(Path(__file__).parent / file, self.target, *FLAGS, *wave, *flags)

    def gpu(self, shim=False, **settings):
        settings.setdefault("rocm", 7 if self.target == "gfx950" else 6)
        return rig.Gpu(self.target, shim=shim, **settings)

    def run(self, file, name, grid, block, *arguments, lds=0, flags=(), **settings):
        image = self.compile(file, *flags)
        return self.gpu(**settings).call(hip.run, image, name, grid, block, arguments, lds).value


NATIVE = [Variant(target, rig.wave_size(target)) for target in rig.FAMILIES]
ALL = sorted([*NATIVE, *(Variant(each.target, 64) for each in NATIVE if not each.is_cdna)], key=str)
