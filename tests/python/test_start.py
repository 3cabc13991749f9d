"""How the companion starts: only under the shim, lightly, and unnoticed."""

import os
import subprocess
import sys

import pytest

from tests.support import paths

BOOT = paths.ROOT / "python/boot"


def python(code, *folders, shim=True):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders))}
    environment |= {"LD_PRELOAD": str(paths.SHIM)} if shim else {}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    return done.stdout.strip(), done.stderr


def package(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_starting_imports_only_the_hook():
    code = "import sys; print(*sys.modules)"
    added = set(python(code)[0].split()) - set(python(code, shim=False)[0].split())
    assert added - {"sitecustomize", "__future__"} == {"rocshim_companion", "rocshim_companion.import_hook"}


def test_the_path_is_as_without_the_shim(tmp_path):
    code = "import sys; print(sys.path)"
    assert python(code, tmp_path) == python(code, tmp_path, shim=False)


def test_the_hidden_sitecustomize_still_runs(tmp_path):
    package(tmp_path, {"sitecustomize.py": "print('mine'); answer = 42"})
    assert python("import sitecustomize; print(sitecustomize.answer)", tmp_path) == ("mine\n42", "")


def test_a_missing_companion_goes_unnoticed(tmp_path):
    package(tmp_path, {"boot/sitecustomize.py": (BOOT / "sitecustomize.py").read_text()})
    assert python("print('fine')", tmp_path / "boot", shim=False) == ("fine", "")


@pytest.mark.parametrize("shim", [True, False])
def test_patches_need_the_shim_and_not_just_the_path(shim):
    code = "import _pytest.config as c; print(any('rocshim' in name for name in c.default_plugins))"
    assert python(code, BOOT, shim=shim) == (str(shim), "")


@pytest.mark.parametrize(
    ("library", "version_file", "module"),
    [("jax", "version.py", "jax._src.lax.lax"), ("triton", "__init__.py", "triton.language.semantic")],
)
def test_an_unknown_version_is_named_and_left_alone(library, version_file, module, tmp_path):
    files = {f"{library}/__init__.py": "from . import version", f"{module.replace('.', '/')}.py": ""}
    package(tmp_path, {**files, f"{library}/{version_file}": "__version__ = '99.1.0'"})
    output, log = python(f"import sys, {module}; print(*sys.modules)", tmp_path)
    assert f"{library} 99.1.0 is not a version that the companion knows" in log
    assert f"rocshim_companion.{library}" not in output


def test_a_patch_that_does_not_fit_lets_the_import_succeed(tmp_path):
    package(tmp_path, {"triton/__init__.py": "__version__ = '3.9.0'", "triton/language/semantic.py": ""})
    output, log = python("import triton.language.semantic; print('imported')", tmp_path)
    assert output == "imported"
    assert "left triton.language.semantic unchanged" in log


@pytest.mark.parametrize("loss", ["sys.stderr = None", "sys.stderr.close()"])
def test_a_warning_needs_no_stderr(loss, tmp_path):
    package(tmp_path, {"triton/__init__.py": "__version__ = '3.9.0'", "triton/language/semantic.py": ""})
    assert python(f"import sys; {loss}; import triton.language.semantic; print('imported')", tmp_path)[0] == "imported"
