"""Libraries whose host side chooses a kernel by the device's name, as rocPRIM's does."""

import ctypes

import numpy as np
import pytest

from tests.shim.siblings.test_siblings import BARE, COMPRESSED, linked, one
from tests.support import compiler, hip

HIDDEN = ("-DTUNED", "-fvisibility=hidden")
NOT_SUPPORTED = 801
VALUES = np.arange(256, dtype=np.int32)


def doubled(library):
    buffer = hip.Buffer(VALUES)
    return ctypes.CDLL(str(library)).launch_tuned(buffer.pointer) or buffer.read()


@pytest.mark.parametrize(
    "targets, flags",
    [
        (["gfx1100"], HIDDEN),
        (["gfx1100"], (*HIDDEN, COMPRESSED)),
        (["gfx1100", "gfx1102"], HIDDEN),
        (["gfx1100", "gfx1102"], ("-DTUNED", COMPRESSED)),
    ],
)
def test_the_host_launches_the_instance_that_has_a_body(targets, flags):
    assert np.array_equal(one(rocm=7).call(doubled, linked(targets, 7, *flags)).value, 2 * VALUES)


def test_a_host_with_some_code_for_the_chip_sees_its_name():
    flags = (*BARE, "--offload-arch=gfx1100", "-c", "-fPIC")
    siblings_part = compiler.clang("__device__ int unused;", flags, ".o")
    library = linked(["gfx1102"], 7, *HIDDEN, f"-Wl,{siblings_part}")
    assert np.array_equal(one(rocm=7).call(doubled, library).value, 2 * VALUES)


def test_a_host_that_may_share_the_name_with_others_is_refused():
    outcome = one(rocm=7).call_fresh(doubled, linked(["gfx1100"], 7, "-DTUNED"))
    assert outcome.value == NOT_SUPPORTED
    assert "it was built for gfx1100, and rocPRIM may have shaped its launch for gfx1102" in outcome.log


def doubled_by_each(*libraries):
    return [doubled(each) for each in libraries]


@pytest.mark.parametrize("rocm, flags", [(6, ()), (7, ()), (7, (COMPRESSED,))])
def test_one_host_that_was_told_does_not_vouch_for_another(rocm, flags):
    own_part = compiler.clang("__device__ int unused;", (*BARE, "--offload-arch=gfx1102", "-c", "-fPIC"), ".o")
    told, mixed = (linked(["gfx1100"], rocm, *HIDDEN, *flags, *more) for more in ((), (f"-Wl,{own_part}",)))
    first, second = one(rocm=rocm).call_fresh(doubled_by_each, told, mixed).value
    assert np.array_equal(first, 2 * VALUES) and np.array_equal(second, NOT_SUPPORTED)


def name_seen_by(library):
    hip.library()
    ask = ctypes.CDLL(str(library)).device_name
    ask.restype = ctypes.c_char_p
    return ask().decode()


def test_any_other_host_sees_the_devices_own_name():
    assert one(rocm=7).call(name_seen_by, linked(["gfx1100"], 7)).value == "gfx1102"
