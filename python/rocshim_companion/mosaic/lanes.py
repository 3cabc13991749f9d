"""Where Hopper's threads lie in a wave.

On a wave of 32 a warp is a wave. A wave of 64 has two halves, which are used in one of two ways:

    packed     each half is a warp. Two warps then cannot wait for each other
    mirrored   both halves are the same warp. The twins compute and store the same, and only the first counts or prints

For matrix instructions, thread `lane` of a half lies in hardware lane 16 * (lane % 4) + 8 * half + lane / 4.
Their results then land where `wgmma` has them, with no shuffle.
"""

import contextlib
from collections.abc import Iterator

from ..amdgpu.function import WAVE, Function
from ..amdgpu.values import Value

WARP, WARPGROUP = 32, 128


class WarpsNeedTheirOwnWaves(Exception):
    """The kernel cannot be packed, and is translated again."""


def is_rdna(chip: str) -> bool:
    return not chip.startswith("gfx9")


class Lanes:
    def __init__(self, function: Function, chip: str, for_matrices: bool, may_pack: bool) -> None:
        self.function, self.chip, self.for_matrices = function, chip, for_matrices
        self.wave_size = 32 if is_rdna(chip) and not for_matrices else 64
        self.is_packed = self.wave_size == 64 and may_pack
        self.is_mirrored = self.wave_size == 64 and not may_pack
        self.threads_in_wave = 2 * WARP if self.is_packed else WARP

        work_item = function.call("i32", "llvm.amdgcn.workitem.id.x")
        self.hardware_lane = own = work_item & self.wave_size - 1
        self.half = (own >> 3) & 1 if for_matrices else own >> 5
        self.lane = (own & 7) << 2 | own >> 4 if for_matrices else own & 31
        wave = self.uniform(work_item // self.wave_size) & 31
        self.thread = (wave << 1 | self.half if self.is_packed else wave) << 5 | self.lane
        self.counts = function.compare("eq", self.half, 0) if self.is_mirrored else function.constant("i1", 1)

    def need_own_waves(self) -> None:
        if self.is_packed:
            raise WarpsNeedTheirOwnWaves

    def _across_lanes(self, name: str, value: Value, *others: Value) -> Value:
        if value.known is not None:
            return value
        wide = value if value.bits >= 32 else self.function.resize(value, "i32")
        return self.function.resize(self.function.intrinsic(f"amdgcn.{name}", wide, *others), value.type)

    def uniform(self, value: Value) -> Value:
        """Tells the compiler that all active lanes have the same integer."""
        return self._across_lanes("readfirstlane", value)

    def of_hardware_lane(self, value: Value, lane: Value) -> Value:
        return self._across_lanes("readlane", value, lane)

    def ballot(self, condition: Value) -> Value:
        mask = f"i{self.wave_size}"
        return self.function.call(mask, f"llvm.amdgcn.ballot.{mask}", condition)

    def place_among_active(self) -> tuple[Value, Value]:
        """This lane's index among the active ones, and their number."""
        function, active = self.function, self.ballot(self.function.constant("i1", 1))
        index = function.constant("i32", 0)
        for name, word in zip(("lo", "hi"), function.unpack(active, "i32"), strict=False):
            index = function.call("i32", f"llvm.amdgcn.mbcnt.{name}", word, index)
        return index, function.resize(function.intrinsic("ctpop", active), "i32")

    def _fetch(self, value: Value, lane: Value, half: Value) -> Value:
        function = self.function
        source = (lane & 3) << 4 | half << 3 | lane >> 2 if self.for_matrices else half << 5 | lane

        def fetch(word: Value) -> Value:
            near = function.call("i32", "llvm.amdgcn.ds.bpermute", source << 2, word)
            if self.wave_size == 32 or not self.chip.startswith("gfx11"):
                return near
            # There a permute stays within 32 lanes.
            swapped = function.intrinsic("amdgcn.permlane64", word)
            far = function.call("i32", "llvm.amdgcn.ds.bpermute", source << 2, swapped)
            return function.select(function.compare("ult", source ^ self.hardware_lane, 32), near, far)

        if value.bits < 32:
            word = fetch(function.resize(function.as_integer(value), "i32"))
            return function.bitcast(function.resize(word, f"i{value.bits}"), value.type)
        return function.pack([fetch(word) for word in function.unpack(value, "i32")], value.type)

    def shuffle(self, value: Value, lane: Value) -> Value:
        """The value that a lane of the same warp has."""
        return self._fetch(value, lane, self.half)

    def of_first_twin(self, value: Value) -> Value:
        return self._fetch(value, self.lane, self.function.constant("i32", 0)) if self.is_mirrored else value

    def meet(self) -> None:
        """Costs no instruction. LLVM can neither move an access past it nor give each branch before it a copy of it."""
        self.function.fence("release", WAVE)
        self.function.call("void", "llvm.amdgcn.wave.barrier")
        self.function.fence("acquire", WAVE)

    @contextlib.contextmanager
    def once(self, guard: Value | None = None) -> Iterator[None]:
        """For what each thread must do only once."""
        with self.function.when(self.counts & guard if guard else self.counts):
            yield
        if self.is_mirrored:
            self.meet()  # the second twin sees what the first did
