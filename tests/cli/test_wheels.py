"""`rocshim run` and `rocshim doctor` find a ROCm that pip installed, and never put it before a program's own."""

import ctypes.util
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.cli import wheels
from tests.shim import mirror
from tests.support import compiler, paths

OTHER_ROCM = ctypes.util.find_library("amdhip64") or Path("/opt/rocm/lib").exists()
pytestmark = pytest.mark.skipif(bool(OTHER_ROCM), reason="this machine has a ROCm of its own")
OWN_HIP = str(paths.ROCM6_LIB / wheels.HIP)
RUN = ("run", "--sim", "gfx1100", "--")


def bare(*command, status=0, **variables):
    """Runs a command with nothing set but `variables`."""
    variables = {"PATH": "/usr/bin:/bin", **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(status)


def program(*flags):
    return compiler.host_program(Path(__file__).with_name("which_hip.c"), "-D_GNU_SOURCE", *flags)


def hip_of(*command, rocshim=paths.CLI, **variables):
    """Which HIP the program used, to spill a kernel rightly."""
    hip, first, *_ = bare(rocshim, *RUN, *command, mirror.code(), **variables).splitlines()
    assert int(first) == mirror.expected(1, 5)[0]
    return hip


def doctors_hip(rocshim=paths.CLI, **variables):
    """The line about ROCm. Without a GPU the doctor stops soon after it."""
    report = bare(rocshim, "doctor", status=1, **variables)
    return next(line for line in report.splitlines() if " ROCm: " in line)


def stand_in_rccl(label):
    source = f'const char *own_library(void) {{ return "{label}"; }}'
    return compiler.clang(source, ("-x", "c", "-shared", "-Wl,-soname,librccl.so.1"), ".so")


def make_distinct(hip):
    """Makes a wheel's runtime a ROCm of its own, and not links to the one that the tests use."""
    for file in (hip, hip.with_name("libhsa-runtime64.so.1")):
        file.unlink()
        shutil.copy(paths.ROCM6_LIB / file.name, file)


@pytest.fixture
def core_and_rccl(tmp_path):
    core = wheels.install(tmp_path)
    (beside := core.with_name("_rocm_sdk_libraries") / "lib").mkdir(parents=True)
    shutil.copy(stand_in_rccl("wheel's"), beside / "librccl.so.1")
    return core


@pytest.fixture
def venv(tmp_path):
    return tmp_path / "a [v]env"


@pytest.fixture
def hip(venv):
    return str(wheels.install(venv) / "lib" / wheels.HIP)


def test_the_doctor_passes_on_the_wheel_and_names_it(venv, hip):
    report = bare(paths.CLI, "doctor", "--sim", "gfx1100", "--quick", PATH=f"{venv}/bin:/usr/bin")
    assert " passed, 0 failed" in report and "ROCm: HIP 6.3." in report
    assert f" of ROCm {wheels.RELEASE} in {hip}\n" in report


@pytest.mark.parametrize(
    ("variable", "value", "prefix", "packages"),
    [
        ("VIRTUAL_ENV", "{}", ".", "lib64/python3.13t/site-packages"),
        ("PATH", "/usr/bin::{}/bin/", ".", "lib/python3.12/site-packages"),
        ("CONDA_PREFIX", "{}", ".", "lib/python3.12/site-packages"),
        ("HOME", "{}", ".local", "lib/python3.12/site-packages"),
        ("PYTHONUSERBASE", "{}", ".", "lib/python3/dist-packages"),
        ("PYTHONPATH", "/nowhere:{}/target", ".", "target"),
    ],
)
def test_each_kind_of_environment(variable, value, prefix, packages, venv):
    hip = str(wheels.install(venv / prefix, packages) / "lib" / wheels.HIP)
    variables = {variable: value.format(venv)}
    assert doctors_hip(**variables).endswith(hip) and hip_of(program(), **variables) == hip


def test_the_environment_that_rocshim_is_in(venv, hip):
    assert "libamdhip64.so.6: cannot open" in bare(paths.CLI, *RUN, program(), status=127)
    assert "name it with --hip" in doctors_hip()
    rocshim = shutil.copy(paths.CLI, venv / "bin")
    for library in (paths.SHIM, paths.SIM):
        (venv / "lib" / library.name).symlink_to(library)
    assert doctors_hip(rocshim).endswith(hip) and hip_of(program(), rocshim=rocshim) == hip


def test_the_commands_environment_comes_before_the_active_one(venv, hip, tmp_path):
    wheels.install(other := tmp_path / "other")
    (tmp_path / "link").symlink_to(shutil.copy(program(), venv / "bin/job"))
    assert hip_of(venv / "bin/job", VIRTUAL_ENV=other) == hip_of(tmp_path / "link") == hip
    assert hip_of("job", PATH=f"{other}/bin:{venv}/bin") == hip


@pytest.mark.parametrize(
    "variables", [{"ROCM_PATH": paths.ROCM6_LIB.parent}, {"LD_LIBRARY_PATH": paths.ROCM6_LIB}], ids=["root", "path"]
)
def test_what_the_user_set_wins(variables, venv, hip):
    assert doctors_hip(VIRTUAL_ENV=venv, **variables).endswith(OWN_HIP)
    assert hip_of(program(), VIRTUAL_ENV=venv, **variables) == OWN_HIP


def test_the_doctor_takes_the_newest_soname_and_says_why_one_does_not_load(venv, hip):
    (newer := Path(hip).with_suffix(".10")).symlink_to(OWN_HIP)
    assert doctors_hip(VIRTUAL_ENV=venv).endswith(str(newer))
    newer.with_name("libhsa-runtime64.so.1").unlink()
    assert f"{newer} does not load: libhsa-runtime64.so.1: cannot open" in doctors_hip(VIRTUAL_ENV=venv)


@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"], ids=["RUNPATH", "RPATH"])
@pytest.mark.parametrize("through", [(), ("sh", "-c", '"$0" "$1"')], ids=["itself", "child"])
def test_a_program_keeps_its_own_rocm(tags, through, venv, hip):
    assert hip_of(*through, program(f"-Wl,{tags},-rpath,{paths.ROCM6_LIB}"), VIRTUAL_ENV=venv) == OWN_HIP


def test_a_program_keeps_its_other_libraries(core_and_rccl, tmp_path):
    job = shutil.copy(program(str(stand_in_rccl("own")), "-Wl,--enable-new-dtags,-rpath,$ORIGIN"), tmp_path / "bin/job")
    assert bare(paths.CLI, *RUN, job, mirror.code()).endswith("\nwheel's\n")
    shutil.copy(stand_in_rccl("own"), tmp_path / "bin/librccl.so.1")
    assert bare(paths.CLI, *RUN, job, mirror.code()).endswith("\nown\n")


def test_the_wheels_libraries_never_run_on_a_programs_own_hip(core_and_rccl, tmp_path):
    job, core = program(str(stand_in_rccl("own"))), core_and_rccl
    assert hip_of(job, VIRTUAL_ENV=tmp_path, LD_LIBRARY_PATH=core / "lib") == str(core / "lib" / wheels.HIP)
    make_distinct(core / "lib" / wheels.HIP)
    failure = bare(paths.CLI, *RUN, job, status=127, VIRTUAL_ENV=tmp_path, LD_LIBRARY_PATH=paths.ROCM6_LIB)
    assert "librccl.so.1: cannot open" in failure


def test_rocm_path_may_name_a_wheel(core_and_rccl):
    job, core = program(str(stand_in_rccl("own"))), core_and_rccl
    assert hip_of(job, ROCM_PATH=core) == python(ROCM_PATH=core) == str(core / "lib" / wheels.HIP)


def test_a_folder_that_everyone_shares_is_no_environment(venv, hip):
    job = shutil.copy(program(), venv / "bin/job")
    assert hip_of(job) == hip
    venv.chmod(0o1777)
    assert f"{wheels.HIP}: cannot open" in bare(paths.CLI, *RUN, job, status=127)


def test_a_hip_with_no_path_to_its_neighbours(tmp_path):
    core = wheels.install(tmp_path)
    flags = ("-x", "c", "-shared", "-Wl,--no-as-needed")
    bare_hip = compiler.clang("", flags, ".so", ("-x", "none", str(paths.ROCM6_LIB / wheels.HIP)))
    hip = str(shutil.copy(bare_hip, core / "lib/libamdhip64.so.7"))
    assert doctors_hip(VIRTUAL_ENV=tmp_path).endswith(hip)
    assert python(library="libamdhip64.so.7", VIRTUAL_ENV=tmp_path) == str(core / "lib" / wheels.HIP)


def test_a_static_program_and_a_script_run_once(venv, hip, tmp_path):
    source = '#include <stdio.h>\nint main(int n, char **v) { return fputs("x", fopen(getenv("OUT"), "a")) < 0; }'
    static = compiler.clang(source, ("-x", "c", "-include", "stdlib.h", "-static"), ".out")
    (script := tmp_path / "script").write_text('#!/bin/sh\nprintf "y$LD_LIBRARY_PATH" >>"$OUT"')
    script.chmod(0o755)
    for command in (static, script):
        bare(paths.CLI, "run", command, VIRTUAL_ENV=venv, OUT=tmp_path / "out")
    assert (tmp_path / "out").read_text() == "xy"


# ---- Python

JOB = f"""
from tests.shim import mirror
mirror.run(open(sys.argv[1], "rb").read(), 98304)
class Map(ctypes.Structure):
    _fields_ = [("address", ctypes.c_void_p), ("name", ctypes.c_char_p)]
print(Map.from_address(ctypes.CDLL("{wheels.HIP}")._handle).name.decode())
"""


def python(before="", library=wheels.HIP, status=0, **variables):
    # numpy would load the system's libstdc++, which is too old for this build of ROCm.
    variables |= {"HIP_LIBRARY": library, "LD_PRELOAD": paths.ROCM6_LIB / "libstdc++.so.6"}
    script = f"import ctypes, sys; sys.path.append({str(paths.ROOT)!r})\n{before}\n{JOB}"
    return bare(paths.CLI, *RUN, sys.executable, "-c", script, mirror.code(), status=status, **variables).strip()


@pytest.mark.parametrize("name", [wheels.HIP, "libamdhip64.so"])
def test_python_opens_hip_by_name(name, venv, hip):
    assert python(library=name, VIRTUAL_ENV=venv) == hip


def test_python_imports_a_module_that_needs_hip(venv, hip, tmp_path):
    source = """#include <Python.h>
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "needy"};
    PyObject *PyInit_needy(void) { return PyModule_Create(&module); }"""
    include = sysconfig.get_path("include")
    shutil.copy(compiler.host_program(source, "-shared", "-fPIC", f"-I{include}"), tmp_path / "needy.so")
    assert python("import needy", VIRTUAL_ENV=venv, PYTHONPATH=tmp_path) == hip
    Path(hip).with_name("libhsa-runtime64.so.1").unlink()
    failure = python("import needy", status=1, VIRTUAL_ENV=venv, PYTHONPATH=tmp_path)
    assert failure.splitlines()[-1].startswith(f"ImportError: {wheels.HIP}: cannot open")


def test_python_prefers_its_own_wheel(venv, hip, tmp_path):
    core = wheels.install(tmp_path / "other")
    assert python(f"sys.path.append({str(core.parent)!r})", VIRTUAL_ENV=venv) == str(core / "lib" / wheels.HIP)


def test_a_folder_that_is_no_package_does_not_keep_the_wheel_from_python(venv, hip, tmp_path):
    make_distinct(Path(hip))
    (tmp_path / "rocm").symlink_to(paths.ROCM6_LIB.parent)
    assert python(VIRTUAL_ENV=venv, PYTHONPATH=tmp_path) == hip


def test_python_keeps_a_rocm_that_it_preloads(venv, hip):
    assert python(f"ctypes.CDLL({OWN_HIP!r})", VIRTUAL_ENV=venv) == OWN_HIP


def test_a_script_that_tries_several_names_gets_what_it_got(venv, hip):
    make_distinct(Path(hip))
    os.rename(hip, Path(hip).with_suffix(".7"))
    probe = "try: ctypes.CDLL('libamdhip64.so.7')\nexcept OSError: pass\nelse: sys.exit('it got the wheel')"
    assert python(probe, VIRTUAL_ENV=venv, LD_LIBRARY_PATH=paths.ROCM6_LIB) == OWN_HIP
    assert python(f"ctypes.CDLL({OWN_HIP!r})\n{probe}", VIRTUAL_ENV=venv) == OWN_HIP
    assert python(probe, status=1, VIRTUAL_ENV=venv) == "it got the wheel"


@pytest.mark.parametrize("folder", ["torch/lib", "torch.libs"])
def test_a_probe_does_not_take_the_soname_of_a_packages_own_hip(folder, venv, hip, tmp_path):
    make_distinct(Path(hip))
    (tmp_path / "packages/torch").mkdir(parents=True)
    (tmp_path / "packages/torch/__init__.py").touch()
    (own := tmp_path / "packages" / folder).symlink_to(paths.ROCM6_LIB)
    script = f"try: ctypes.CDLL('libamdhip64.so')\nexcept OSError: pass\nctypes.CDLL('{own / wheels.HIP}')"
    assert python(script, VIRTUAL_ENV=venv, PYTHONPATH=tmp_path / "packages") == str(own / wheels.HIP)
