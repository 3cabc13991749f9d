"""The memory of a TF32 product's rounded copies: in graphs that are copied, updated and destroyed, and its bounds."""

import contextlib
import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import pytest

from tests.shim.blas import products
from tests.support import hip
from tests.support.rig import ROCM_VERSIONS
from tests.support.waiting import eventually

KERNEL_NODE, CHILD_GRAPH_NODE, NONE = 0, 4, c_size_t(0)
MB, STREAM_PER_THREAD = 1 << 20, c_void_p(2)
NO_MEMORY = "there is no memory for rounded copies"


@pytest.fixture(params=ROCM_VERSIONS)
def gpu(with_stand_ins, request):
    return with_stand_ins(rocm=request.param, ROCSIM_MEMORY="1G")


def new_stream():
    return hip.get("hipStreamCreateWithFlags", 1)


class Product:
    """Exact, rounded or not. A's gaps make its copy `size` bytes; over 2 MB, a freed one is unmapped."""

    def __init__(self, stream=None, size=3 * MB, seed=0):
        products.load_stand_ins()
        random = np.random.default_rng(seed)
        left, right = (
            np.float32(2049 + 4 * random.integers(0, 9, (1, 5, 2))),
            np.float32(random.integers(1, 9, (1, 2, 7))),
        )
        self.answers = {"TF32": products.rounded(left) @ right, "fp32": left @ right}
        self.stream, self.result = stream or new_stream(), products.Operand(left @ right * np.nan)
        a, b = products.Operand(np.zeros_like(left)), products.Operand(right)
        a.leading = size // 4
        a.buffer.pointer = hip.get("hipMalloc", c_size_t(size + 20))
        for column, values in enumerate(left[0].T.copy()):
            place = c_void_p(a.buffer.pointer.value + column * a.leading * 4)
            hip.call("hipMemcpy", place, c_void_p(values.ctypes.data), c_size_t(20), hip.HOST_TO_DEVICE)
        self.issue = products._matmul(None, a, b, self.result, None, self.stream, products.COMPUTE_TF32)

    def capture(self):
        return products._capture(self.stream, self.issue)

    def precision(self):
        """Of the result, which it then clears."""
        hip.synchronize()
        result = self.result.read()
        hip.call("hipMemset", self.result.buffer.pointer, 0xFF, self.result.buffer.size)
        hip.synchronize()
        return next((name for name, answer in self.answers.items() if np.array_equal(result, answer)), "wrong")

    def replay(self, executable):
        hip.call("hipGraphLaunch", executable, self.stream)
        return self.precision()


def free_memory():
    return hip.get("hipMemGetInfo", byref(c_size_t()), kind=c_size_t).value


def instantiate(graph):
    return hip.get("hipGraphInstantiate", graph, None, None, NONE)


def destroy(*graphs):
    for graph in graphs:
        hip.call("hipGraphDestroy", graph)


def nodes_of(graph):
    nodes, count = (c_void_p * 16)(), c_size_t(16)
    hip.call("hipGraphGetNodes", graph, nodes, byref(count))
    return [c_void_p(node) for node in nodes[: count.value]]


def parameters_of(node, call=""):
    """As `call` takes them: a hipKernelNodeParams, or a hipGraphNodeParams around one."""
    general = (ctypes.c_int64 * 32)(KERNEL_NODE)
    hip.call("hipGraphKernelNodeGetParams", node, byref(general, 16))
    return general if call and "Kernel" not in call else (ctypes.c_int64 * 8).from_buffer(general, 16)


def relaunch(node, stream):
    words = parameters_of(node)
    sizes = (ctypes.c_uint * 16).from_buffer(words)
    shape = (*sizes[8:11], *sizes[0:3])
    hip.call("hipModuleLaunchKernel", c_void_p(words[3]), *shape, 0, stream, c_void_p(words[6]), c_void_p(words[2]))


def take_over(call, source, product):
    """Gives an instance that runs `source`'s nodes by way of `call`. All the graphs that it makes are destroyed."""
    if call in ("hipGraphAddKernelNode", "hipGraphAddNode"):
        graph, last = hip.get("hipGraphCreate", 0), []
        for node in nodes_of(source):
            after = (c_void_p * 1)(*last) if last else None
            last = [hip.get(call, graph, after, c_size_t(len(last)), parameters_of(node, call))]
    elif call == "hipGraphClone":
        graph = hip.get(call, source)
    elif call == "hipGraphAddChildGraphNode":
        hip.get(call, graph := hip.get("hipGraphCreate", 0), None, NONE, source)
    elif call == "hipModuleLaunchKernel":
        graph = products._capture(product.stream, lambda: [relaunch(node, product.stream) for node in nodes_of(source)])
    else:
        return update(call, source, product.capture())
    executable = instantiate(graph)
    destroy(graph)
    return executable


