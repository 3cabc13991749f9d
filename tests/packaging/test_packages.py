"""Each way to install runs the main job outside the checkout, and leaves nothing behind when it is removed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import compiler, paths, rig

REVERSE = """KERNEL reverse(uint32_t *values, unsigned count) {
    extern __shared__ uint32_t stage[];
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
        stage[i] = values[i];
    __syncthreads();
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
        values[i] = stage[count - 1 - i];
}"""
OUTER_SETTINGS = ("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "PYTHONDONTWRITEBYTECODE")


def run(*command, **options):
    options.setdefault("env", {name: value for name, value in os.environ.items() if name not in OUTER_SETTINGS})
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1800, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def make(*arguments):
    """Returns the path of the package that it made, if any."""
    lines = run(
        "make", "-s", f"BUILD={os.path.relpath(paths.BUILD, paths.ROOT)}", *arguments, cwd=paths.ROOT
    ).splitlines()
    return next((paths.ROOT / line for line in lines if line.endswith((".deb", ".whl"))), None)


def contents(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


def run_main_job(prefix, folder):
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("main_job.py"), folder)
    shutil.copy(paths.ROOT / "tests/support/hip.py", folder)
    shutil.copy(compiler.kernel(REVERSE, "gfx1100"), folder / "reverse.hsaco")
    rocm = {name: value for name, value in rig.Gpu().environment().items() if "LIBRARY" in name}
    job = (sys.executable, "-m", "pytest", "-s", "main_job.py")
    command = rig.Gpu().command([prefix / "bin/rocshim", "run", "--sim", "gfx1100", "--", *job])
    output = run(*command, cwd=folder, env={**rocm, "PATH": os.defpath})
    assert "kernel reverse needs 98304 bytes" in output
    assert f"companion: {prefix}/" in output


def test_make_install(tmp_path):
    prefix = tmp_path / "a prefix"
    (prefix / "bin").mkdir(parents=True)
    for _ in range(2):
        make("install", f"PREFIX={prefix}")
    run_main_job(prefix, tmp_path / "job")
    make("uninstall", f"PREFIX={prefix}")
    assert contents(prefix) == [Path("bin")]


def test_a_program_links_through_pkg_config_and_the_soname(tmp_path):
    stage = tmp_path / "stage"
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/shim")
    libraries = stage / "opt/shim/lib"
    staged = {**os.environ, "PKG_CONFIG_PATH": str(libraries / "pkgconfig"), "PKG_CONFIG_SYSROOT_DIR": str(stage)}
    flags = run("pkg-config", "--cflags", "--libs", "rocshim", env=staged).split()
    source = "#include <rocshim.h>\n#include <stdio.h>\nint main(void) { puts(rocshim_version()); }"
    run("cc", "-x", "c", "-", *flags, "-o", tmp_path / "version", input=source)
    finder = "#include <rocshim.h>\nint main(void) { return !ROCSHIM_FIND(rocshim_active); }"
    for language in ("c", "c++"):
        run("cc", "-x", language, "-", *flags, "-fsyntax-only", "-Wall", "-Wpedantic", "-Werror", input=finder)
    assert "[librocshim.so.0]" in run("readelf", "-d", tmp_path / "version")
    version = run(tmp_path / "version", env={"LD_LIBRARY_PATH": str(libraries)})
    assert version == run("pkg-config", "--modversion", "rocshim", env=staged)
    make("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/shim")
    assert contents(stage) == []


def test_deb(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(paths.ROCM6_LIB))  # it has a libelf that belongs to no package
    package, root, database = make("deb"), tmp_path / "root", tmp_path / "database"
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert all(library in depends for library in ("libelf", "libjson-c", "libffi8", "zlib1g"))
    root.mkdir(), database.mkdir()
    dpkg = ("dpkg", f"--instdir={root}", f"--admindir={database}", "--log=/dev/null")
    dpkg += ("--force-depends,not-root,script-chrootless,bad-path",)
    run(*dpkg, "--install", package)
    run_main_job(root / "usr", tmp_path / "job")
    run(*dpkg, "--remove", "rocshim")
    assert contents(root) == []


def check_pip(requirement, tmp_path):
    prefix = tmp_path / "environment"
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    (next(prefix.glob("lib/*/site-packages")) / "other.py").touch()  # or pip would take away the whole of lib/
    before = contents(prefix)
    pip = (sys.executable, "-m", "pip", "--python", prefix / "bin/python", "--disable-pip-version-check")
    run(*pip, "install", "--no-index", "--no-cache-dir", requirement)
    run_main_job(prefix, tmp_path / "job")
    run(*pip, "uninstall", "--yes", "rocshim")
    left = set(contents(prefix)) - set(before)
    assert not [path for path in left if "rocs" in str(path) or not (prefix / path).is_dir()]


def test_wheel(tmp_path):
    check_pip(make("wheel"), tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not (paths.ROOT / ".git").exists(), reason="this is not a git checkout")
def test_pip_builds_from_a_git_url(tmp_path):
    check_pip(f"git+file://{paths.ROOT}", tmp_path)
