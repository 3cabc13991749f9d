"""Virtual GPUs as whole HIP devices."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.shim import mirror
from tests.shim.mirror import HERE, SAMPLES, THREADS, K
from tests.support import compiler, hip, paths
from tests.support.rig import ROCM_VERSIONS, Gpu, any_chip

both = pytest.mark.parametrize("rocm", ROCM_VERSIONS)
TARGET = any_chip("gfx1201")
TWO = f"{TARGET},{TARGET}"
EXTRA = """
__device__ unsigned calls = 100;
KERNEL count_calls(unsigned *out) { out[0] = ++calls; }
KERNEL copy(unsigned *to, const unsigned *from) { to[threadIdx.x] = from[threadIdx.x]; }
"""


@pytest.fixture(scope="module")
def image():
    return mirror.code(TARGET, EXTRA)


def identities():
    """Each device's bus id, UUID, index and real GPU."""
    count, found = ctypes.c_int(), []
    hip.status("hipGetDeviceCount", ctypes.byref(count))
    for device in range(count.value):
        bus, uuid = ctypes.create_string_buffer(32), ctypes.create_string_buffer(17)
        hip.call("hipDeviceGetPCIBusId", bus, len(bus), device)
        hip.call("hipDeviceGetUuid", uuid, device)
        found.append((bus.value.decode(), "GPU-" + uuid.value.decode()))
        if hasattr(ctypes.CDLL(None), "rocshim_version"):
            found[-1] += (mirror.device_property(device, "index"), mirror.device_property(device, "real_gpu"))
    return found


@pytest.mark.parametrize(
    ("rocm", "real", "setting", "hosts"),
    [
        (6, 1, "", [0] * 4),
        (7, 2, "5", [0, 1, 0, 1, 0]),
        (6, 1, "64", [0] * 64),
        (6, 2, "2", [0, 1]),
        (6, 1, "off", [0]),
    ],
)
def test_real_gpus_keep_their_identity_and_the_others_go_round(rocm, real, setting, hosts):
    targets = ",".join([TARGET] * real)
    shown = Gpu(targets, rocm, ROCSHIM_GPUS=setting).call_fresh(identities).value
    assert [gpu[:2] for gpu in shown[:real]] == Gpu(targets, rocm, shim=False).call_fresh(identities).value
    assert [gpu[2:] for gpu in shown] == list(enumerate(hosts))
    assert len({gpu[0] for gpu in shown}) == len({gpu[1] for gpu in shown}) == len(hosts)


def set_late_and_list(variables):
    os.environ.update(variables)
    found = identities()
    return found, {name: ctypes.CDLL(None).getenv(name.encode()) != 0 for name in variables}


@pytest.mark.parametrize(
    ("rocm", "variables", "indices"),
    [
        (6, {"ROCR": "3"}, [3]),
        (7, {"ROCR": "3, 0,9,1"}, [3, 0]),
        (6, {"ROCR": "2,2,1"}, [2]),
        (7, {"ROCR": ""}, []),
        (7, {"ROCR": "{2},{1}"}, [2, 1]),
        (6, {"HIP": "2,3"}, [2, 3]),
        (7, {"HIP": "{3}"}, [3]),
        (6, {"CUDA": "3"}, [3]),
        (7, {"ROCR": "1,2,3", "HIP": "2"}, [3]),
        (6, {"ROCR": "2", "HIP": "0", "CUDA": "0"}, [2]),
    ],
)
def test_visible_devices(rocm, variables, indices):
    every = Gpu(TWO, rocm).call(identities).value
    uuids = [gpu[1] for gpu in every]
    variables = {f"{name}_VISIBLE_DEVICES": value.format(*uuids) for name, value in variables.items()}
    shown, still_set = Gpu(TWO, rocm).call_fresh(set_late_and_list, variables).value
    assert shown == [every[index] for index in indices]
    assert all(still_set.values())


def test_a_node_with_enough_gpus_gains_none_when_limited_to_one():
    shown = Gpu(TWO, ROCSHIM_GPUS=2, ROCR_VISIBLE_DEVICES=1).call_fresh(identities).value
    assert len(shown) == 1


def run_here_and_in_a_child(image):
    mirror.run(image, 96 * K)
    script = "from tests.shim.test_virtual_gpus import identities; print(identities())"
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return str(identities()), child.stdout.strip(), mirror.counter("virtual_gpu_launches")


def test_a_process_limited_to_one_virtual_gpu(image):
    here, child, launches = Gpu(TARGET, ROCR_VISIBLE_DEVICES=3).call_fresh(run_here_and_in_a_child, image).value
    assert here == child
    assert here.endswith(", 3, 0)]")
    assert launches > 0


def spill_on_all(image):
    jobs = []
    for device in range(4):
        hip.call("hipSetDevice", device)
        jobs.append((hip.Module(image).function("mirror"), mirror.output(4), hip.get("hipStreamCreate")))
    for device, (function, out, stream) in enumerate(jobs):
        hip.call("hipSetDevice", device)
        assert mirror.launch_status(function, out, 96 * K, 4, seed=device, stream=stream) == "hipSuccess"
    for device, (_, out, stream) in enumerate(jobs):
        hip.call("hipStreamSynchronize", stream)
        np.testing.assert_array_equal(out.read(), mirror.expected(4, device))


