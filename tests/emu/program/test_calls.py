"""Calls through pointers into other code objects, under real HIP and against the CPU."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

from tests.support import compiler, hip, rig

SOURCE = Path(__file__).with_name("calls.hip")
THREADS = 128
NAMES = ("tile", "plain", "tail", "frames", "flat", "atomic", "ask_tile", "unreadable")
FAR, SPILLED, SMALL = 20000, 96 << 10, 1024
OWN, OTHER = 0, 1
DROPPING = [("gfx1100", 32), ("gfx1100", 64), ("gfx1030", 32), ("gfx1030", 64), ("gfx90a", 64)]
ALL = [*DROPPING, ("gfx1201", 32), ("gfx1201", 64), ("gfx942", 64), ("gfx950", 64)]

# The functions for even threads, for odd ones and for calls that are passed on, each with its module; then the tile's.
KINDS = {
    "a call": ((OTHER, "plain"), (OWN, "plain"), (OWN, "plain"), OWN),
    "a flat pointer": ((OTHER, "flat"), (OTHER, "plain"), (OWN, "plain"), OWN),
    "an atomic": ((OWN, "flat"), (OTHER, "atomic"), (OWN, "plain"), OWN),
    "a tail call out": ((OWN, "tail"), (OWN, "frames"), (OTHER, "flat"), OWN),
    "a tail call back": ((OTHER, "tail"), (OTHER, "tail"), (OWN, "atomic"), OWN),
    "a call back from several frames": ((OTHER, "frames"), (OTHER, "frames"), (OWN, "flat"), OWN),
    "a virtual function": ((OWN, "ask_tile"), (OTHER, "ask_tile"), (OWN, "plain"), OTHER),
}


def image(target, number, *flags, wave=None):
    size = ["-mwavefrontsize64"] if wave == 64 else []
    return compiler.kernel(SOURCE, target, f"-DMODULE={number}", "-w", *size, *flags)


def gpu(target, **settings):
    return rig.Gpu(target, **{"ROCSHIM_GPUS": "off", **settings})


def bias_of(place):
    return 7 + 50 * place


def expected(target, kind, numbers, own_atomics):
    """What `use` leaves in `out` and in `largest`."""
    even, odd, onward, tile = kind
    raised, out = [], []

    def run(function, x):
        nonlocal word
        place, name = function
        if name == "tail":
            return run(onward, x + numbers[place])
        if name == "frames":
            return (run(function, x - 1) if x % 4 else run(onward, x)) + x + x % 5
        if name == "ask_tile":
            return x * x + run((tile, "flat"), 0)
        if name == "flat":
            word += numbers[place]
            return word + x
        if name == "atomic":
            raised.append(x)
            return x + numbers[place]
        return x * numbers[place] + bias_of(place)

    for thread in range(THREADS):
        word = 1000 * thread
        result = run(odd if thread % 2 else even, thread)
        out.append(result + word)
    combine = sum if target == "gfx90a" else max
    return out, [combine([0, *raised]), *[combine(range(THREADS)) * own_atomics] * 2]


class Loaded:
    def __init__(self, code, place):
        self.module = hip.Module(code)
        self.place = place

    def offer(self, stream=None):
        out = host_array(np.uint64, len(NAMES), flags=0x80000000)  # not coherent, so no atomic is at risk
        hip.launch(self.module.function("offer"), 1, 1, [address_of(out), bias_of(self.place)], stream=stream)
        hip.call("hipStreamSynchronize", stream)
        self.addresses = dict(zip(NAMES, out.tolist(), strict=True))
        return self


def host_array(dtype, count, flags=0):
    size = np.dtype(dtype).itemsize * count
    pointer = hip.get("hipHostMalloc", ctypes.c_size_t(size), ctypes.c_uint(flags))
    array = np.frombuffer((ctypes.c_char * size).from_address(pointer.value), dtype)
    array[:] = 0
    return array


def address_of(array):
    return ctypes.c_void_p(array.ctypes.data)


def choice(modules, kind):
    return [*(modules[place].addresses[name] for place, name in kind[:3]), modules[kind[3]].addresses["tile"]]


def use(modules, kernel, kind, lds, pinned):
    out, chosen = hip.Buffer(np.zeros(THREADS, np.uint32)), hip.Buffer(np.uint64(choice(modules, kind)))
    largest = host_array(np.float32, 3) if pinned else hip.Buffer(np.zeros(3, np.float32))
    arguments = [chosen, out, address_of(largest) if pinned else largest, FAR if lds == SPILLED else 100, None]
    hip.launch(modules[OWN].module.function(kernel), 1, THREADS, arguments, lds)
    hip.synchronize()
    result = out.read().tolist(), (largest if pinned else largest.read()).tolist()
    if pinned:
        hip.call("hipHostFree", address_of(largest))
    return result


def use_all(images, kernel, kinds, lds, pinned):
    modules = [Loaded(code, place).offer() for place, code in enumerate(images)]
    try:
        return [use(modules, kernel, kind, lds, pinned) for kind in kinds]
    finally:
        for loaded in modules:
            loaded.module.unload()


def check(machine, images, kernel, kinds, lds, pinned, numbers=(1, 2)):
    outcome = machine.call(use_all, images, kernel, list(kinds), lds, pinned)
    assert outcome.value == [expected(machine.targets, kind, numbers, kernel != "use") for kind in kinds]
    return outcome.log


@pytest.mark.parametrize(("target", "wave"), ALL)
def test_callees_in_another_module_are_spilled_and_emulated_with_their_caller(target, wave):
    images = [image(target, number, wave=wave) for number in (1, 2)]
    lds = SPILLED if target != "gfx950" else SMALL
    machine = gpu(target, **({"ROCSHIM_LDS_RESIDENT": 512} if target == "gfx950" else {}))
    log = check(machine, images, "use_and_raise", KINDS.values(), lds, pinned=True)
    assert "spilling" in log
    assert "kernel use_and_raise calls" not in log
    if (target, wave) in DROPPING:
        assert "use_and_raise" not in check(machine, images, "use_and_raise", KINDS.values(), SMALL, pinned=True)


@pytest.mark.parametrize("lds", [SMALL, SPILLED])
def test_a_kernel_whose_own_module_has_no_function_and_no_atomic(lds):
    def alone(kind):
        return (*((OTHER, name) for _, name in kind[:3]), OTHER)

    images = [image("gfx1100", 1, "-DEMPTY"), image("gfx1100", 2)]
    check(gpu("gfx1100"), images, "use", [alone(kind) for kind in KINDS.values()], lds, pinned=True)


def test_the_test_kernels_need_the_emulation():
    images = [image("gfx1100", number) for number in (1, 2)]
    outcome = gpu("gfx1100", ROCSHIM_ATOMICS="off").call(use_all, images, "use", [KINDS["an atomic"]], SMALL, True)
    out, largest = expected("gfx1100", KINDS["an atomic"], (1, 2), False)
    assert outcome.value[0][0] == out
    assert outcome.value[0][1] != largest


def test_gfx942_code_on_gfx950_calls_xf32_in_another_such_module():
    kind = ((OTHER, "plain"), (OTHER, "plain"), (OWN, "plain"), OWN)
    images = [image("gfx942", 1), image("gfx942", 2, "-DXF32")]
    log = check(gpu("gfx950", ROCSHIM_LOG="info"), images, "use", [kind], SMALL, pinned=False)
    assert "kernel use: 1 xf32 instructions are emulated" in log


def use_natively_beside(own, other):
    """The kernel's own function, before, while and after the other module is loaded."""
    modules, kind = [Loaded(own, OWN).offer()], [*[(OWN, "plain")] * 3, OWN]
    results = [use(modules, "use", kind, SMALL, False)]
    loaded = Loaded(other, OTHER).offer()
    try:
        results.append(use(modules, "use", kind, SMALL, False))
    except hip.HipError as error:
        results.append(str(error))
    modules[OWN].offer()
    loaded.module.unload()
    results.append(use(modules, "use", kind, SMALL, False))
    modules[OWN].module.unload()
    return results


