"""Code that was built only for a sibling of the GPU: in modules, in fat binaries, and as `rocshim check` sees it."""

import _ctypes
import ctypes
import json
from pathlib import Path

import numpy as np
import pytest

from tests.cli.command import rocshim_json
from tests.support import compiler, hip, runtimes
from tests.support.rig import Gpu

SOURCE = Path(__file__).with_name("kernels.hip")
BARE = ("-x", "hip", "-O2", "-w", "-nogpuinc", "-nogpulib", "-include", "bare_hip.h")
VALUES = np.arange(256, dtype=np.int32) ** 2
MIRRORED = 5 * VALUES[::-1]
OWN_CODE_ADDS = 1000
COMPRESSED = "--offload-compress"

# One process has a GPU of each chip, so HIP opens each fat binary for all of them at once.
# A ROCr with assertions, such as Debian's, aborts on gfx1033 and gfx1035.
OLD_CHIPS = ("gfx1031", "gfx1033", "gfx1035", "gfx1036", "gfx1101", "gfx1102", "gfx1150", "gfx1151")
NEW_CHIPS = ("gfx1032", "gfx1034", "gfx1103", "gfx1152", "gfx1153", "gfx950", "gfx1100")
CHIPS = {6: OLD_CHIPS, 7: NEW_CHIPS}
SIBLINGS = ("gfx1030", "gfx1100", "gfx942")


def many(rocm):
    return Gpu(",".join(CHIPS[rocm]), rocm=rocm, ROCSHIM_GPUS="off")


def one(chip="gfx1102", **settings):
    return Gpu(chip, ROCSHIM_GPUS="off", **settings)


def code(target="gfx1100"):
    return compiler.kernel(SOURCE, target, "-w")


def bundle(targets, *flags):
    return compiler.clang(SOURCE, (*BARE, "--cuda-device-only", *architectures(targets), *flags), ".hipfb")


def architectures(targets):
    return [f"--offload-arch={target}" for target in targets]


def linked(targets, rocm, *flags, kind=("-shared", "-fPIC")):
    link = ("-x", "none", str(runtimes.get(rocm).hip), "-fuse-ld=lld", "-Wl,--allow-shlib-undefined")
    return compiler.clang(
        SOURCE, (*BARE, "-DLINKED", "-no-hip-rt", *architectures(targets), *kind, *flags), ".out", link
    )


def on_each_device(function, *arguments):
    results = []
    for device in range(hip.get("hipGetDeviceCount", kind=ctypes.c_int).value):
        hip.call("hipSetDevice", device)
        results.append(function(*arguments))
    return results


def module_mirror(image):
    return hip.run(image, "mirror", 1, 256, [VALUES])[0]


def linked_launch(library, name="launch_mirror", values=VALUES):
    buffer = hip.Buffer(values)
    return getattr(ctypes.CDLL(str(library)), name)(buffer.pointer) or buffer.read()


def shown_name():
    properties, device = ctypes.create_string_buffer(4096), hip.get("hipGetDevice", kind=ctypes.c_int)
    hip.call("hipGetDevicePropertiesR0600", properties, device)
    return properties.raw[properties.raw.index(b"gfx", 256) :].split(b"\0")[0].split(b":")[0].decode()


@pytest.mark.parametrize("rocm, flags", [(6, ()), (7, ()), (7, (COMPRESSED,))])
def test_a_module_runs_on_every_sibling(rocm, flags):
    results = many(rocm).call(on_each_device, module_mirror, bundle(SIBLINGS, *flags)).value
    assert np.array_equal(results, [MIRRORED] * len(CHIPS[rocm]))


@pytest.mark.parametrize("rocm, flags", [(6, ()), (7, ()), (7, (COMPRESSED,))])
def test_a_fat_binary_runs_on_every_sibling(rocm, flags):
    results = many(rocm).call(on_each_device, linked_launch, linked(SIBLINGS, rocm, *flags)).value
    assert np.array_equal(results, [MIRRORED] * len(CHIPS[rocm]))


@pytest.mark.parametrize("rocm", CHIPS)
def test_each_device_keeps_its_name(rocm):
    assert many(rocm).call(on_each_device, shown_name).value == list(CHIPS[rocm])


@pytest.mark.parametrize("flags", [(), (COMPRESSED,)])
def test_a_chip_takes_its_own_or_generic_code_first(flags):
    targets, flags = (*SIBLINGS, "gfx1034", "gfx11-generic"), ("-mcode-object-version=6", *flags)
    expected = [MIRRORED + OWN_CODE_ADDS * (chip in ("gfx1034", "gfx1103", "gfx1152", "gfx1153")) for chip in NEW_CHIPS]
    assert np.array_equal(many(7).call(on_each_device, module_mirror, bundle(targets, *flags)).value, expected)
    assert np.array_equal(many(7).call(on_each_device, linked_launch, linked(targets, 7, *flags)).value, expected)


