"""The kernels of hot_parts.hip, with the hot part first, in the middle and last."""

from dataclasses import dataclass

import numpy as np

from tests.emu.spill.configurations import native

THREADS, HOT_WORDS, ROUNDS, TABLE, SIDE = 256, 2048, 48, 1500, 16
KERNELS = ("constant_bounds", "given_bounds", "generic_pointer", "look_up", "histogram", "tiles", "warm_half")
PLACES = ("first", "middle", "last")


def _column(part, total):
    for row in part[:HOT_WORDS].reshape(-1, THREADS):
        total = total * 3 + row
    return total


@dataclass(frozen=True)
class HotPart:
    target: str
    place: str

    @property
    def lds(self):
        return native(self.target).chip_lds * 3 // 2

    @property
    def hot(self):
        """In words. The middle is where the chip's LDS ends, so that to spill the top would not do."""
        return {"first": 0, "middle": self.lds // 6 - HOT_WORDS // 4, "last": self.lds // 4 - HOT_WORDS}[self.place]

    @property
    def data(self):
        return np.random.default_rng(5).integers(0, 2**32, self.lds // 4, np.uint32)

    def launch(self, kernel):
        """The arguments of `hip.run`."""
        image = native(self.target).compile("hot_parts.hip", f"-DWORDS={self.lds // 4}", f"-DHOT={self.hot}")
        arguments = [np.zeros(THREADS, np.uint32), self.data, self.lds // 4, ROUNDS]
        return image, kernel, 1, (SIDE, SIDE) if kernel == "tiles" else THREADS, arguments, self.lds

    def expected(self, kernel):
        data = self.data
        part = data[self.hot :][:HOT_WORDS]
        total = data.reshape(-1, THREADS).sum(0, np.uint32)[::-1]
        if kernel == "look_up":
            for _ in range(8 * ROUNDS):
                total = total * 3 + part[total % TABLE]
            return total
        if kernel == "histogram":
            np.add.at(part, (total + 5 * np.arange(8 * ROUNDS, dtype=np.uint32)[:, None]) % HOT_WORDS, 1)
            return _column(part, total)
        if kernel == "tiles":
            pairs = part.reshape(4, 2, SIDE, SIDE)[np.arange(ROUNDS // 4) % 4]
            return total + (pairs[:, 0] @ pairs[:, 1]).sum(0, np.uint32).ravel()
        total = _column(data, total) if kernel == "generic_pointer" else total
        warm = np.split(data, 2)[self.hot < len(data) // 2].reshape(-1, THREADS).sum(0, np.uint32)
        for turn in range(ROUNDS):
            total = _column(part, total) + warm * (kernel == "warm_half" and turn < 3)
        return total