@pytest.mark.parametrize("flags", [[], ["-DXF32"]])
def test_a_gfx950_kernel_is_refused_while_it_could_call_gfx942_code_that_differs(flags):
    outcome = gpu("gfx950").call(use_natively_beside, image("gfx950", 1), image("gfx942", 2, *flags))
    right = expected("gfx950", [*[(OWN, "plain")] * 3, OWN], (1, 2), False)
    assert outcome.value == [right, "hipModuleLaunchKernel: hipErrorNotSupported" if flags else right, right]


def use_copy_on_second_device(code, kinds):
    hip.call("hipSetDevice", 1)
    hip.call("hipDeviceEnablePeerAccess", 0, 0)
    other = Loaded(code, OTHER).offer()
    hip.call("hipSetDevice", 0)
    hip.call("hipDeviceEnablePeerAccess", 1, 0)
    return [use([Loaded(code, OWN).offer(), other], "use", kind, SPILLED, True) for kind in kinds]


def test_another_devices_copy_of_the_module_keeps_its_own_globals():
    kinds = [KINDS["a call"], KINDS["a virtual function"]]
    outcome = gpu("gfx1100", ROCSHIM_GPUS=2).call_fresh(use_copy_on_second_device, image("gfx1100", 1), kinds)
    assert outcome.value == [expected("gfx1100", kind, (1, 1), False) for kind in kinds]