@pytest.mark.parametrize("rocm, flags", [(6, ()), (7, (COMPRESSED,))])
def test_a_program_runs_its_original_code_and_is_counted(rocm, flags, tmp_path):
    program, report = linked(["gfx1100"], rocm, *flags, kind=["-DPROGRAM"]), tmp_path / "report.json"
    outcome = Gpu("gfx1103", rocm=rocm, ROCSHIM_REPORT=report).run(program)
    assert np.array_equal(np.int32(outcome.value.split()), MIRRORED)
    assert outcome.log == ""
    summary = json.loads(report.read_text())
    assert (summary["counters"]["sibling_launches"], summary["counters"]["rewritten_kernels"]) == (1, 0)
    rows = [(row["name"], row["target"], row["built_for"], row["emulations"]) for row in summary["kernels"]]
    assert rows == [("mirror", "gfx1103", "gfx1100", ["sibling"])]


def squares_on_gfx950(library, values):
    hip.call("hipSetDevice", NEW_CHIPS.index("gfx950"))
    return linked_launch(library, "launch_squares", values)


def test_linked_xf32_is_emulated_on_gfx950():
    values = np.float32([1.5 + 2**-20, *[0] * 64])
    assert np.all(many(7).call(squares_on_gfx950, linked(SIBLINGS, 7), values).value[1:] == 8 * 1.5**2)


def library_mirror(loader, source, loaded_on=0, used_on=0):
    hip.call("hipSetDevice", loaded_on)
    library = hip.get(loader, source, None, None, 0, None, None, 0)
    hip.call("hipSetDevice", used_on)
    kernel, buffer = hip.get("hipLibraryGetKernel", library, b"mirror"), hip.Buffer(VALUES)
    hip.launch(kernel, 1, 256, [buffer])
    result = buffer.read()
    hip.call("hipLibraryUnload", library)
    return result


def test_a_bare_object_loads_as_a_library():
    path = code("gfx1030")
    for loader, source in (("hipLibraryLoadData", path.read_bytes()), ("hipLibraryLoadFromFile", bytes(path))):
        assert np.array_equal(many(7).call(library_mirror, loader, source).value, MIRRORED)


@pytest.mark.parametrize("user", ["gfx1100", "gfx1152"])
def test_a_library_serves_the_device_that_first_uses_it(user):
    devices = NEW_CHIPS.index("gfx1103"), NEW_CHIPS.index(user)
    for path in (code(), bundle(SIBLINGS, COMPRESSED)):
        assert np.array_equal(
            many(7).call(library_mirror, "hipLibraryLoadData", path.read_bytes(), *devices).value, MIRRORED
        )


@pytest.mark.parametrize("chip", ["gfx1102", "gfx1151"])  # only the first pads its initial SGPRs as gfx1100 does
def test_it_can_spill_too(chip):
    outcome = one(chip).call(hip.run, code(), "far_mirror", 1, 256, [VALUES, 20000], lds=4 * 20256)
    assert "spilling" in outcome.log
    assert np.array_equal(outcome.value[0], VALUES[::-1])


def test_a_kernel_with_samples_is_mended_as_check_foretells(tmp_path):
    gpu = one("gfx1151", ROCSHIM_REPORT=tmp_path / "report.json")
    assert np.array_equal(gpu.call_fresh(hip.run, code(), "may_sample", 1, 256, [VALUES, 0]).value[0], 3 * VALUES)
    (ran,) = json.loads((tmp_path / "report.json").read_text())["kernels"]
    (checked,) = rocshim_json("check", code(), "-t", "gfx1151", "-k", "may_sample")["kernels"]
    assert (ran["samples"], ran["emulations"], checked["emulations"]) == (1, *[["samples", "sibling"]] * 2)


def hungry(image, sizes):
    function, results = hip.Module(image).function("hungry"), []
    for size in sizes:
        buffer = hip.Buffer(np.arange(size, dtype=np.int32))
        try:
            hip.launch(function, 1, size, [buffer])
            results.append(np.array_equal(buffer.read(), 7 * np.arange(size)))
        except hip.HipError as error:
            results.append(str(error).split()[-1])
    return results


