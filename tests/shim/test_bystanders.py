"""A program keeps its own sanitizer, libraries and symbols under the shim."""

import os
import re
import shutil
import subprocess

import pytest

from tests.shim import mirror
from tests.shim.mirror import HERE
from tests.support import compiler, paths
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu


def build(output, source, *flags, cc="gcc"):
    shared = ("-shared", "-fPIC") if ".so" in output.name else ()
    subprocess.run(
        [cc, "-x", "c", "-", "-x", "none", *shared, *flags, "-o", output], input=source, text=True, check=True
    )
    return output


def run(*command, preloads=(paths.SHIM,), **variables):
    environment = {"PATH": os.environ["PATH"], "LD_PRELOAD": " ".join(map(str, preloads)), **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def listing(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


OVERRUNS = r"""
#include <stdio.h>
#include <stdlib.h>
#ifdef OWN_OPTIONS
const char *__asan_default_options(void) { return "exitcode=7"; }
#endif
int main(int count, char **words) {
    volatile char *bytes = malloc(4);
    bytes[count > 1 ? 4 : 0] = 1;
    free((void *)bytes);
    return puts(getenv("WORD")) < 0;
}
"""
BOTH = (paths.SHIM, paths.SIM)


def clang_runtimes():
    return os.path.dirname(listing(compiler.CLANG, "-print-file-name=libclang_rt.asan-x86_64.so"))


@pytest.mark.parametrize(
    ("cc", "flags", "status"),
    [
        ("gcc", (), 1),
        ("gcc", ("-DOWN_OPTIONS",), 7),
        (compiler.CLANG, (), 1),
        (compiler.CLANG, ("-shared-libasan",), 1),
    ],
    ids=["gcc", "own options", "clang", "clang shared"],
)
def test_address_sanitizer_starts_and_still_finds_an_overrun(cc, flags, status, tmp_path):
    program = build(tmp_path / "program", OVERRUNS, "-fsanitize=address", *flags, cc=cc)
    for preloads in (BOTH[:1], BOTH):
        variables = {"preloads": preloads, "WORD": "fine", "LD_LIBRARY_PATH": clang_runtimes()}
        done = run(program, **variables)
        assert (done.returncode, done.stdout, done.stderr) == (0, "fine\n", "")
    done = run(program, "overrun", **variables)
    assert done.returncode == status and "heap-buffer-overflow" in done.stderr


@pytest.mark.parametrize(
    ("cc", "flag"),
    [
        ("gcc", "-fsanitize=thread"),
        ("gcc", "-fsanitize=leak"),
        ("gcc", "-static"),
        (compiler.CLANG, "-fsanitize=thread"),
        (compiler.CLANG, "-fsanitize=memory"),
    ],
)
def test_other_kinds_of_program_run_as_without_the_shim(cc, flag, tmp_path):
    # Older sanitizers cannot start in every layout of the address space.
    command = ("setarch", "-R", build(tmp_path / "program", OVERRUNS, flag, cc=cc))
    plain, done = (run(*command, preloads=preloads, WORD="fine") for preloads in ((), BOTH[:1]))
    if plain.returncode:
        pytest.skip(f"it does not run here: {plain.stderr}")
    assert (done.returncode, done.stdout, done.stderr) == (0, "fine\n", "")


def test_a_program_with_address_sanitizer_spills():
    gpu, flags = Gpu(ASAN_OPTIONS="detect_leaks=0:alloc_dealloc_mismatch=0"), ("-fsanitize=address", "-shared-libasan")
    program = compiler.host_program(
        HERE / "entry_points.c", f'-DCHIP="{CHIP}"', *flags, f"-Wl,-rpath,{clang_runtimes()}"
    )
    assert "spilling" in gpu.run(program, "link", mirror.code()).log


CHOOSES_BY_ENVIRONMENT = r"""
#include <stdlib.h>
static int plain(void) { return 41; }
static void *resolve(void) { return getenv("UNSET") ? NULL : plain; }
static int chosen(void) __attribute__((ifunc("resolve")));
int answer(void) { return chosen(); }
"""


def test_a_library_may_call_getenv_before_the_shim_is_relocated(tmp_path):
    library = build(tmp_path / "libchooses.so", CHOOSES_BY_ENVIRONMENT, "-Wl,-z,now")
    program = build(tmp_path / "program", "int answer(void); int main(void) { return answer(); }", library)
    assert run(program).returncode == 41


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs Valgrind")
def test_valgrind_finds_no_block_of_the_shims(tmp_path):
    program = build(tmp_path / "program", "int main(void) { return 0; }")
    done = run("valgrind", "-q", "--leak-check=full", "--errors-for-leak-kinds=all", "--error-exitcode=9", program)
    assert done.returncode == 0, done.stderr


HOST = r"""
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
    for (int index = 1; index < count; index++) {
        void *plugin = dlopen(words[index], RTLD_NOW);
        printf("%d ", plugin ? ((int (*)(void))dlsym(plugin, "answer"))() : -1);
    }
    return 0;
}
"""


def plugin_with(folder, soname, name, value):
    """A plugin that calls `name` in a library of its own."""
    folder.mkdir(exist_ok=True)
    own = build(folder / soname, f"int {name}(void *a) {{ return {value}; }}", "-fno-builtin", f"-Wl,-soname,{soname}")
    calls = f"int {name}(void *); int answer(void) {{ static long room[64]; return {name}(room) + 1; }}"
    return build(folder / "plugin.so", calls, "-fno-builtin", own, "-Wl,--enable-new-dtags,-rpath,$ORIGIN")


@pytest.mark.parametrize(
    ("soname", "name"),
    [
        ("libz.so.1", "edition"),
        ("libelf.so.1", "edition"),
        ("libffi.so.8", "edition"),
        ("libfastmath.so", "ilogb"),
        ("libtool.so", "OnLoad"),
        ("libtool.so", "OnUnload"),
        ("libstub.so", "hipGetLastError"),
        ("libnccl.so.2", "ncclGetUniqueId"),
    ],
)
def test_a_plugin_reaches_its_own_library(soname, name, tmp_path):
    host, plugin = build(tmp_path / "host", HOST), plugin_with(tmp_path, soname, name, 41)
    assert run(host, plugin).stdout == "42 "


def test_each_plugin_reaches_its_own_namesake_of_a_hook(tmp_path):
    plugins = [plugin_with(tmp_path / f"{value}", f"lib{value}.so", "hipGetLastError", value) for value in (10, 20)]
    assert run(build(tmp_path / "host", HOST), *plugins).stdout == "11 21 "


@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "its own first"])
def test_the_traces_libffi_and_a_programs_own_stay_apart(order, tmp_path):
    traced = plugin_with(tmp_path / "traced", "libamdhip64.so", "hipGetLastError", 0)
    plugins = [traced, plugin_with(tmp_path / "own", "libffi.so.8", "ffi_prep_cif", 41)]
    done = run(build(tmp_path / "host", HOST), *plugins[::order], ROCSHIM_LOG="trace")
    assert done.stdout.split()[::order] == ["1", "42"] and "hipGetLastError() = " in done.stderr