def use_between_loads(own, others, kind, lds):
    modules = [Loaded(own, OWN).offer()] * 2
    use(modules, "use", kind, lds, True)
    results = []
    for other in others:
        modules[OTHER] = Loaded(other, OTHER).offer()
        results.append(use(modules, "use", kind, lds, True))
        modules[OTHER].module.unload()
    modules[OWN].module.unload()
    return results


@pytest.mark.parametrize("lds", [SMALL, SPILLED])
def test_modules_that_come_and_go_after_the_rewrite(lds):
    kind, others = KINDS["an atomic"], [image("gfx1100", 2), image("gfx1100", 3)]
    outcome = gpu("gfx1100").call(use_between_loads, image("gfx1100", 1), others, kind, lds)
    assert outcome.value == [expected("gfx1100", kind, (1, number), False) for number in (2, 3)]


def use_one_loaded_during_the_launch(own, other, kind, lds, kernel="use_and_raise"):
    modules = [Loaded(own, OWN).offer()]
    waiting, free = (hip.get("hipStreamCreateWithFlags", 1) for _ in range(2))
    out, largest = host_array(np.uint32, THREADS), host_array(np.float32, 3)
    chosen, go = host_array(np.uint64, 4), host_array(np.uint32, 1)
    arguments = [address_of(chosen), address_of(out), address_of(largest), 100, address_of(go)]
    hip.launch(modules[OWN].module.function(kernel), 1, THREADS, arguments, lds, waiting)
    try:
        modules.append(Loaded(other, OTHER).offer(free))
        chosen[:] = choice(modules, kind)
    finally:
        go[0] = 1
    hip.synchronize()
    return out.tolist(), largest.tolist()


def use_while_another_is_unloaded(own, other, kind):
    modules = [Loaded(own, OWN).offer(), Loaded(other, OTHER).offer()]
    out, largest = host_array(np.uint32, THREADS), host_array(np.float32, 3)
    chosen, go = host_array(np.uint64, 4), host_array(np.uint32, 1)
    chosen[:] = choice(modules, kind)
    arguments = [address_of(chosen), address_of(out), address_of(largest), FAR, address_of(go)]
    stream = hip.get("hipStreamCreateWithFlags", 1)
    for _ in range(2):  # the second has not started
        hip.launch(modules[OWN].module.function("use"), 1, THREADS, arguments, SPILLED, stream)
    try:
        modules[OTHER].module.unload()
    finally:
        go[0] = 1
    hip.synchronize()
    return out.tolist(), largest.tolist()


@pytest.mark.parametrize("rocm", rig.ROCM_VERSIONS)
def test_launches_outlast_a_module_that_they_do_not_call(rocm):
    kind = ((OWN, "flat"), (OWN, "tail"), (OWN, "plain"), OWN)
    images = image("gfx1100", 1), image("gfx1100", 2)
    outcome = gpu("gfx1100", rocm=rocm).call_fresh(use_while_another_is_unloaded, *images, kind)
    assert outcome.value == expected("gfx1100", kind, (1, 2), False)


def test_a_module_that_is_loaded_during_the_launch_is_called_as_it_is():
    kind = ((OWN, "tail"), (OTHER, "flat"), (OTHER, "plain"), OWN)
    images = image("gfx1100", 1), image("gfx1100", 2)
    outcome = gpu("gfx1100").call_fresh(use_one_loaded_during_the_launch, *images, kind, SMALL)
    assert outcome.value == expected("gfx1100", kind, (1, 2), True)


@pytest.mark.parametrize("kernel", ["use", "use_and_raise"])
def test_its_atomics_make_that_an_error(kernel):
    kind = (*[(OTHER, "atomic")] * 3, OWN)
    images = image("gfx1100", 1, "-DEMPTY"), image("gfx1100", 2)
    with pytest.raises(hip.HipError, match="hipDeviceSynchronize: hipErrorNotSupported") as refused:
        gpu("gfx1100").call_fresh(use_one_loaded_during_the_launch, *images, kind, SMALL, kernel)
    assert f"kernel {kernel}: it ran, and was handed a function that was loaded after its launch" in refused.value.log


