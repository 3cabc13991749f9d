"""PTX's types."""

from dataclasses import dataclass

from ..amdgpu.values import bits_of, vector_of


@dataclass(frozen=True)
class Type:
    kind: str  # "b" for bits, "s" and "u" for integers, "f" for floats, or the format of a short float
    element: str  # in LLVM
    count: int = 1

    @property
    def whole(self) -> str:
        return self.element if self.count == 1 else vector_of(self.count, self.element)

    @property
    def bits(self) -> int:
        return bits_of(self.whole)


TYPES = {
    "pred": Type("b", "i1"),
    **{f"{kind}{bits}": Type(kind, f"i{bits}") for kind in "bsu" for bits in (8, 16, 32, 64)},
    **{f"{kind}16x2": Type(kind, "i16", 2) for kind in "su"},
    **{f"{name}x{count}": Type(name, "i8", count) for name in ("e4m3", "e5m2") for count in (2, 4)},
    "f16": Type("f", "half"),
    "f16x2": Type("f", "half", 2),
    "bf16": Type("f", "bfloat"),
    "bf16x2": Type("f", "bfloat", 2),
    "f32": Type("f", "float"),
    "f32x2": Type("f", "float", 2),
    "tf32": Type("tf32", "i32"),
    "e2m1x2": Type("e2m1", "i8", 2),
    "f64": Type("f", "double"),
}
