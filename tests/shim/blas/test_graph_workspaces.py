"""The rounded copies of a TF32 product, when graphs are updated and destroyed."""

import ctypes

import numpy as np
import pytest

from tests.shim.blas import products
from tests.support import hip
from tests.support.rig import Gpu
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow  # as test_tf32.py
CHILD_GRAPH_NODE, NONE = 4, ctypes.c_size_t(0)


class Product:
    """Of small integers, so it is exact. Copies of over 2 MB are unmapped when they are freed."""

    def __init__(self):
        random = np.random.default_rng(0)
        left, right = random.integers(-4, 4, (300, 37, 21)), random.integers(-4, 4, (300, 21, 50))
        self.expected, self.stream = left @ right, hip.get("hipStreamCreateWithFlags", 1)
        a, b, self.result = (products.Operand(each.astype(np.float32)) for each in (left, right, self.expected))
        name = "rocblas_sgemm_strided_batched"
        self.issue = products._gemm(name, a, b, self.result, 21, self.stream, mode=products.XF32_MODE)

    def run_and_clear(self):
        """This also frees the copies that no graph owns."""
        self.issue()
        hip.call("hipMemsetAsync", self.result.buffer.pointer, 0xFF, self.result.buffer.size, self.stream)
        hip.synchronize()

    def capture(self):
        return products._capture(self.stream, self.issue)

    def is_right(self):
        hip.synchronize()
        return np.array_equal(self.result.read(), self.expected)


def replay_updated_child(call):
    product, parent = Product(), hip.get("hipGraphCreate", 0)
    product.run_and_clear()
    first, second = product.capture(), product.capture()
    node = hip.get("hipGraphAddChildGraphNode", parent, None, NONE, first)
    parameters = (ctypes.c_int64 * 32)(CHILD_GRAPH_NODE, 0, second.value)
    if "Exec" not in call:
        hip.call(call, node, parameters)
    executable = hip.get("hipGraphInstantiate", parent, None, None, NONE)
    if "Exec" in call:
        hip.call(call, executable, node, second if "Child" in call else parameters)
    for graph in (first, second, parent):
        hip.call("hipGraphDestroy", graph)
    product.run_and_clear()
    hip.call("hipGraphLaunch", executable, product.stream)
    return product.is_right()


@pytest.mark.parametrize(
    "call", ["hipGraphNodeSetParams", "hipGraphExecNodeSetParams", "hipGraphExecChildGraphNodeSetParams"]
)
def test_a_child_graph_outlives_the_graph_that_updated_it(call):
    assert Gpu(rocm=7).call_fresh(replay_updated_child, call).value


def free_memory():
    return hip.get("hipMemGetInfo", ctypes.byref(ctypes.c_size_t()), kind=ctypes.c_size_t).value


def beside_a_waiting_stream():
    """The stream waits for what this thread does after the product, as one in a collective may."""
    product, stream = Product(), hip.get("hipStreamCreateWithFlags", 1)
    flag = hip.get("hipHostMalloc", ctypes.c_size_t(4), 0)
    ctypes.c_uint.from_address(flag.value).value = 0
    product.run_and_clear()
    graphs = [product.capture() for _ in range(8)]
    held = free_memory()
    for graph in graphs:
        hip.call("hipGraphDestroy", graph)
    hip.call("hipStreamWaitValue32", stream, flag, 1, 0, ctypes.c_uint(0xFFFFFFFF))
    product.issue()
    ctypes.c_uint.from_address(flag.value).value = 1
    return product.is_right() and eventually(lambda: free_memory() > held + (8 << 20))


def test_freeing_a_graphs_copies_does_not_wait_for_other_streams():
    assert Gpu(rocm=7).call_fresh(beside_a_waiting_stream).value
