"""Tests that know nothing of TEST_HARDWARE, for test_hardware.py to run under it."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.shim import mirror
from tests.support import hip, paths, rig
from tests.support.rig import Gpu

LDS = 96 << 10


def bus_ids():
    found = []
    for device in range(hip.get("hipGetDeviceCount", kind=ctypes.c_int).value):
        hip.call("hipDeviceGetPCIBusId", text := ctypes.create_string_buffer(32), len(text), device)
        found.append(text.value.decode())
    return found


def test_spill():
    assert "spilling" in Gpu().call(mirror.run, mirror.code(rig.CHIP), LDS).log


def test_one_card():
    print("one card:", *Gpu(shim=False).call(bus_ids).value)
    assert Gpu().call(bus_ids).value[:1] == Gpu(shim=False).call(bus_ids).value
    assert Gpu().call(mirror.device_property, 3, "real_gpu").value == 0


def test_two_cards():
    print("two cards:", *Gpu(f"{rig.CHIP},{rig.CHIP}", shim=False).call(bus_ids).value)


def test_three_cards():
    Gpu(",".join([rig.CHIP] * 3)).call(bus_ids)


def test_another_chip():
    Gpu("gfx942").call(bus_ids)


def test_in_a_thread():
    with ThreadPoolExecutor() as threads:
        threads.submit(Gpu("gfx90a").call, bus_ids)


def test_another_chips_kernel():
    Gpu().call(mirror.run, mirror.code("gfx1100"), LDS)


def test_a_disguise():
    Gpu(HSA_OVERRIDE_GFX_VERSION="11.0.0").call(bus_ids)


def test_a_setting():
    Gpu(ROCSIM_LDS="256K").call(bus_ids)


def test_statistics():
    assert Gpu().call(mirror.run, mirror.code(rig.CHIP), LDS).dispatches("mirror")


def test_the_preload():
    Gpu(LD_PRELOAD=paths.SIM).run("/bin/true")


def test_the_option():
    Gpu().run(paths.CLI, "run", "--sim", "gfx1100", "true")


def test_a_fault():
    with pytest.raises(rig.WorkerDied):
        Gpu().call_fresh(bus_ids)


@pytest.mark.simulator("it says so")
def test_marked():
    Gpu().call(bus_ids)


def test_no_gpu():
    assert paths.SHIM.exists()
