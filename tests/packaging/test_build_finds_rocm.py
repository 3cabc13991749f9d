"""With nothing set, the build takes its headers and its GPU compiler from a ROCm that pip installed."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.cli import wheels
from tests.packaging.test_packages import run
from tests.support import compiler, paths


def install_with_tools(prefix, packages="lib/python3.12/site-packages"):
    """The compiler is the real one, and leaves `used` beside itself."""
    core = wheels.install(prefix, packages)
    (core / "include").symlink_to(paths.ROCM_INCLUDE)
    (clang := core / "lib/llvm/bin/clang").parent.mkdir(parents=True)
    clang.write_text(f'#!/bin/sh\necho "$*" >>"$(dirname "$0")/used"\nexec {shutil.which(compiler.CLANG)} "$@"\n')
    clang.chmod(0o755)
    return core


@pytest.fixture
def machine(tmp_path):
    """The variables of a machine that has no clang, and where `make setup` never ran."""
    (programs := tmp_path / "system/bin").mkdir(parents=True)
    for program in Path("/usr/bin").iterdir():
        if "clang" not in program.name:
            (programs / program.name).symlink_to(program)
    return {"PATH": str(programs), "HOME": str(tmp_path / "home")}


def check_build(core, build, variables):
    """Builds the part of the command that needs both HIP's headers and GPU code."""
    run("make", "-s", "CCACHE=", f"BUILD={build}", build / "obj/cli/doctor/images.o", cwd=paths.ROOT, env=variables)
    assert "--offload-arch=gfx1100" in (core / "lib/llvm/bin/used").read_text()
    commands = run("make", "-n", f"BUILD={build}", build / "obj/cli/run.o", cwd=paths.ROOT, env=variables)
    assert "/_rocm_sdk_core/include'" in commands and core.parents[3].name.split("'")[-1] in commands


def test_make_in_a_venv_that_is_only_on_the_path(machine, tmp_path):
    core = install_with_tools(venv := tmp_path / "one's venv")
    check_build(core, tmp_path / "build", machine | {"PATH": f"{venv}/bin:{machine['PATH']}"})


def test_rocm_path_wins(machine, tmp_path):
    install_with_tools(venv := tmp_path / "venv")
    core = install_with_tools(tmp_path / "chosen")
    check_build(core, tmp_path / "build", machine | {"VIRTUAL_ENV": str(venv), "ROCM_PATH": str(core)})


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONUSERBASE", "HOME"])
def test_each_kind_of_environment(variable, tmp_path):
    core = install_with_tools(tmp_path / (".local" if variable == "HOME" else "."))
    for part, path in (("include", "include"), ("clang", "lib/llvm/bin/clang")):
        assert run(paths.ROOT / "packaging/find-rocm", part, env={variable: str(tmp_path)}) == f"{core / path}\n"


@pytest.mark.slow
def test_pip_builds_for_a_venv_that_is_not_activated(machine, tmp_path):
    run(sys.executable, "-m", "venv", venv := tmp_path / "venv")
    core = install_with_tools(venv, next(venv.glob("lib/*/site-packages")).relative_to(venv))
    run(venv / "bin/pip", "install", "--no-index", paths.ROOT, env=machine | {"MAKEFLAGS": f"BUILD={tmp_path}/build"})
    assert "own_kernels.hip" in (core / "lib/llvm/bin/used").read_text()
    report = run(venv / "bin/rocshim", "doctor", "--sim", "gfx1100", "--quick", env=machine)
    assert f" in {core}/lib/{wheels.HIP}\n" in report
