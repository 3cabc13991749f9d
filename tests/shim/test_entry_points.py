"""Every way in which a program can ask HIP for LDS, or ask how much there is."""

import ctypes
import json
import os
import subprocess

import pytest

from scripts.check_api import CARRIES_LDS
from tests.shim import mirror
from tests.shim.mirror import HERE, K
from tests.support import compiler, hip, paths
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu

pytestmark = pytest.mark.parametrize("rocm", ROCM_VERSIONS)


def exports(library):
    listing = subprocess.run(
        ["llvm-nm-22", "-D", "--defined-only", library], capture_output=True, text=True, check=True
    )
    return {line.split()[-1].split("@")[0] for line in listing.stdout.splitlines()}


@pytest.mark.parametrize("way", ["link", "dlsym", "procedure"])
def test_every_entry_point(rocm, way):
    gpu = Gpu(rocm=rocm)
    outcome = gpu.run(compiler.host_program(HERE / "entry_points.c", f'-DCHIP="{CHIP}"', rocm=rocm), way, mirror.code())
    wanted = set(filter(CARRIES_LDS.search, exports(gpu.environment()["HIP_LIBRARY"])))
    assert set(outcome.value.split()) == wanted
    assert wanted <= exports(paths.SHIM)


def test_every_entry_point_refuses_a_grid_that_no_packet_holds(rocm, tmp_path):
    program = compiler.host_program(HERE / "entry_points.c", f'-DCHIP="{CHIP}"', rocm=rocm)
    outcome = Gpu(rocm=rocm, ROCSHIM_REPORT=tmp_path / "report").run(program, "long", mirror.code())
    kernels = json.loads((tmp_path / "report").read_text())["kernels"]
    assert [(each["name"], each["launches"]) for each in kernels if each["refusal"]] == [("mirror", int(outcome.value))]
    assert outcome.log.count("refused kernel mirror: its grid has 4294967296 work-items along x") == 1
    assert len(outcome.dispatches("mirror")) == 2


def launch_grids(image, shapes):
    function, out = hip.Module(image).function("mirror"), mirror.output()
    for grid, block in shapes:
        hip.launch(function, grid, block, [out, 1024, 1], 4 * K)
    hip.synchronize()


def test_the_longest_grids_that_a_packet_holds_are_launched(rocm):
    shapes = [((2**32 - 1) // 255, 255), ((2**20, 2**15), 256)]
    outcome = Gpu(rocm=rocm, ROCSIM_EXECUTE=0).call_fresh(launch_grids, mirror.code(), shapes)
    assert len(outcome.dispatches("mirror")) == 2 and not outcome.log


def launch_a_long_grid(image):
    function, out = hip.Module(image).function("mirror"), mirror.output(2)
    status = mirror.launch_status(function, out, 4 * K, blocks=2**32 // mirror.THREADS + 2, seed=7)
    hip.status("hipGetLastError")
    return status, status == "hipSuccess" and out.read().tolist()


def test_with_its_switch_off_a_long_grid_fares_as_without_the_shim(rocm):
    switched_off = Gpu(rocm=rocm, ROCSHIM_GRIDS="off").call_fresh(launch_a_long_grid, mirror.code())
    assert switched_off.value == Gpu(rocm=rocm, shim=False).call_fresh(launch_a_long_grid, mirror.code()).value
    assert switched_off.value[1] in (False, mirror.expected(2, 7).tolist()) and not switched_off.log


@pytest.mark.parametrize("direct_dispatch", [1, 0])
def test_hip_program_with_a_replayed_graph(rocm, direct_dispatch):
    program = compiler.program(HERE / "triple_chevron.hip", CHIP, rocm=rocm)
    outcome = Gpu(rocm=rocm, AMD_DIRECT_DISPATCH=direct_dispatch).run(program)
    assert len(outcome.dispatches("mirror")) == 7
    assert not outcome.dispatches("mirror_both")
    assert outcome.log.count("kernel mirror needs 98304 bytes of LDS, 32768 over the GPU's 65536") == 1
    assert "run slower" in outcome.log
    if direct_dispatch:
        assert outcome.value.split() == ["hipErrorNotSupported", "hipErrorInvalidConfiguration", "hipSuccess"]
    assert "refused kernel mirror_both: its grid has 4294967552 work-items along x" in outcome.log


def compile_at_run_time_and_run(source):
    rtc = ctypes.CDLL(os.environ["HIP_LIBRARY"].replace("libamdhip64", "libhiprtc"))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert rtc.hiprtcCreateProgram(ctypes.byref(program), source, b"mirror.hip", 0, None, None) == 0
    assert rtc.hiprtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(f"--offload-arch={CHIP}".encode())) == 0
    assert rtc.hiprtcGetCodeSize(program, ctypes.byref(size)) == 0
    image = ctypes.create_string_buffer(size.value)
    assert rtc.hiprtcGetCode(program, image) == 0
    mirror.run(image.raw, 96 * K)


def test_hiprtc_program(rocm):
    Gpu(rocm=rocm).call(compile_at_run_time_and_run, (HERE / "kernels.hip").read_bytes())


def look_up(name):
    """Whether the global scope and HIP itself have `name`, before and after HIP is opened."""
    before = hasattr(ctypes.CDLL(None), name)
    return before, hasattr(hip.library(), name), hasattr(ctypes.CDLL(None), name)


def test_a_function_that_hip_lacks_is_not_found(rocm):
    assert Gpu(rocm=rocm).call_fresh(look_up, "hipLaunchKernelExC").value == (False, rocm == 7, rocm == 7)
