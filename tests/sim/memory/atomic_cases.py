"""The kernels of atomics.hip: inputs, results worked out on the CPU, and runs on each kind of memory."""

import ctypes
import itertools
import re
from dataclasses import dataclass

import numpy as np

from tests.support import compiler, hip

FILE = "atomics.hip"
BLOCK, SET_COARSE_GRAIN = 64, 100
FLOATS = {"f32": np.float32, "f64": np.float64, "v2f16": np.float16}


@dataclass(frozen=True)
class Case:
    operation: str
    type: str
    space: str

    def __str__(self):
        return f"{self.operation}_{self.type}_{self.space}"

    @property
    def bits(self):
        return np.uint64 if self.type.endswith("64") else np.uint32

    @property
    def is_float(self):
        return self.type in FLOATS

    def edge_values(self):
        width = 8 * self.bits().itemsize
        top = 1 << width - 1
        if not self.is_float:
            return [0, 1, 2, 7, 0xFFFFFFFF, top - 1, top, top + 5, 2 * top - 1, top // 3, (1 << width // 2) + 1]
        real = FLOATS[self.type]
        unsigned = np.dtype(f"u{real().itemsize}")
        tiny = np.finfo(real).smallest_normal
        numbers = np.array([0, 1, 1 + np.finfo(real).eps, 1.5 * tiny, tiny, np.inf], real).view(unsigned).tolist()
        quiet = 1 << np.finfo(real).nmant - 1
        positive = [*numbers, 1, 3, numbers[-1] | quiet | 2, numbers[-1] | 5]
        values = positive + [value | 1 << 8 * unsigned.itemsize - 1 for value in positive]
        return values if self.type != "v2f16" else [low | high << 16 for low, high in itertools.pairwise(values)]

    def edge_inputs(self):
        """Cells and data: every pair of edge values, padded to whole workgroups."""
        pairs = np.array(list(itertools.product(self.edge_values(), repeat=2)), self.bits)
        return np.resize(pairs, (-(-len(pairs) // BLOCK) * BLOCK, 2)).T.copy()

    def result(self, old, data, target):
        if self.is_float:
            unsigned = f"u{FLOATS[self.type]().itemsize}"
            return _float_result(self, old.view(unsigned), data.view(unsigned), target).view(self.bits)
        signed = self.type.replace("32", "4").replace("64", "8")
        return {
            "swap": lambda: data,
            "add": lambda: old + data,
            "sub": lambda: old - data,
            "csub": lambda: np.maximum(old, data) - data,
            "and": lambda: old & data,
            "or": lambda: old | data,
            "xor": lambda: old ^ data,
            "min": lambda: np.minimum(old.view(signed), data.view(signed)).view(self.bits),
            "max": lambda: np.maximum(old.view(signed), data.view(signed)).view(self.bits),
            "inc": lambda: np.where(old >= data, 0, old + 1),
            "dec": lambda: np.where((old == 0) | (old > data), data, old - 1),
        }[self.operation]()


@np.errstate(all="ignore")
def _float_result(case, old, data, target):
    real = FLOATS[case.type]
    left, right, quiet = old.view(real), data.view(real), old.dtype.type(1 << np.finfo(real).nmant - 1)
    if case.operation == "zeroswap":
        return np.where(left == 0, data, old)
    if case.operation == "add":
        flushes = (target, case.type) == ("gfx90a", "f32") and case.space != "lds"

        def flush(value):
            return np.where(flushes & (abs(value) < np.finfo(real).smallest_normal), value * 0, value)

        total = flush(flush(left) + flush(right))
        total = np.where(np.isnan(total), real(-np.nan), total).view(old.dtype)
        return np.where(np.isnan(left), old | quiet, np.where(np.isnan(right), data | quiet, total))
    less = (right < left) | ((right == left) & np.signbit(right))
    result = np.where(less == (case.operation == "min"), data, old)
    result = np.where(
        np.isnan(right), np.where(np.isnan(left), old | quiet, old), np.where(np.isnan(left), data, result)
    )
    for bits in () if target.startswith("gfx12") else (data, old):
        result = np.where(np.isnan(bits.view(real)) & (bits & quiet == 0), bits | quiet, result)
    return result


def cases_in(image):
    names = re.findall(r"^[0-9a-f]+ <(\w+)>:", compiler.disassemble(image), re.MULTILINE)
    return [Case(*name.split("_")) for name in names]


class Memory:
    """An array's copy in one kind of memory."""

    def __init__(self, kind, array):
        self.kind, self.like, size = kind, array, ctypes.c_size_t(array.nbytes)
        if kind == "registered":
            self.host = array.copy()
            hip.call("hipHostRegister", ctypes.c_void_p(self.host.ctypes.data), size, 2)
            self.pointer = hip.get("hipHostGetDevicePointer", ctypes.c_void_p(self.host.ctypes.data), 0)
            return
        function, *flags = {
            "device": ("hipMalloc",),
            "fine device": ("hipExtMallocWithFlags", 1),
            "uncached device": ("hipExtMallocWithFlags", 3),
            "pinned": ("hipHostMalloc", 0),
            "coarse pinned": ("hipHostMalloc", ctypes.c_uint(0x80000000)),
            "managed": ("hipMallocManaged", 1),
            "coarse managed": ("hipMallocManaged", 1),
        }[kind]
        self.pointer = hip.get(function, size, *flags)
        if kind == "coarse managed":
            hip.call("hipMemAdvise", self.pointer, size, SET_COARSE_GRAIN, 0)
        hip.call("hipMemcpy", self.pointer, ctypes.c_void_p(array.ctypes.data), size, 4)

    def take(self):
        """Returns the contents and frees the memory."""
        hip.synchronize()
        if self.kind == "registered":
            hip.call("hipHostUnregister", ctypes.c_void_p(self.host.ctypes.data))
            return self.host
        array = np.empty_like(self.like)
        hip.call("hipMemcpy", ctypes.c_void_p(array.ctypes.data), self.pointer, ctypes.c_size_t(array.nbytes), 4)
        hip.call("hipHostFree" if "pinned" in self.kind else "hipFree", self.pointer)
        return array


def run(module, case, kind, cells, data, returns=True, lds=8 * BLOCK):
    """Returns the cells afterwards, and the values that the threads got back."""
    memory, buffers = Memory(kind, cells), [hip.Buffer(data), hip.Buffer(np.full_like(data, 99))]
    arguments = [memory.pointer, *buffers, len(cells), int(returns)]
    hip.launch(module.function(str(case)), len(data) // BLOCK, BLOCK, arguments, lds)
    results = memory.take(), buffers[1].read()
    for buffer in buffers:
        buffer.free()
    return results


def check_edges(image, cases, kind, target):
    module = hip.Module(image)
    for case, returns in itertools.product(cases, (True, False)):
        cells, data = case.edge_inputs()
        after, old = run(module, case, kind, cells, data, returns)
        expected = case.result(cells, data, target)
        rows = np.stack([cells, data, after, expected], axis=1)[after != expected]
        wrong = ["{:x} with {:x}: {:x}, not {:x}".format(*row) for row in rows]
        assert not wrong, f"{case}: {wrong[:8]}"
        np.testing.assert_array_equal(old, cells if returns else 99, str(case))
    module.unload()


def contend(image, cases, kind, target):
    """The cases whose result is wrong when 16 workgroups work on 3 cells. The order makes no difference to these."""
    module, random, wrong = hip.Module(image), np.random.default_rng(5), []
    for case in cases:
        if case.is_float:
            values = random.integers(-1000, 1000, 3 + 16 * BLOCK).astype(FLOATS[case.type])
            values[:3] = {"min": 2000, "max": -2000, "add": 0.5}[case.operation]
            values = values.view(case.bits)
        else:
            values = random.integers(0, np.iinfo(case.bits).max, 3 + 16 * BLOCK, case.bits)
            values[3:] = 5000 if case.operation in ("inc", "dec") else values[3:]
        expected, data = values[:3].copy(), values[3:]
        after, _ = run(module, case, kind, expected, data)
        for first in range(0, len(data), 3):
            part = data[first : first + 3]
            expected[: len(part)] = case.result(expected[: len(part)], part, target)
        wrong += [case] * (after != expected).any().item()
    module.unload()
    return wrong


def commuting(cases):
    excluded = ("swap", "zeroswap", "csub")
    return [case for case in cases if case.space != "lds" and case.type != "v2f16" and case.operation not in excluded]
