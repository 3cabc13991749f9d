"""The ROCm runtimes that the tests run on: the two of `make setup`, or the one that TEST_ROCM names.

usage: python -m tests.support.runtimes [--folder | --links]

It prints their versions; or for scripts, the library folder, or the folder of `unversioned_links`.
"""

import functools
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support import paths

OLDEST = 6
SID_LOADER = paths.SID_LIB / "ld-linux-x86-64.so.2"


class BadSetting(Exception):
    """A TEST_ variable asks for what cannot be had."""


@dataclass(frozen=True)
class Runtime:
    """A folder with HIP and ROCr, which the machine's glibc can run."""

    folder: Path
    major: int  # of HIP's soname

    @property
    def hip(self):
        return self.folder / f"libamdhip64.so.{self.major}"

    @property
    def hsa(self):
        return self.folder / "libhsa-runtime64.so.1"

    def library(self, soname):
        """Another of ROCm's libraries: this runtime's own if it has one, else Debian's."""
        return self.folder / soname if (self.folder / soname).exists() else paths.SID_LIB / soname

    def environment(self):
        return {"LD_LIBRARY_PATH": str(self.folder)}

    def prefix(self):
        """What goes in front of a command."""
        return []

    def foreign(self, files):
        """Those of the loaded `files` that are not this runtime's."""
        return sorted(set(files) - {str(self.hip.resolve()), str(self.hsa.resolve())})

    @functools.cached_property
    def versions(self):
        """What a process that opens the runtime finds. Raises BadSetting unless it gets this folder's libraries."""
        command = [*self.prefix(), sys.executable, Path(__file__).with_name("probe.py"), self.hip]
        environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"} | self.environment()
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        if done.returncode:
            raise BadSetting(done.stderr.strip() or f"opening {self.hip} ended with status {done.returncode}")
        found = json.loads(done.stdout.splitlines()[-1])
        if foreign := self.foreign(found["loaded"]):
            raise BadSetting(f"{self.hip} loads {', '.join(foreign)}")
        return f"HIP {found['hip']}, ROCr {found['rocr']}"

    def __str__(self):
        return f"{self.versions}, from {self.folder}"


class Debians(Runtime):
    """It needs its own glibc, so its programs start through that root's loader, and their children cannot use it."""

    def environment(self):
        return {}

    def prefix(self):
        return [SID_LOADER, "--library-path", self.folder]


class OnDebiansRoot(Runtime):
    """A folder that takes what it lacks from the Debian root, glibc included."""

    def environment(self):
        return {}

    def prefix(self):
        from tests.support import compiler  # which imports this module

        flags = ("-x", "c", "-O2", "-static", "-D_GNU_SOURCE")
        launcher = compiler.clang(Path(__file__).with_name("with_glibc.c"), flags, ".out")
        return [launcher, SID_LOADER, f"{self.folder}:{paths.SID_LIB}"]

    def __str__(self):
        return f"{super().__str__()} (on the glibc of {paths.SID})"


INSTALLED = {6: Runtime(paths.ROCM6_LIB, 6), 7: Debians(paths.SID_LIB, 7)}


def majors_in(folder):
    """The HIPs that a folder has, by the numbers in their sonames."""
    names = (re.fullmatch(r"libamdhip64\.so\.(\d+)", file.name) for file in folder.glob("libamdhip64.so.*"))
    return sorted(int(name[1]) for name in names if name and (folder / name[0]).exists())


def find(text):
    """The runtime in a library folder, or in its `lib`. It has not been opened yet."""
    given = Path(text).expanduser().absolute()
    if not given.is_dir():
        raise BadSetting(f"{given} is not a folder")
    if re.search("[:;]", str(given)):
        raise BadSetting("a library path cannot hold a colon or a semicolon")
    folder = next(filter(majors_in, (given, given / "lib")), None)
    if not folder:
        raise BadSetting(f"{given} has no libamdhip64.so.N: name a ROCm's library folder, such as /opt/rocm/lib")
    runtime = Runtime(folder, majors_in(folder)[-1])
    if runtime.major < OLDEST:
        raise BadSetting(f"{runtime.hip} is older than ROCm {OLDEST}")
    if not runtime.hsa.exists():
        raise BadSetting(f"{folder} has HIP, but no {runtime.hsa.name}")
    return runtime


def startable(runtime):
    """The runtime as it stands if it opens so, and else helped by the Debian root."""
    failures = []
    for candidate in (runtime, OnDebiansRoot(runtime.folder, runtime.major)):
        try:
            return candidate.versions and candidate
        except BadSetting as failure:
            failures.append(failure)
    raise BadSetting(f"{failures[0]}\nand on the glibc of {paths.SID}: {failures[1]}")


def _named():
    return os.environ.get("TEST_ROCM", "").strip()


def _or_bad_setting(function, argument):
    try:
        return function(argument)
    except BadSetting as error:
        raise BadSetting(f"TEST_ROCM={_named()}: {error}") from None


@functools.cache
def chosen():
    """The one runtime that every test is to use, or None. Asking opens nothing, so a test's child process may ask."""
    if not _named():
        return None
    runtime = _or_bad_setting(find, _named())
    os.environ["TEST_ROCM"] = str(runtime.folder)  # for children in other folders
    return runtime


def majors():
    return (chosen().major,) if chosen() else tuple(INSTALLED)


def get(major):
    """Where the libraries are for a test that asks for ROCm `major`."""
    return chosen() or INSTALLED[major]


@functools.cache
def started(runtime):
    """The same runtime, knowing how to start programs on it."""
    return _or_bad_setting(startable, runtime) if chosen() else runtime


def summary():
    return [f"ROCm: {started(get(major))}" for major in majors()]


def unversioned_links(runtime):
    """A folder that gives each library of ROCr and HIP its name without a number. A wheel has sonames only."""
    links = paths.CACHE / "links" / runtime.folder.relative_to("/")
    links.mkdir(parents=True, exist_ok=True)
    for name in ("libamdhip64.so", "libhsa-runtime64.so", "libhiprtc.so"):
        for library in sorted(runtime.folder.glob(f"{name}.*"))[-1:]:
            (draft := links / f"{name}.{os.getpid()}").symlink_to(library)
            draft.replace(links / name)
    return links


if __name__ == "__main__":
    try:
        match sys.argv[1:]:
            case ["--folder"]:
                print(started(chosen()).folder)
            case ["--links"]:
                print(unversioned_links(chosen()))
            case _:
                print(*summary(), sep="\n")
    except BadSetting as error:
        sys.exit(str(error))