def update(call, source, graph):
    call, _, of_child = call.partition(" ")
    if of_child:
        child, graph = graph, hip.get("hipGraphCreate", 0)
        hip.get("hipGraphAddChildGraphNode", graph, None, NONE, child)
        destroy(child)
    target = [instantiate(graph)] if "Exec" in call else []
    if call == "hipGraphExecUpdate":
        hip.call(call, *target, source, byref(c_void_p()), byref(ctypes.c_int()))
    elif of_child:
        given = source if "Child" in call else (ctypes.c_int64 * 32)(CHILD_GRAPH_NODE, 0, source.value)
        hip.call(call, *target, *nodes_of(graph), given)
    else:
        for node, model in zip(nodes_of(graph), nodes_of(source), strict=True):
            hip.call(call, *target, node, parameters_of(model, call))
    executable = target[0] if target else instantiate(graph)
    destroy(graph)
    return executable


def outlive_the_source(call):
    product = Product(size=15 * MB)
    # Up to ROCm 7.2 this call can succeed and leave the old nodes to run.
    other = product if "ExecNode" in call else Product(product.stream, 15 * MB, seed=1)
    product.replay(first := instantiate(source := product.capture()))
    hip.call("hipGraphExecDestroy", first)
    before = free_memory() + 16 * MB
    executable = take_over(call, source, other)
    destroy(source)
    precision = product.replay(executable)
    hip.call("hipGraphExecDestroy", executable)
    return precision, eventually(lambda: free_memory() > before - 12 * MB)


@pytest.mark.parametrize(
    "call",
    [
        "hipGraphAddKernelNode",
        "hipGraphAddNode",
        "hipGraphClone",
        "hipGraphAddChildGraphNode",
        "hipModuleLaunchKernel",
        "hipGraphKernelNodeSetParams",
        "hipGraphNodeSetParams",
        "hipGraphExecKernelNodeSetParams",
        "hipGraphExecNodeSetParams",
        "hipGraphExecUpdate",
        "hipGraphNodeSetParams child",
        "hipGraphExecNodeSetParams child",
        "hipGraphExecChildGraphNodeSetParams child",
    ],
)
def test_the_copies_live_exactly_as_long_as_nodes_that_use_them(gpu, call):
    if call.startswith("hipGraphNodeSetParams") and gpu.rocm < 7:
        pytest.skip("ROCm 6 lacks the call")
    assert gpu.call(outlive_the_source, call).value == ("TF32", True)


def add_a_stale_node():
    source = Product(size=15 * MB).capture()
    parameters, held = parameters_of(nodes_of(source)[0]), free_memory()
    argument = ctypes.create_string_buffer(ctypes.string_at(c_void_p.from_address(parameters[6]).value, 136))
    pointer = c_void_p(ctypes.addressof(argument))
    parameters[6] = ctypes.addressof(pointer)
    destroy(source)
    assert eventually(lambda: free_memory() > held + 12 * MB)
    return hip.status("hipGraphAddKernelNode", byref(c_void_p()), hip.get("hipGraphCreate", 0), None, NONE, parameters)


def test_a_node_whose_copies_are_gone_is_refused(gpu):
    outcome = gpu.call_fresh(add_a_stale_node)
    assert outcome.value == "hipErrorInvalidValue" and "refused a kernel node of a TF32 product" in outcome.log


def overlap_two_runs():
    """Launches a capture's nodes in an order that two instances on two streams can give: one runs whole while the other
    is between its first product's copies and that product."""
    stream = new_stream()
    both = [Product(stream, seed=seed) for seed in range(2)]
    nodes = nodes_of(products._capture(stream, lambda: [product.issue() for product in both]))
    for node in nodes[:2] + nodes + nodes[2:]:
        relaunch(node, stream)
    return [product.precision() for product in both]


def test_two_instances_of_a_capture_may_run_at_once(gpu):
    assert gpu.call(overlap_two_runs).value == ["TF32"] * 2


def repeat_in_a_capture():
    """Twelve copies would pass the bound."""
    product = Product(size=15 * MB)
    graph = products._capture(product.stream, lambda: [product.issue() for _ in range(12)])
    return product.replay(instantiate(graph))


def test_a_repeated_product_has_one_copy_in_its_capture(gpu):
    outcome = gpu.call_fresh(repeat_in_a_capture)
    assert outcome.value == "TF32" and NO_MEMORY not in outcome.log


@contextlib.contextmanager
def held_back(stream):
    """The stream waits for what this thread does next, as one in a collective may."""
    flag = hip.get("hipHostMalloc", c_size_t(4), 0)
    ctypes.c_uint.from_address(flag.value).value = 0
    hip.call("hipStreamWaitValue32", stream, flag, 1, 0, ctypes.c_uint(0xFFFFFFFF))
    try:
        yield
    finally:
        ctypes.c_uint.from_address(flag.value).value = 1


def beside_a_waiting_stream():
    product = Product()
    product.issue()
    product.precision()
    graphs = [product.capture() for _ in range(8)]
    held = free_memory()
    with held_back(new_stream()):
        destroy(*graphs)
        product.issue()
    return product.precision(), eventually(lambda: free_memory() > held + 8 * MB)