@both
@pytest.mark.parametrize("targets", [TARGET, TWO])
def test_an_oversized_kernel_on_all_four_at_once(rocm, targets, image):
    assert len(Gpu(targets, rocm).call(spill_on_all, image).dispatches("mirror")) == 4


def device_of(pointer):
    attributes = (ctypes.c_int * 16)()
    hip.call("hipPointerGetAttributes", attributes, pointer)
    return attributes[1]


def read_peers_memory(image):
    data = np.arange(THREADS, dtype=np.uint32) * 7
    hip.call("hipSetDevice", 0)
    source = hip.Buffer(data)
    hip.call("hipSetDevice", 3)
    assert hip.get("hipDeviceCanAccessPeer", 3, 0, kind=ctypes.c_int).value == 1
    hip.call("hipDeviceEnablePeerAccess", 0, 0)
    by_kernel, by_copy = hip.Buffer(data * 0), hip.Buffer(data * 0)
    hip.launch(hip.Module(image).function("copy"), 1, THREADS, [by_kernel, source])
    hip.call("hipMemcpyPeer", by_copy.pointer, 3, source.pointer, 0, source.size)
    np.testing.assert_array_equal(by_kernel.read(), data)
    np.testing.assert_array_equal(by_copy.read(), data)

    large = np.arange(1 << 18, dtype=np.uint32)
    here, there = hip.Buffer(large), hip.Buffer(large * 0)
    hip.call("hipSetDevice", 2)
    between = hip.Buffer(large * 0)
    hip.call("hipMemcpyPeer", between.pointer, 2, here.pointer, 3, here.size)
    hip.call("hipMemcpyPeer", there.pointer, 3, between.pointer, 2, here.size)
    hip.synchronize()
    np.testing.assert_array_equal(there.read(), large)

    link, hops = ctypes.c_uint(), ctypes.c_uint()
    hip.call("hipExtGetLinkTypeAndHopCount", 0, 2, ctypes.byref(link), ctypes.byref(hops))
    return device_of(source.pointer), device_of(by_kernel.pointer), hops.value


@both
@pytest.mark.parametrize("targets", [TARGET, TWO])
def test_device_3_reads_device_0s_memory(rocm, targets, image):
    assert Gpu(targets, rocm).call(read_peers_memory, image).value == (0, 3, 1)


def globals_events_and_reset(image):
    def call_on(device, module, times):
        hip.call("hipSetDevice", device)
        out, event = mirror.output(), hip.get("hipEventCreate")
        for _ in range(times):
            hip.launch(module.function("count_calls"), 1, 1, [out])
        hip.call("hipEventRecord", event, None)
        hip.call("hipEventSynchronize", event)
        return int(out.read()[0])

    modules = [(hip.call("hipSetDevice", device), hip.Module(image))[1] for device in range(4)]
    counts = [call_on(device, module, device + 1) for device, module in enumerate(modules)]
    hip.call("hipSetDevice", 1)
    kept = hip.Buffer(np.arange(SAMPLES))
    hip.call("hipSetDevice", 2)
    hip.call("hipDeviceReset")
    mirror.run(image, 96 * K)
    np.testing.assert_array_equal(kept.read(), np.arange(SAMPLES))
    return counts, call_on(3, modules[3], 1)


@both
def test_each_has_its_own_globals_and_survives_anothers_reset(rocm, image):
    assert Gpu(TARGET, rocm).call_fresh(globals_events_and_reset, image).value == ([101, 102, 103, 104], 105)


class ModuleLaunch(ctypes.Structure):
    _fields_ = [
        ("function", ctypes.c_void_p),
        ("shape", ctypes.c_uint * 7),
        ("stream", ctypes.c_void_p),
        ("arguments", ctypes.c_void_p),
    ]


