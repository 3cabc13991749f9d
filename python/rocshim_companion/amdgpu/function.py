"""Writes a function's control flow, variables and accesses to memory."""

import contextlib
from collections.abc import Callable, Iterator

from .builder import Builder
from .values import Value

WAVE, WORKGROUP, DEVICE, SYSTEM = 'syncscope("wavefront")', 'syncscope("workgroup")', 'syncscope("agent")', ""
_SPACES = {"i32": "ptr addrspace(3)", "i64": "ptr addrspace(1)"}


class Variable:
    """LLVM turns it into registers."""

    def __init__(self, function: "Function", type: str) -> None:
        self.function, self.type = function, type
        self.place = f"%{function.fresh_name()}"
        function.prologue.append(f"{self.place} = alloca {type}, addrspace(5)")

    def get(self) -> Value:
        return self.function.emit(self.type, f"load {self.type}, ptr addrspace(5) {self.place}")

    def set(self, value: Value) -> None:
        self.function.lines.append(f"store {value}, ptr addrspace(5) {self.place}")


class Function(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.prologue: list[str] = []

    def body(self) -> str:
        return "\n".join(self.prologue + self.lines)

    def variable(self, first: Value) -> Variable:
        variable = Variable(self, first.type)
        variable.set(first)
        return variable

    def promise(self, type: str) -> tuple[Value, Callable[[int], None]]:
        """A constant that can be used before it is known, and the means to settle it."""
        value = Value(self, type, f"%{self.fresh_name()}")
        return value, lambda number: self.prologue.append(f"{value.text} = add {type} 0, {number}")

    def _branch(self, condition: Value, taken: str, other: str, following: str) -> None:
        self.lines += [f"br {condition}, label %{taken}, label %{other}", f"{following}:"]

    def _jump(self, target: str, following: str) -> None:
        self.lines += [f"br label %{target}", f"{following}:"]

    @contextlib.contextmanager
    def when(self, condition: Value) -> Iterator[Callable[[], None]]:
        """What follows a call of the yielded function is the other branch."""
        labels = [self.fresh_name(), self.fresh_name()]
        self._branch(condition, labels[0], labels[1], labels[0])

        def otherwise() -> None:
            labels.append(self.fresh_name())
            self._jump(labels[2], labels[1])

        yield otherwise
        self._jump(labels[-1], labels[-1])

    @contextlib.contextmanager
    def loop(self) -> Iterator[Callable[[Value], None]]:
        """The yielded function leaves the loop unless its condition holds."""
        head, end = self.fresh_name(), self.fresh_name()
        self._jump(head, head)

        def go_on_if(condition: Value) -> None:
            rest = self.fresh_name()
            self._branch(condition, rest, end, rest)

        yield go_on_if
        self.lines += [f"br label %{head}, !llvm.loop !{head[1:]}", f"{end}:"]
        # Mosaic has unrolled what is worth it, and our own loops are as wide as they are meant to be.
        self.declarations[head] = f'!{head[1:]} = distinct !{{!{head[1:]}, !{{!"llvm.loop.unroll.disable"}}}}'

    @contextlib.contextmanager
    def counting(self, first: Value, end: Value | int, step: Value | int = 1, relation: str = "slt") -> Iterator[Value]:
        counter = self.variable(first)
        with self.loop() as go_on_if:
            index = counter.get()
            go_on_if(self.compare(relation, index, end))
            yield index
            counter.set(index + step)

    def _pointer(self, address: Value) -> str:
        base, offset = address.split()
        space = _SPACES[address.type]
        pointer = self.emit(space, f"inttoptr {base if base.known is None else address} to {space}")
        if offset and base.known is None:
            pointer = self.emit(space, f"getelementptr i8, {pointer}, {address.type} {offset}")
        return str(pointer)

    def load(self, type: str, address: Value, alignment: int) -> Value:
        return self.emit(type, f"load {type}, {self._pointer(address)}, align {alignment}")

    def store(self, value: Value, address: Value, alignment: int) -> None:
        self.lines.append(f"store {value}, {self._pointer(address)}, align {alignment}")

    def load_atomic(self, type: str, address: Value, scope: str) -> Value:
        size = self.constant(type, 0).bits // 8
        return self.emit(type, f"load atomic {type}, {self._pointer(address)} {scope} monotonic, align {size}")

    def store_atomic(self, value: Value, address: Value, scope: str) -> None:
        self.lines.append(f"store atomic {value}, {self._pointer(address)} {scope} monotonic, align {value.bits // 8}")

    def update(self, name: str, address: Value, value: Value, scope: str) -> Value:
        """Gives the old value. Like every atomic here it is relaxed: `fence` orders it."""
        where = self._pointer(address)
        return self.emit(value.type, f"atomicrmw {name} {where}, {value} {scope} monotonic, align {value.bits // 8}")

    def exchange_if(self, address: Value, expected: Value, value: Value, scope: str) -> Value:
        where = self._pointer(address)
        pair = self.emit(f"{{{value.type}, i1}}", f"cmpxchg {where}, {expected}, {value} {scope} monotonic monotonic")
        return self.emit(value.type, f"extractvalue {pair}, 0")

    def fence(self, ordering: str, scope: str) -> None:
        self.lines.append(f"fence {scope} {ordering}")
