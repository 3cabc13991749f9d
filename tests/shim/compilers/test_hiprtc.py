"""Static LDS in hipRTC."""

import ctypes
import os
import shutil

import pytest

from tests.shim import mirror
from tests.shim.compilers.sources import LIMIT_ERROR, PRIVATE_ARRAY, run_fixed, with_static
from tests.shim.mirror import K
from tests.support import hip, runtimes
from tests.support.rig import CHIP, Gpu

RELAY = "int relay(int (*call)(void *, int, void *), void *a, int b, void *c) { return call(a, b, c) ? 1 : 0; }"


def library():
    return ctypes.CDLL(os.environ["HIP_LIBRARY"].replace("libamdhip64", "libhiprtc"))


def compile_now(source, *options, through=None):
    """The code object, which is empty after a failure, and the log."""
    rtc, product = library(), "Bitcode" if "-fgpu-rdc" in options else "Code"
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert rtc.hiprtcCreateProgram(ctypes.byref(program), source.encode(), b"k.hip", 0, None, None) == 0
    options = [option.encode() for option in (f"--offload-arch={CHIP}", *options)]
    arguments = program, len(options), (ctypes.c_char_p * len(options))(*options)
    call = rtc.hiprtcCompileProgram
    failed = ctypes.CDLL(through).relay(call, *arguments) if through else call(*arguments)

    def fetch(what):
        getattr(rtc, f"hiprtcGet{what}Size")(program, ctypes.byref(size))
        getattr(rtc, f"hiprtcGet{what}")(program, found := ctypes.create_string_buffer(size.value + 1))
        return found.raw[:-1]

    return b"" if failed else fetch(product), fetch("ProgramLog").rstrip(b"\0").decode()


def compile_and_run(size):
    image, log = compile_now(with_static(size))
    run_fixed(image)
    return log, mirror.counter("large_lds_compiles")


def test_it_accepts_what_the_device_shows():
    assert Gpu(rocm=7).call_fresh(compile_and_run, 160 * K).value == ("", 1)


def link_and_run(size):
    rtc, state, code, length = library(), ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
    bitcode, as_bitcode = compile_now(with_static(size), "-fgpu-rdc")[0], 100
    hip.call("hipInit", 0)
    assert rtc.hiprtcLinkCreate(0, None, None, ctypes.byref(state)) == 0
    assert rtc.hiprtcLinkAddData(state, as_bitcode, bitcode, ctypes.c_size_t(len(bitcode)), b"k.bc", 0, None, None) == 0
    assert rtc.hiprtcLinkComplete(state, ctypes.byref(code), ctypes.byref(length)) == 0
    run_fixed(ctypes.string_at(code, length.value))


def test_its_linker_does_too():
    Gpu(rocm=7).call(link_and_run, 96 * K)


def last_of(*sources):
    """The last has an array that LLVM moves to LDS, unless the options of a second run are still in force."""
    images = [compile_now(source, "-mllvm", "-disable-promote-alloca-to-vector")[0] for source in sources]
    assert all(images)
    return images[-1]


def test_a_program_that_fits_keeps_its_bytes_after_one_that_did_not():
    fits, settings = PRIVATE_ARRAY % K, {"rocm": 7, "AMD_COMGR_CACHE": 0}
    alone = Gpu(shim=False, **settings).call_fresh(last_of, fits).value
    assert Gpu(**settings).call_fresh(last_of, with_static(96 * K), fits).value == alone


def test_above_the_limit():
    outcome = Gpu(rocm=7).call(compile_now, with_static(164 * K))
    assert not outcome.value[0] and LIMIT_ERROR.format(164 * K) in outcome.value[1]
    assert "167936 bytes of static LDS, and the limit is 163840" in outcome.log


def test_a_library_that_sees_the_real_size_keeps_the_real_limit(tmp_path):
    chooser = str(shutil.copy(mirror.library(RELAY), tmp_path / "libMIOpen.so.1"))
    outcome = Gpu(rocm=7).call(compile_now, with_static(96 * K), through=chooser)
    assert not outcome.value[0] and LIMIT_ERROR.format(96 * K) in outcome.value[1] and not outcome.log


@pytest.mark.skipif(bool(runtimes.chosen()), reason="it needs the LLVM 19 of set-up's ROCm 6")
def test_a_compiler_without_the_switch_is_named_and_goes_on_working():
    outcome = Gpu(rocm=6).call(compile_now, with_static(96 * K))
    assert not outcome.value[0] and LIMIT_ERROR.format(96 * K) in outcome.value[1]
    assert "compiler is too old" in outcome.log
    assert Gpu(rocm=6).call(compile_and_run, 64 * K).value == ("", 0)