def test_a_workgroup_that_the_registers_cannot_hold_is_refused_as_check_foretells():
    outcome = one().call(hungry, code(), [640, 641, 1024, 64])
    assert outcome.value == [True, "hipErrorNotSupported", "hipErrorNotSupported", True]
    rows = {row["kernel"]: row for row in rocshim_json("check", code(), "-t", "gfx1102", status=1)["kernels"]}
    cause = rows["hungry"]["refusal"]["cause"]
    assert "184 VGPRs" in cause and "640 work-items" in cause
    assert f"refused kernel hungry: {cause}" in outcome.log
    assert (rows["mirror"]["emulations"], rows["mirror"]["refusal"]) == (["sibling"], None)


def hungry_on(chip, image):
    hip.call("hipSetDevice", OLD_CHIPS.index(chip))
    return hungry(image, [1024])


@pytest.mark.parametrize("chip", ["gfx1101", "gfx1151"])
def test_a_chip_with_as_many_registers_holds_it(chip):
    assert many(6).call(hungry_on, chip, code()).value == [True]
    assert rocshim_json("check", code(), "-t", chip)["refused"] == 0


@pytest.mark.simulator("a card would hang")
def test_a_blind_override_faults_on_the_software_gpu():
    gpu = Gpu("gfx1102", shim=False, HSA_OVERRIDE_GFX_VERSION="11.0.0")
    assert gpu.call(hungry, code(), [640]).value == [True]
    with pytest.raises(Exception, match="more registers than a compute unit has"):
        gpu.call(hungry, code(), [641])


def test_check_reads_a_fat_binary_as_the_shim_does():
    library = linked(SIBLINGS, 7, COMPRESSED)
    for chip, sibling, emulation in (("gfx1035", "gfx1030", "sibling"), ("gfx950", "gfx942", "tf32")):
        rows = rocshim_json("check", library, "-t", chip, "-k", "mirror")["kernels"]
        assert {(row["target"], *row["emulations"]) for row in rows} == {(sibling, emulation)}


def test_check_passes_over_a_siblings_files_where_the_chip_has_its_own(tmp_path):
    for chip in ("gfx1100", "gfx1102"):
        (tmp_path / f"kernels_{chip}.co").write_bytes(code(chip).read_bytes())
    for chip, taken in (("gfx1102", "gfx1102"), ("gfx1103", "gfx1100")):
        assert [row["target"] for row in rocshim_json("check", tmp_path, "-t", chip, "-k", "mirror")["kernels"]] == [
            taken
        ]


def launch_after_replacing(library, other):
    hip.library()
    ctypes.CDLL(str(library))
    if other:
        other.replace(library)
    before = Path("/proc/self/maps").read_text().count(str(library))
    return linked_launch(library), Path("/proc/self/maps").read_text().count(str(library)) - before


@pytest.mark.parametrize("is_replaced", [False, True])
def test_the_copy_maps_the_librarys_file_unless_that_was_replaced(is_replaced, tmp_path):
    (library := tmp_path / "library.so").write_bytes(linked(SIBLINGS, 7).read_bytes())
    (other := tmp_path / "other.so").write_bytes(bytes(library.stat().st_size))
    result, new_mappings = one(rocm=7).call_fresh(launch_after_replacing, library, is_replaced and other).value
    assert np.array_equal(result, MIRRORED)
    assert new_mappings == (not is_replaced)


def launch_after_emptying(first, second):
    hip.library()
    handle = ctypes.CDLL(str(first))
    buffer = hip.Buffer(VALUES)
    assert handle.launch_mirror(buffer.pointer) == 0 and np.array_equal(buffer.read(), MIRRORED)
    _ctypes.dlclose(handle._handle)
    first.write_bytes(b"")
    return linked_launch(second)


def test_the_file_of_a_closed_library_may_be_overwritten(tmp_path):
    for library in (libraries := [tmp_path / "first.so", tmp_path / "second.so"]):
        library.write_bytes(linked(SIBLINGS, 7).read_bytes())
    assert np.array_equal(one(rocm=7).call_fresh(launch_after_emptying, *libraries).value, MIRRORED)


def test_off_leaves_it_to_hip():
    gpu = one(ROCSHIM_SIBLINGS="off")
    with pytest.raises(hip.HipError, match="hipModuleLoadData"):
        gpu.call(module_mirror, code())
    assert gpu.call(linked_launch, linked(SIBLINGS, gpu.rocm)).value in range(1, 1000)


@pytest.mark.parametrize("target", ["gfx1030", "gfx1101"])
def test_no_other_chips_code_is_taken(target):
    with pytest.raises(hip.HipError, match="hipModuleLoadData"):
        one().call(module_mirror, code(target))