def cooperate_across(image, devices):
    """The launch's result, and for each device whether its kernel ran."""
    launches, outputs, arguments = (ModuleLaunch * len(devices))(), [], []
    for index, device in enumerate(devices):
        hip.call("hipSetDevice", device)
        outputs.append(mirror.output())
        arguments.append(hip.parameters([outputs[-1], 4 * K // 4, device]))
        function, stream = hip.Module(image).function("mirror"), hip.get("hipStreamCreate")
        launches[index] = (function, (1, 1, 1, THREADS, 1, 1, 4 * K), stream, ctypes.addressof(arguments[-1]))
    result = hip.status("hipModuleLaunchCooperativeKernelMultiDevice", launches, len(devices), 0)
    for launch in launches:
        hip.call("hipStreamSynchronize", ctypes.c_void_p(launch.stream))
    pairs = zip(outputs, devices, strict=True)
    return result, [np.array_equal(out.read(), mirror.expected(1, device)) for out, device in pairs]


@both
def test_a_cooperative_launch_spans_only_different_real_gpus(rocm, image):
    gpu = Gpu(TWO, rocm)
    refused = gpu.call(cooperate_across, image, [0, 2])
    assert refused.value == ("hipErrorNotSupported", [False, False])
    assert "GPUs 0 and 2 are one real GPU" in refused.log
    assert not refused.dispatches("mirror")
    assert gpu.call(cooperate_across, image, [0, 1]).value == ("hipSuccess", [True, True])


def other_kinds_of_memory(image):
    hip.call("hipSetDevice", 3)
    function, size = hip.Module(image).function("mirror"), ctypes.c_size_t(4 * SAMPLES)
    pinned = np.zeros(SAMPLES, np.uint32)
    hip.call("hipHostRegister", ctypes.c_void_p(pinned.ctypes.data), size, 0)
    pointers = [
        hip.get("hipHostGetDevicePointer", ctypes.c_void_p(pinned.ctypes.data), 0),
        hip.get("hipHostMalloc", size, 0),
        hip.get("hipMallocManaged", size, 1),
        hip.get("hipMallocAsync", size, None),
    ]
    for seed, pointer in enumerate(pointers):
        out, default_direction = np.zeros(SAMPLES, np.uint32), 4
        assert mirror.launch_status(function, pointer, 4 * K, seed=seed) == "hipSuccess"
        hip.synchronize()
        hip.call("hipMemcpy", ctypes.c_void_p(out.ctypes.data), pointer, size, default_direction)
        np.testing.assert_array_equal(out, mirror.expected(1, seed))
    return device_of(pointers[-1])


@both
def test_pinned_managed_and_pooled_memory(rocm):
    target = any_chip("gfx942")
    assert Gpu(target, rocm).call_fresh(other_kinds_of_memory, mirror.code(target)).value == 3


class IpcHandle(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 64)]


def export_memory():
    global exported
    exported = hip.Buffer(np.arange(1 << 19, dtype=np.uint32))
    return bytes(hip.get("hipIpcGetMemHandle", exported.pointer, kind=IpcHandle))


def import_memory(handle, image):
    pointer = hip.get("hipIpcOpenMemHandle", IpcHandle.from_buffer_copy(handle), 1)
    out, _ = hip.run(image, "copy", 1, THREADS, [np.zeros(THREADS, np.uint32), pointer])
    hip.call("hipIpcCloseMemHandle", pointer)
    return out


@both
def test_ipc_between_virtual_gpus(rocm, image):
    handle = Gpu(TARGET, rocm, ROCR_VISIBLE_DEVICES=3).call(export_memory).value
    out = Gpu(TARGET, rocm, ROCR_VISIBLE_DEVICES=2).call_fresh(import_memory, handle, image).value
    np.testing.assert_array_equal(out, np.arange(THREADS))


@both
def test_virtual_memory(rocm, image):
    Gpu(TARGET, rocm).run(compiler.host_program(HERE / "virtual_memory.c", rocm=rocm), image)


def memory_of(device):
    hip.call("hipSetDevice", device)
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    hip.call("hipMemGetInfo", ctypes.byref(free), ctypes.byref(total))
    return free.value, total.value


def fill_a_share():
    def allocate(device):
        hip.call("hipSetDevice", device)
        return hip.status("hipMalloc", ctypes.byref(pointer := ctypes.c_void_p()), size), pointer

    totals = [memory_of(device)[1] for device in range(4)]
    size = ctypes.c_size_t(totals[2] * 3 // 5)
    (first, pointer), (second, _), (other, _) = allocate(2), allocate(2), allocate(1)
    free = memory_of(2)[0]
    hip.call("hipFree", pointer)
    return totals, free, [first, second, other, allocate(2)[0]]


@both
def test_split_memory(rocm):
    whole = Gpu(TARGET, rocm).call(memory_of, 3).value[1]
    outcome = Gpu(TARGET, rocm, ROCSHIM_GPU_MEMORY="split").call_fresh(fill_a_share)
    totals, free, results = outcome.value
    assert outcome.log.count("left of its share of a card. ROCSHIM_GPU_MEMORY=shared") == 1
    assert totals == [pytest.approx(whole / 4, rel=0.01)] * 4
    assert free == pytest.approx(whole / 10, rel=0.05)
    assert results == ["hipSuccess", "hipErrorOutOfMemory", "hipSuccess", "hipSuccess"]


@pytest.mark.parametrize(
    ("settings", "value"),
    [
        ({"ROCSHIM_GPUS": "64"}, "false"),
        ({"ROCSHIM_GPUS": "OFF"}, ""),
        ({"ROCSHIM_GPU_MEMORY": "split"}, ""),
        ({"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.2"}, ""),
        ({"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, "true"),
    ],
)
def test_xla_preallocates_only_by_the_users_choice(settings, value):
    assert Gpu(**settings).run("/bin/bash", "-c", "echo -n $XLA_PYTHON_CLIENT_PREALLOCATE").value == value


def test_rocminfo_lists_them():
    listing = Gpu(TARGET, 7).run(paths.SID / "usr/bin/rocminfo").value
    assert (
        len({line.split()[1] for line in listing.splitlines() if line.split()[:1] == ["Uuid:"] and "GPU-" in line}) == 4
    )
    assert listing.count(f"amdgcn-amd-amdhsa--{TARGET}") == 4
