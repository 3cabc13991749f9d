"""The companion reaches every Python, changes nobody's PYTHONPATH, and comes from no stranger."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support import compiler, paths

SHOW = "import os, sys; print('rocshim_companion' in sys.modules, os.environ.get('PYTHONPATH'))"
NOBODY = 65534


def run(*command, shim=paths.SHIM, cwd=None, **variables):
    environment = {"PATH": os.environ["PATH"], "LD_PRELOAD": str(shim), "PYTHONDONTWRITEBYTECODE": "1", **variables}
    done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), done.stderr


@pytest.mark.parametrize("given", [None, "", "/mine:/yours"])
def test_python_and_its_children_have_the_companion_and_the_users_path(given):
    variables = {} if given is None else {"PYTHONPATH": given}
    parent = f"{SHOW}; sys.stdout.flush(); os.execv('/bin/sh', ['sh', '-c', '\"$0\" -c \"$1\"', *sys.argv[1:]])"
    output = run(sys.executable, "-c", parent, sys.executable, SHOW, **variables)
    assert output == (f"True {given}\nTrue {given}".strip(), "")


def test_a_makefile_under_python_keeps_its_default(tmp_path):
    (tmp_path / "Makefile").write_text(f'export PYTHONPATH ?= src\nall:\n\t@"{sys.executable}" -c "{SHOW}"\n')
    assert run(sys.executable, "-c", "import os; os.system('make')", cwd=tmp_path) == ("True src", "")


def test_a_relative_preload_outlasts_a_change_of_folder():
    host = compiler.clang(EMBEDS, ("-x", "c"), ".out")
    assert run(host, libpython(), str(os.RTLD_GLOBAL), SHOW, shim="./librocshim.so", cwd=paths.BUILD)[0][:4] == "True"


EMBEDS = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words) {
    void *python = chdir("/") ? NULL : dlopen(words[1], RTLD_LAZY | atoi(words[2]));
    for (int round = 0; round < 2; round++) {
        ((void (*)(void))dlsym(python, "Py_Initialize"))();
        ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(words[3]);
        ((void (*)(void))dlsym(python, "Py_Finalize"))();
    }
    printf("%s\n", getenv("PYTHONPATH") ? "set" : "unset");
}
"""


def libpython():
    library = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
    if ".so" not in library.name or not library.exists():
        pytest.skip("this Python has no shared library")
    return library


@pytest.mark.parametrize("flags", [os.RTLD_LOCAL, os.RTLD_GLOBAL | os.RTLD_DEEPBIND], ids=["local", "deepbind"])
def test_an_embedded_python_has_the_companion_each_time_it_starts(flags):
    host = compiler.clang(EMBEDS, ("-x", "c", "-fPIC"), ".out")
    assert run(host, libpython(), str(flags), SHOW) == ("True None\nTrue None\nunset", "")


def checkout(folder):
    (folder / "build").mkdir(parents=True)
    shutil.copytree(paths.ROOT / "python", folder / "python", ignore=shutil.ignore_patterns("__pycache__"))
    library = Path(shutil.copy(paths.SHIM, folder / "build"))
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)
    return library


def test_a_folder_with_a_colon(tmp_path):
    (tmp_path / "link.so").symlink_to(checkout(tmp_path / "a:b"))
    code = "import sys, rocshim_companion.shim as shim; print(shim.__file__, '/proc/' in repr(sys.path))"
    output, _ = run(sys.executable, "-c", code, shim=tmp_path / "link.so")
    assert output == f"{tmp_path}/a:b/python/rocshim_companion/shim.py False"


def give_away(path):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    os.lchown(path, NOBODY, NOBODY)


PARTS = ["python", "python/boot", "python/boot/sitecustomize.py", "python/rocshim_companion"]


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("expose", [give_away, lambda path: path.chmod(0o777)], ids=["owner", "mode"])
def test_what_another_user_could_have_written_is_not_run(part, expose, tmp_path):
    library = checkout(tmp_path / "shared")
    (tmp_path / "shared").chmod(0o1777)
    assert run(sys.executable, "-c", SHOW, shim=library) == ("True None", "")
    expose(tmp_path / "shared" / part)
    output, log = run(sys.executable, "-c", SHOW, shim=library)
    assert output == "False None" and "Python starts without the companion" in log


@pytest.mark.parametrize("expose", [give_away, lambda path: path.chmod(0o777)], ids=["owner", "mode"])
def test_whoever_could_replace_the_library_is_trusted(expose, tmp_path):
    library = checkout(tmp_path / "checkout")
    for part in ("", *PARTS):
        expose(tmp_path / "checkout" / part)
    assert run(sys.executable, "-c", SHOW, shim=library) == ("True None", "")
