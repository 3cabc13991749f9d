"""gfx942 code with xf32 instructions, on gfx950."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import compiler, h100, hip, rig

SOURCE = Path(__file__).with_name("xf32.hip")
TILES = {"tiles_of_16": 16, "tiles_of_32": 32, "crowded": 16}


def gfx950(**settings):
    return rig.Gpu("gfx950", rocm=7, ROCSHIM_GPUS="off", **settings)


def code():
    return compiler.kernel(SOURCE, "gfx942", "-w")


def bundle(*flags):
    device = ("-x", "hip", "--cuda-device-only", "-O2", "-w", "-nogpuinc", "-nogpulib", "-include", "bare_hip.h")
    return compiler.clang(
        SOURCE, (*device, "--offload-arch=gfx942:xnack+", "--offload-arch=gfx942:xnack-", *flags), ".hipfb"
    )


def product(image, name):
    grid = (64 // TILES[name],) * 2
    return hip.run(image, name, grid, 64, [h100.A, h100.B, np.zeros_like(h100.A)])[2]


def product_loaded_by(loader, path):
    module = hip.Module.__new__(hip.Module)
    source = bytes(path) if loader == "hipModuleLoad" else path.read_bytes()
    module.handle = hip.get(loader, source, *(0, None, None) * loader.endswith("Ex"))
    buffers = [hip.Buffer(matrix) for matrix in (h100.A, h100.B, np.zeros_like(h100.A))]
    hip.launch(module.function("tiles_of_32"), (2, 2), 64, buffers)
    result = buffers[2].read()
    module.unload()
    return result


def refusal_then_product(image):
    with pytest.raises(hip.HipError, match="hipErrorNotSupported"):
        hip.run(image, "from_fp8", 1, 64, [np.zeros(64, np.float32)])
    return product(image, "tiles_of_16")


@pytest.mark.parametrize("name", TILES)
def test_emulation_matches_the_native_instruction_and_an_h100(name):
    emulated = gfx950().call(product, code(), name).value
    native = rig.Gpu("gfx942", shim=False).call(product, code(), name).value
    assert h100.distance(emulated, native) < 1e-6
    assert h100.distance(emulated, h100.TRITON_PRODUCT) < 1e-6
    assert h100.distance(emulated, h100.EXACT_PRODUCT) > 1e-4


def scaled_product(image, scale):
    return hip.run(image, "tiles_of_16", (4, 4), 64, [h100.A * scale, h100.B / scale, np.zeros_like(h100.A)])[2]


def test_denormal_inputs_count_in_a_kernel_that_flushes_them_elsewhere():
    image, scale = compiler.kernel(SOURCE, "gfx942", "-w", "-fgpu-flush-denormals-to-zero"), np.float32(2**-125)
    assert (abs(h100.A * scale) < np.finfo(np.float32).tiny).mean() > 0.2
    native = rig.Gpu("gfx942", shim=False).call(scaled_product, image, scale).value
    assert h100.distance(native, h100.EXACT_PRODUCT) < 1e-2
    assert h100.distance(gfx950().call(scaled_product, image, scale).value, native) < 1e-6


def test_fp32_keeps_every_bit_of_the_inputs():
    assert (
        h100.distance(gfx950(ROCSHIM_TF32="fp32").call(product, code(), "tiles_of_32").value, h100.EXACT_PRODUCT) < 1e-6
    )


@pytest.mark.parametrize("settings", [{"shim": False}, {"ROCSHIM_TF32": "off"}], ids=["no shim", "off"])
def test_hip_rejects_the_module_otherwise(settings):
    with pytest.raises(hip.HipError, match="hipModuleLoadData"):
        gfx950(**settings).call(product, code(), "tiles_of_16")


@pytest.mark.parametrize("flags", [(), ("--offload-compress",)], ids=["plain", "compressed"])
@pytest.mark.parametrize(
    "loader", ["hipModuleLoad", "hipModuleLoadData", "hipModuleLoadDataEx", "hipModuleLoadFatBinary"]
)
def test_a_bundle_loads(loader, flags):
    assert h100.distance(gfx950().call(product_loaded_by, loader, bundle(*flags)).value, h100.TRITON_PRODUCT) < 1e-6


def test_a_kernel_that_differs_otherwise_is_refused_and_its_neighbours_run():
    outcome = gfx950().call(refusal_then_product, code())
    assert "refused kernel from_fp8, offset 0x" in outcome.log
    assert "`v_cvt_f32_fp8" in outcome.log
    assert h100.distance(outcome.value, h100.TRITON_PRODUCT) < 1e-6


def test_one_kernel_is_emulated_and_spilled():
    far = (160 << 10) // 4 - 1000
    arguments = [h100.A, h100.B, np.zeros_like(h100.A), np.float32([-np.inf]), far]
    outcome = gfx950().call(hip.run, code(), "staged", (2, 2), 64, arguments, lds=4 * (far + h100.B.size))
    assert "spilling" in outcome.log
    assert h100.distance(outcome.value[2], h100.TRITON_PRODUCT) < 1e-6
    assert outcome.value[3] == outcome.value[2].max()
