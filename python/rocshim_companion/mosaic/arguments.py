"""The kernel's side of what a launch hands it: buffers, peers, prints and the status. `kernel.py` has the layout."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..amdgpu import Unserved
from ..amdgpu.function import DEVICE, SYSTEM
from ..amdgpu.values import FLOAT_BITS, Value
from . import kernel
from .kernel import Fault
from .lanes import Lanes

_CONVERSION = re.compile(r"%%|%[-+ #0]*\d*(?:\.\d*)?[hlzjtL]*([diuxXocfFeEgGaA])")


@dataclass(frozen=True)
class Remote:
    """The tag of an address in a peer's buffer. Making a bad one is no error, and using it is."""

    fault: Value  # 0, or a `Fault`
    peer: Value


@dataclass(frozen=True)
class Multicast:
    """The tag of an address that stands for all ranks. It is an offset in that buffer."""

    buffer: Value


class Arguments:
    def __init__(self, lanes: Lanes, sizes: Sequence[int], ranks: int) -> None:
        self.lanes, self.function, self.sizes, self.ranks = lanes, lanes.function, sizes, ranks
        self.buffers = [self._field(kernel.BUFFERS + index) for index in range(len(sizes))]
        self.reads_rank = self.reaches_peers = False
        self.formats: list[str] = []

    @property
    def fields(self) -> int:
        return kernel.BUFFERS + len(self.sizes) * (1 + self.ranks * self.reaches_peers)

    def _field(self, index: Value | int) -> Value:
        place = f"i32 {index}" if isinstance(index, int) else index
        pointer = self.function.emit("ptr addrspace(4)", f"getelementptr i64, ptr addrspace(4) %arguments, {place}")
        return self.function.emit("i64", f"load i64, {pointer}, align 8")

    def rank(self) -> Value:
        if self.ranks == 1:
            return self.function.constant("i32", 0)
        self.reads_rank = True
        return self.lanes.uniform(self.function.load("i32", self._field(kernel.RANK), 4))

    def _locate(self, address: Value) -> tuple[Value, Value]:
        """The index of its buffer, or their number if it is in none; and the offset there."""
        function, address = self.function, self.usable(address)
        self.reaches_peers = True
        buffer, offset = function.constant("i32", len(self.sizes)), address
        for index in reversed(range(len(self.sizes))):
            within = address - self.buffers[index]
            is_inside = function.compare("ult", within, self.sizes[index])
            buffer = function.select(is_inside, function.constant("i32", index), buffer)
            offset = function.select(is_inside, within, offset)
        return buffer, offset

    def _in_rank(self, rank: Value, buffer: Value) -> Value:
        return self._field((rank + 1) * len(self.sizes) + buffer + kernel.BUFFERS)

    def remote(self, address: Value, peer: Value) -> Value:
        function, (buffer, offset) = self.function, self._locate(address)
        is_buffer, is_device = (
            function.compare("ult", buffer, len(self.sizes)),
            function.compare("ult", peer, self.ranks),
        )
        result = self._in_rank(function.select(is_device, peer, 0), function.select(is_buffer, buffer, 0)) + offset
        fault = function.select(is_buffer, function.constant("i32", 0), Fault.OUTSIDE_THE_BUFFERS)
        result.tag = Remote(function.select(is_device, fault, Fault.NO_SUCH_DEVICE), peer)
        return result

    def multicast(self, address: Value) -> Value:
        buffer, offset = self._locate(address)
        result = offset + 0
        result.tag = Multicast(buffer)
        return result

    def usable(self, address: Value) -> Value:
        """Every access to memory takes its address from here or from `in_each_rank`."""
        if isinstance(address.tag, Multicast):
            raise Unserved("a plain access through a multicast reference")
        if isinstance(remote := address.tag, Remote):
            with self.function.when(self.function.compare("ne", remote.fault, 0)):
                self.fail(remote.fault, remote.peer)
            address += 0
            address.tag = None
        return address

    @contextlib.contextmanager
    def in_each_rank(self, address: Value) -> Iterator[tuple[Value, Value]]:
        """A loop over the ranks, in their order, and what a multicast address is in each."""
        function = self.function
        if not isinstance(multicast := address.tag, Multicast):
            raise Unserved("a multimem operation on a reference that is not made by multicast_ref")
        with function.when(function.compare("eq", multicast.buffer, len(self.sizes))):
            self.fail(function.constant("i32", Fault.OUTSIDE_THE_BUFFERS), function.constant("i32", 0))
        with function.counting(function.constant("i32", 0), self.ranks) as rank:
            result = self._in_rank(rank, multicast.buffer) + address
            result.tag = None
            yield rank, result

    def _status(self, word: int) -> Value:
        return self._field(kernel.STATUS) + 4 * word

    def _end_wave(self) -> None:
        """LLVM must not know that this is an exit, or it may run the other lanes to the kernel's end first."""
        self.function.emit("void", 'call void asm sideeffect "s_endpgm", ""()')

    def fail(self, fault: Value, detail: Value) -> None:
        function = self.function
        function.store_atomic(detail, self._status(kernel.DETAIL), SYSTEM)
        function.fence("release", SYSTEM)
        function.store_atomic(fault, self._status(kernel.FAULT), SYSTEM)
        function.fence("release", SYSTEM)
        function.store_atomic(function.constant("i32", 1), self._status(kernel.GIVES_UP), SYSTEM)
        function.fence("release", SYSTEM)
        self._end_wave()

    def end_if_given_up(self) -> None:
        function = self.function
        with function.when(function.compare("ne", self._field(kernel.STATUS), 0)):
            gives_up = self.lanes.uniform(function.load_atomic("i32", self._status(kernel.GIVES_UP), SYSTEM))
            with function.when(function.compare("ne", gives_up, 0)):
                self._end_wave()

    def format_number(self, format: str) -> int:
        if format not in self.formats:
            self.formats.append(format)
        return self.formats.index(format)

    def print(self, format: str, values: Sequence[Value]) -> None:
        function, prints = self.function, self._field(kernel.PRINTS)
        letters = [letter for letter in _CONVERSION.findall(format) if letter] + ["u"] * len(values)
        words = [function.constant("i64", len(values) << 32 | self.format_number(format))] + [
            function.resize(value, "double" if value.type in FLOAT_BITS else "i64", letter in "di")
            for value, letter in zip(values, letters, strict=False)
        ]
        used, capacity = prints + 4 * kernel.USED, function.load("i32", prints + 4 * kernel.CAPACITY, 4)
        # A full buffer is left alone, so that its count cannot wrap.
        with self.lanes.once(function.compare("ule", function.load_atomic("i32", used, DEVICE), capacity)):
            start = function.update("add", used, function.constant("i32", len(words)), DEVICE)
            place = prints + 8 + function.resize(start, "i64") * 8
            with function.when(function.compare("ule", start + len(words), capacity)) as otherwise:
                for index, word in enumerate(words):
                    function.store(word, place + 8 * index, 8)
                otherwise()
                with function.when(function.compare("ult", start, capacity)):
                    function.store(function.constant("i64", -1), place, 8)
