"""The build backend that pip calls: it runs `make install` and packs the result as a wheel.

The wheel holds no Python package. Its files go to bin/, lib/, include/ and share/ under the environment's prefix, so
one wheel serves every Python version.

usage: python3 packaging/wheel_backend.py OUTPUT_FOLDER
"""

import base64
import hashlib
import os
import stat
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TAG = "py3-none-linux_x86_64"
NEEDS = "make, a C compiler, clang with lld, and the headers of libelf, libffi, json-c and HIP (see docs/install.md)"


def _make(*arguments: str) -> str:
    jobs = [] if "MAKEFLAGS" in os.environ else [f"-j{len(os.sched_getaffinity(0))}"]
    command = ["make", "--no-print-directory", "-s", *jobs, *arguments]
    # pip hides the environment's packages from a build, and the environment need not be activated.
    variables = {**os.environ, "ROCSHIM_BUILD_PREFIX": sys.prefix if sys.prefix != "/usr" else ""}
    try:
        done = subprocess.run(command, cwd=ROOT, env=variables, check=True, stdout=subprocess.PIPE, text=True)
        return done.stdout.strip()
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"rocshim: the build failed: {error}\nIt needs {NEEDS}.") from None


def _metadata(version: str) -> bytes:
    return (
        f"Metadata-Version: 2.1\nName: rocshim\nVersion: {version}\nLicense: MIT\n"
        "Summary: Runs programs on AMD GPUs that lack the LDS, atomics, TF32 or GPU count they need\n"
    ).encode()


def _installed_files(prefix: Path) -> Iterator[tuple[str, bytes]]:
    """A wheel holds no links, so a library goes in once, under its plain name. Files that name the prefix stay out."""
    for path in sorted(prefix.rglob("*")):
        name = path.relative_to(prefix)
        if path.is_file() and ".so." not in path.name and path.name not in ("rocshim.pc", "made-files", "made-folders"):
            yield f"scripts/{path.name}" if name.parts[0] == "bin" else f"data/{name}", path.read_bytes()


def _record_line(name: str, contents: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(contents)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None) -> str:
    version = _make("version")
    with tempfile.TemporaryDirectory() as stage:
        folders = ("BINDIR=/wheel/bin", "LIBDIR=/wheel/lib", "INCLUDEDIR=/wheel/include", "DATADIR=/wheel/share")
        _make("install", f"DESTDIR={stage}", "PREFIX=/wheel", *folders)
        files = {f"rocshim-{version}.data/{name}": data for name, data in _installed_files(Path(stage, "wheel"))}
    # pip uninstalls a folder only if a file of the wheel lies directly in it.
    files[f"rocshim-{version}.data/data/lib/rocshim/version"] = f"{version}\n".encode()
    about = f"rocshim-{version}.dist-info"
    files[f"{about}/METADATA"] = _metadata(version)
    files[f"{about}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: rocshim\nRoot-Is-Purelib: false\nTag: {TAG}\n".encode()
    files[f"{about}/RECORD"] = "".join(
        [*(_record_line(*file) for file in files.items()), f"{about}/RECORD,,\n"]
    ).encode()

    path = Path(wheel_directory, f"rocshim-{version}-{TAG}.whl")
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for name, contents in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | (0o755 if ".data/scripts/" in name else 0o644)) << 16
            wheel.writestr(entry, contents, zipfile.ZIP_DEFLATED)
    return path.name


def _unless_generated(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if Path(member.name).name == "__pycache__" else member


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    version = _make("version")
    top = f"rocshim-{version}"
    path = Path(sdist_directory, f"{top}.tar.gz")
    with tarfile.open(path, "w:gz") as archive, tempfile.NamedTemporaryFile() as about:
        for part in sorted(ROOT.iterdir()):
            if not part.name.startswith(".") and part.name not in ("build", "dist", "PKG-INFO"):
                archive.add(part, f"{top}/{part.name}", filter=_unless_generated)
        Path(about.name).write_bytes(_metadata(version))
        archive.add(about.name, f"{top}/PKG-INFO")
    return path.name


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    print(Path(sys.argv[1], build_wheel(sys.argv[1])))
