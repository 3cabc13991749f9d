"""The make targets remove and overwrite only what they made. Everything here runs in a copy of the checkout."""

import os
import shutil
import subprocess

import pytest

from tests.support import paths


def copy_checkout(place):
    shutil.copytree(paths.ROOT, place, ignore=shutil.ignore_patterns(".*", "build", "tests", "__pycache__"))
    (place / "build").mkdir()
    for file in (paths.CLI, paths.SHIM, paths.SIM):
        shutil.copy(file, place / "build")
    return place


@pytest.fixture
def checkout(tmp_path):
    return copy_checkout(tmp_path / "one's checkout")


def make(checkout, *arguments, status=0, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(checkout.parent / "a home"), **variables}
    command = ["make", "-s", "--old-file=all", *arguments]
    done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def files(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_clean_removes_the_checkouts_build_folder_and_no_other(checkout, tmp_path):
    mine = write(tmp_path / "work/notes")
    for folder in (mine.parent, ".", "..", "build/.."):
        assert f"remove {folder} yourself" in make(checkout, "clean", f"BUILD={folder}", status=2)
    assert "no space" in make(checkout, "clean", f"BUILD=build {mine.parent}", status=2)
    make(checkout, "clean", BUILD=str(mine.parent))
    make(checkout, "-e", "clean", BUILD=str(mine.parent))
    assert mine.exists() and (checkout / "Makefile").exists() and not (checkout / "build").exists()


def test_format_ignores_an_exported_list_of_files(checkout):
    commands = make(checkout, "-n", "format", FILES="/elsewhere/theirs.c")
    assert "cli/main.c" in commands and "theirs.c" not in commands


@pytest.mark.parametrize("name, problem", [("libraries", "did not put there"), ("my cache", "without spaces")])
def test_setup_takes_only_a_folder_of_its_own(checkout, tmp_path, name, problem):
    folder = write(tmp_path / name / "sid/notes").parents[1]
    before = files(folder)
    assert problem in make(checkout, "setup", DEPS=str(folder), status=2)
    assert files(folder) == before


@pytest.mark.parametrize(
    "variables", [{"HOME": "{}"}, {"HOME": "{}", "DEPS": "{}/.cache/rocshim/"}, {"DEPS": "{}/new"}]
)
def test_setup_takes_the_usual_folder_with_no_mark_and_needs_no_home(tmp_path, variables):
    write(tmp_path / ".cache/rocshim/done/venv")
    environment = {"PATH": os.environ["PATH"], **{name: value.format(tmp_path) for name, value in variables.items()}}
    script = '. "$0"; claim_deps', paths.ROOT / "scripts/lib.sh"
    subprocess.run(["bash", "-euc", *script], env=environment, stdin=subprocess.DEVNULL, check=True)
    assert len(list(tmp_path.rglob("rocshim-deps"))) == 1


@pytest.mark.parametrize("place", ["lib/rocshim", "share/doc/rocshim", "."])
def test_a_checkout_where_the_install_would_go_is_kept(checkout, tmp_path, place):
    other = copy_checkout((prefix := tmp_path / "prefix") / place)
    before = files(prefix)
    for start in (other, checkout):
        assert "is in the way" in make(start, "install", f"PREFIX={prefix}", status=2)
        assert "Nothing was removed" in make(start, "uninstall", f"PREFIX={prefix}")
    assert files(prefix) == before


def test_a_checkout_that_took_an_installed_folders_place_is_kept(checkout, tmp_path):
    make(checkout, "install", f"PREFIX={(prefix := tmp_path / 'prefix')}")
    shutil.rmtree(documents := prefix / "share/doc/rocshim")
    before = files(checkout.rename(documents))
    for target in ("install", "uninstall"):
        assert "this checkout's own" in make(documents, target, f"PREFIX={prefix}", status=2)
    assert files(documents) == before


def test_installs_remove_their_own_files_and_keep_the_users(checkout, tmp_path):
    prefix = tmp_path / "one's prefix"
    dropped = write(checkout / "python/old/module.py")
    make(checkout, "install", f"PREFIX={prefix}")
    write(prefix / "lib/rocshim/python/old/__pycache__/module.cpython-311.pyc")
    names = (
        "lib/rocshim/rules.ini",
        "lib/rocshim/python/mine.py",
        "share/doc/rocshim/notes",
        "lib/librocshim.so.0.bak",
    )
    mine = {write(prefix / name) for name in names}
    dropped.unlink()
    make(checkout, "install", f"PREFIX={prefix}")
    assert not (prefix / "lib/rocshim/python/old").exists() and (prefix / "lib/librocshim.so").exists()

    copy, before = shutil.copytree(prefix, tmp_path / "copy", symlinks=True), files(prefix)
    make(checkout, "uninstall", f"PREFIX={copy}")
    assert files(prefix) == before and not (copy / "bin/rocshim").exists()
    make(checkout, "uninstall", f"PREFIX={prefix}")
    assert {path for path in prefix.rglob("*") if not path.is_dir()} == mine


@pytest.mark.parametrize("targets", [["uninstall"], ["install", "uninstall"]], ids=" ".join)
def test_an_install_of_version_0_1_0_goes_whole(checkout, tmp_path, targets):
    """It recorded no files, and only the shared folders. It may have a module that later versions lack."""
    prefix, dropped = tmp_path / "prefix", write(checkout / "python/old/module.py")
    earlier = write(tmp_path / "moved/notes")
    start = earlier.stat().st_ctime_ns
    make(checkout, "install", f"PREFIX={prefix}")
    dropped.unlink()
    (prefix / "lib/rocshim/made-files").unlink()
    os.utime(prefix / "bin/rocshim", ns=(start, start))
    moved = earlier.parent.rename(prefix / "share/doc/rocshim/moved")
    record = prefix / "lib/rocshim/made-folders"
    shared = [line for line in record.read_text().splitlines() if "rocshim" not in line.removeprefix(str(prefix))]
    write(record, "\n".join(shared) + "\n")
    mine = prefix / "share/doc/rocshim/notes"
    while write(mine).stat().st_ctime_ns <= record.stat().st_mtime_ns:
        pass
    for target in targets:
        make(checkout, target, f"PREFIX={prefix}")
        assert (prefix / "bin/rocshim").exists() == (target == "install") and not (
            prefix / "lib/rocshim/python/old"
        ).exists()
    assert {prefix / path for path in files(prefix)} == {mine, *mine.parents[:3], moved, moved / "notes"}


def test_sources_compile_where_the_checkout_and_the_dependencies_have_spaces(checkout, tmp_path):
    (cache := tmp_path / "a home/.cache").mkdir(parents=True)
    (cache / "rocshim").symlink_to(paths.DEPS)
    built = ("build/obj/cli/doctor/hip.o", "build/obj/shim/trace/signatures.o")
    make(checkout, "CCACHE=", "CFLAGS=-g", *built)
    assert all(b"checkout" not in (checkout / file).read_bytes() for file in built)


def test_the_tests_can_preload_from_a_folder_with_a_space(checkout):
    library = paths.preloadable(checkout / "build") / paths.SIM.name
    maps = subprocess.check_output(["cat", "/proc/self/maps"], env={"LD_PRELOAD": str(library)}, text=True)
    library.parent.unlink()
    assert f"{checkout}/build/{paths.SIM.name}" in maps
