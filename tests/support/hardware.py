"""The machine's own GPU, which the tests run on under TEST_HARDWARE.

usage: python -m tests.support.hardware [--preloads]

For scripts, it prints the card's chip, or nothing for the software GPU; or the preloads that go behind the shim.
"""

import dataclasses
import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import compiler, paths, runtimes
from tests.support.runtimes import BadSetting

ON = ("on", "yes", "y", "true", "enable", "enabled", "1")
OFF = ("off", "no", "n", "false", "disable", "disabled", "none", "0", "")
SELECTIONS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
FOUND = "TEST_HARDWARE_FOUND"  # a test's child process, which sees other GPUs, takes its parent's answer from here


@dataclasses.dataclass
class Card:
    """The first GPU that the user lets HIP see, and the others of its chip."""

    name: str
    chip: str
    minors: list  # of their render nodes
    in_driver: int  # GPUs of any chip, visible or not
    majors: list  # the ROCm versions that find it

    def __str__(self):
        return f"{self.name}, {self.chip}, at {', '.join(f'/dev/dri/renderD{minor}' for minor in self.minors)}"

    def obstacle(self, targets, major, settings):
        """Why a test that asks the rig for these cannot run here, or None."""
        needs = [name for name, value in settings.items() if name.startswith("ROCSIM_") and value]
        needs += [paths.SIM.name] * (paths.SIM.name in settings.get("LD_PRELOAD", ""))
        if needs:
            return f"it needs the software GPU: {', '.join(needs)}"
        if "HSA_OVERRIDE_GFX_VERSION" in settings:
            return "it needs the software GPU: it passes one chip off as another"
        if others := [chip for chip in dict.fromkeys(chips_in(targets)) if chip != self.chip]:
            return f"it needs {' and '.join(others)}, and the card is {self.chip}"
        if len(chips_in(targets)) > len(self.minors):
            return f"it needs {len(chips_in(targets))} cards, and has {len(self.minors)}"
        return None if major in self.majors else f"ROCm {major} does not find the card"

    def preloads(self, targets):
        """What goes behind the shim, so that a process finds as many cards as `targets` names."""
        minors = self.minors[: len(chips_in(targets))]
        if len(minors) == self.in_driver:
            return own_preloads()
        flags = ("-x", "c", "-O2", "-shared", "-fPIC", "-D_GNU_SOURCE", f'-DONLY_GPUS="{minors}"')
        return [compiler.clang(Path(__file__).with_name("only_gpus.c"), flags, ".so"), *own_preloads()]


def chips_in(targets):
    return re.findall(r"\w+", targets.lower())


def own_preloads():
    """The user's, which count as part of the machine. Whether there is a shim is for each test to say."""
    return [name for name in re.findall(r"[^ :]+", os.environ.get("LD_PRELOAD", "")) if "librocshim" not in name]


def _is_on():
    word = os.environ.get("TEST_HARDWARE", "").strip(" \t\r\n\"'").lower()
    if word not in ON + OFF:
        raise BadSetting("expected on or off")
    return word in ON


def _list_gpus(runtime):
    command = [*runtime.prefix(), sys.executable, Path(__file__).with_name("list_gpus.py"), runtime.hip]
    environment = os.environ | runtime.environment() | {"LD_PRELOAD": " ".join(own_preloads())}
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    except subprocess.TimeoutExpired as error:
        raise BadSetting(f"no answer in {error.timeout:.0f} s") from None
    if done.returncode:
        raise BadSetting(done.stderr.strip() or f"it ended with status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


def _why_none():
    if not os.path.exists("/dev/kfd"):
        return ["There is no /dev/kfd: the amdgpu driver is not loaded, or this container was not given the device."]
    if not os.access("/dev/kfd", os.R_OK | os.W_OK):
        return ["This user may not open /dev/kfd: join the group that owns it, usually `render`."]
    return [f"{name} is '{os.environ[name]}'." for name in SELECTIONS if name in os.environ]


def _find(started):
    lists, failures = {}, []
    for runtime in started:
        try:
            lists[runtime.major] = _list_gpus(runtime)
        except BadSetting as failure:
            failures.append(f"{runtime.hip}: {failure}")
    if not lists:
        raise BadSetting("\n".join(["no AMD GPU was found.", *_why_none(), *failures]))
    newest = lists[max(lists)]
    first = newest["gpus"][0]
    if f'"{first["chip"]}"' not in (paths.ROOT / "emu/isa/targets.c").read_text():
        raise BadSetting(f"rocshim does not support {first['chip']}, the first GPU. ROCR_VISIBLE_DEVICES picks another")
    minors = list(dict.fromkeys(gpu["minor"] for gpu in newest["gpus"] if gpu["chip"] == first["chip"]))
    majors = [major for major, found in lists.items() if first["minor"] in (gpu["minor"] for gpu in found["gpus"])]
    return Card(first["name"], first["chip"], minors, newest["in_driver"], majors)


def _or_bad_setting(function, *arguments):
    try:
        return function(*arguments)
    except BadSetting as error:
        raise BadSetting(f"TEST_HARDWARE={os.environ['TEST_HARDWARE']}: {error}") from None


@functools.cache
def card():
    """None unless TEST_HARDWARE is on."""
    if not _or_bad_setting(_is_on):
        return None
    if FOUND not in os.environ:
        started = [runtimes.started(runtimes.get(major)) for major in runtimes.majors()]
        os.environ[FOUND] = json.dumps(dataclasses.asdict(_or_bad_setting(_find, started)))
    return Card(**json.loads(os.environ[FOUND]))


def summary():
    if not card():
        return "GPU: the software GPU"
    blind = (f"; ROCm {major} does not find it" for major in runtimes.majors() if major not in card().majors)
    return f"GPU: {card()}{''.join(blind)}"


if __name__ == "__main__":
    try:
        if sys.argv[1:] == ["--preloads"]:
            print(*card().preloads(card().chip) if card() else [paths.SIM])
        elif card():
            print(card().chip)
    except BadSetting as error:
        sys.exit(str(error))