def test_the_trap_of_a_spilled_kernel_that_calls_such_a_module_is_explained():
    images = image("gfx1100", 1), image("gfx1100", 2)
    with pytest.raises((rig.WorkerDied, hip.HipError)) as stopped:
        gpu("gfx1100").call_fresh(use_one_loaded_during_the_launch, *images, KINDS["a flat pointer"], SPILLED)
    said = getattr(stopped.value, "log", str(stopped.value))
    assert "kernel use_and_raise calls through pointers" in said
    assert "stops with a trap" in said


@pytest.mark.parametrize(("target", "wave"), DROPPING)
def test_a_function_that_cannot_be_rewritten_costs_the_others_nothing(target, wave):
    images = [image(target, 1, wave=wave), image(target, 2, "-DUNREADABLE", wave=wave)]
    check(gpu(target), images, "use_and_raise", KINDS.values(), SMALL, pinned=True)


STUBBORN = [*[(OTHER, "unreadable")] * 3, OWN]


@pytest.mark.parametrize(("target", "wave"), DROPPING)
def test_calling_such_a_function_is_an_error_if_it_has_atomics(target, wave):
    images = [image(target, 1, wave=wave), image(target, 2, "-DSTUBBORN=atomic", wave=wave)]
    with pytest.raises(hip.HipError, match="hipDeviceSynchronize: hipErrorNotSupported") as refused:
        check(gpu(target), images, "use", [STUBBORN], SMALL, pinned=True)
    assert "kernel use: it ran, and called a function of another code object that cannot be" in refused.value.log


def test_and_not_if_it_has_none():
    images = [image("gfx1100", 1), image("gfx1100", 2, "-DSTUBBORN=plain")]
    outcome = gpu("gfx1100").call(use_all, images, "use_and_raise", [STUBBORN], SMALL, True)
    assert outcome.value == [expected("gfx1100", [*[(OTHER, "plain")] * 3, OWN], (1, 2), True)]


def test_a_kernel_that_must_spill_is_refused_if_its_callees_cannot_be_rewritten():
    images = [image("gfx1100", 1), image("gfx1100", 2, "-DUNREADABLE")]
    with pytest.raises(hip.HipError, match="hipErrorNotSupported") as refused:
        check(gpu("gfx1100"), images, "use", [KINDS["a call"]], SPILLED, pinned=False)
    assert "refused kernel use" in refused.value.log
    assert "other code objects" in refused.value.log


def test_rccls_functions_keep_no_kernel_from_spilling():
    like_rccl = image("gfx1100", 2, "-DUNREADABLE", "-Duse_and_raise=ncclDevKernel_Generic_1")
    own_functions = (OWN, "ask_tile"), (OWN, "flat"), (OWN, "plain"), OWN
    log = check(gpu("gfx1100"), [image("gfx1100", 1), like_rccl], "use", [own_functions], SPILLED, pinned=False)
    assert "calls through pointers" not in log


def call_directly_beside(own, other, turns):
    loaded = Loaded(other, OTHER).offer()
    out = hip.run(own, "call_directly", 1, THREADS, [np.zeros(THREADS, np.uint32), FAR, turns], lds=SPILLED)[0]
    loaded.module.unload()
    return out


@pytest.mark.parametrize("target", ["gfx1100", "gfx90a"])
def test_one_with_only_direct_calls_is_not(target):
    def after(turns, thread):
        x = thread
        for _ in range(turns):
            i = 0
            while i < x % 3:
                x, i = x + ((thread + x) ^ (thread + x + 1)), i + 1
            x += 1
        return x

    outcome = gpu(target).call(call_directly_beside, image(target, 1), image(target, 2, "-DUNREADABLE"), 4)
    assert outcome.value.tolist() == [after(4, thread) for thread in range(THREADS)]


@pytest.mark.parametrize("pinned", [False, True])
def test_a_kernel_that_fits_is_not_spilled_if_its_callees_cannot_be_rewritten(pinned):
    images = [image("gfx1100", 1), image("gfx1100", 2, "-DUNREADABLE")]
    machine = gpu("gfx1100", ROCSHIM_LDS_RESIDENT=512)
    assert "is not spilled" in check(machine, images, "use_and_raise", [KINDS["a flat pointer"]], SMALL, pinned)