def test_freeing_a_graphs_copies_does_not_wait_for_other_streams(gpu):
    assert gpu.call_fresh(beside_a_waiting_stream).value == ("TF32", True)


def destroy_while_it_runs():
    product = Product(size=31 * MB)
    executable = instantiate(graph := product.capture())
    product.replay(executable)
    held = free_memory()
    with held_back(product.stream):
        hip.call("hipGraphLaunch", executable, product.stream)
        destroy(graph)
        hip.call("hipGraphExecDestroy", executable)
    return product.precision(), eventually(lambda: free_memory() > held + 24 * MB)


def test_an_instance_that_is_destroyed_while_it_runs_gives_its_copies_back(gpu):
    assert gpu.call_fresh(destroy_while_it_runs).value == ("TF32", True)


def capture_while_memory_retires():
    product = Product(size=31 * MB)
    before = free_memory()
    product.issue()
    product.precision()

    def work():
        product.issue()
        assert eventually(lambda: free_memory() > before - 48 * MB)  # the graph has a block of 32 MB too

    return product.replay(instantiate(products._capture(product.stream, work)))


def test_freeing_an_idle_streams_copies_does_not_break_a_capture(gpu):
    assert gpu.call(capture_while_memory_retires).value == "TF32"


def growing_products():
    """They need 110 MB in all."""
    stream = new_stream()
    series = [Product(stream, int(1.14**step * MB) // 4 * 4) for step in range(21)]
    series[0].issue()
    series[0].precision()
    before = free_memory()
    with held_back(stream):
        for product in series + series[::-1]:
            product.issue()
        taken = before - free_memory()
    return taken, {product.precision() for product in series}, eventually(lambda: free_memory() > before - 8 * MB)


def test_a_streams_products_hold_a_small_multiple_of_the_largest(gpu):
    taken, precisions, given_back = gpu.call_fresh(growing_products).value
    assert 12 * MB < taken < 40 * MB and precisions == {"TF32"} and given_back


def in_the_streams_of_two_threads():
    """Both streams have one handle. Gives the memory that the second product took, and both results."""
    first, second = (Product(STREAM_PER_THREAD, 15 * MB, seed) for seed in range(2))
    with ThreadPoolExecutor(1) as other, held_back(STREAM_PER_THREAD):
        first.issue()
        other.submit(hip.call, "hipStreamGetFlags", STREAM_PER_THREAD, byref(ctypes.c_uint())).result()
        before = free_memory()
        other.submit(second.issue).result()
        taken = before - free_memory()
    return taken, first.precision(), second.precision()


def test_each_threads_default_stream_has_its_own_copies(gpu):
    taken, *precisions = gpu.call_fresh(in_the_streams_of_two_threads).value
    assert taken > 12 * MB and precisions == ["TF32"] * 2


def many_graphs():
    product = Product(size=31 * MB)
    before = free_memory()
    graphs = [product.capture() for _ in range(7)]
    taken = before - free_memory()
    executables = list(map(instantiate, graphs))
    precisions = list(map(product.replay, executables))
    destroy(*graphs)
    for executable in executables:
        hip.call("hipGraphExecDestroy", executable)
    return taken, precisions, eventually(lambda: product.issue() or product.precision() == "TF32")


def test_all_copies_together_stay_within_an_eighth_of_the_card(gpu):
    outcome = gpu.call_fresh(many_graphs)
    taken, precisions, recovers = outcome.value
    assert taken <= 132 * MB and precisions == ["TF32"] * 4 + ["fp32"] * 3 and recovers
    assert outcome.log.count(NO_MEMORY) == 1


def without_memory(why, captured):
    product = Product(size=17 * MB if why == "too large" else MB)
    while why == "a full card" and hip.status("hipMalloc", byref(c_void_p()), c_size_t(32 * MB)) == "hipSuccess":
        pass
    hip.status("hipGetLastError")
    if captured:
        return product.replay(instantiate(product.capture())), hip.status("hipGetLastError")
    product.issue()
    error = hip.status("hipGetLastError")
    return product.precision(), error


@pytest.mark.parametrize(("why", "captured"), [("too large", False), ("a full card", False), ("a full card", True)])
def test_without_memory_the_product_is_fp32(with_stand_ins, why, captured):
    outcome = with_stand_ins(rocm=7, ROCSIM_MEMORY="256M").call_fresh(without_memory, why, captured)
    assert outcome.value == ("fp32", "hipSuccess") and NO_MEMORY in outcome.log


def across_a_reset():
    precisions = []
    for _ in range(2):
        product = Product()
        product.issue()
        precisions.append(product.precision())
        hip.call("hipDeviceReset")
    return precisions


def test_products_go_on_after_a_reset(gpu):
    assert gpu.call_fresh(across_a_reset).value == ["TF32"] * 2