PAST_THE_HOOK = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
void *dlsym(void *handle, const char *name) {
    void *(*libc)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    __attribute__((musttail)) return libc(handle, name);
}
"""


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_rocr_finds_the_shim_though_its_dlsym_goes_past_the_hook(rocm):
    gpu = Gpu(rocm=rocm)
    preloads = f"{mirror.library(PAST_THE_HOOK)} {gpu.environment()['LD_PRELOAD']}"
    program = compiler.host_program(HERE / "leaving.c", rocm=rocm)
    assert "spilling" in Gpu(rocm=rocm, LD_PRELOAD=preloads).run(program, mirror.code(), 1, "return").log


def test_the_shim_links_only_libc():
    needed = re.findall(r"^  (\S+?)\.so", listing("llvm-readelf-22", "--needed-libs", paths.SHIM), re.M)
    assert sorted(needed) == ["ld-linux-x86-64", "libc"]


def test_the_shim_exports_only_rocms_names_its_own_and_five_of_libcs():
    symbols = listing("llvm-readelf-22", "--dyn-syms", paths.SHIM)
    names = re.findall(r" (?:GLOBAL|WEAK) +(?:DEFAULT|PROTECTED) +\d+ (\S+)$", symbols, re.M)
    of_rocm = re.compile(r"(_ZN?\d+|__|p)?(hip|hsa_|amdsmi_init$|rsmi_init$|amd_comgr_|rocblas_|[nr]ccl|msccl)")
    others = {name for name in names if not of_rocm.match(name) and not name.startswith("rocshim_")}
    assert others == {"HSA_AMD_TOOL_PRIORITY", "dlsym", "dl_iterate_phdr", "getenv", "_exit", "_Exit"}
