"""Builds kernels and programs with clang. Results are cached by content, so asking again is free.

A `source` is text or a Path. Each function returns the Path of what it built.
"""

import hashlib
import itertools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support import paths, runtimes

CLANG = "clang-22"
LARGE_STATIC_LDS = ("-Xclang", "-target-feature", "-Xclang", "+addressablelocalmemorysize163840")
LARGEST_STATIC_LDS = (*LARGE_STATIC_LDS[:-1], "+addressablelocalmemorysize327680")
WITH_HEADERS = (
    *("-nogpuinc", "-isystem", str(paths.ROCM_INCLUDE), "-include", "__clang_hip_runtime_wrapper.h"),
    f"--rocm-device-lib-path={paths.DEVICE_LIBS}",
)


def cached(key, suffix, build):
    """The file that `build(path)` writes, built once for each `key`."""
    result = paths.CACHE / (hashlib.sha256(repr(key).encode()).hexdigest()[:32] + suffix)
    if not result.exists():
        paths.CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=paths.CACHE) as folder:
            draft = Path(folder) / ("output" + suffix)
            build(draft)
            os.replace(draft, result)
    return result


def _included(text, folders):
    """The text of every project header that `text` includes in quotes."""
    for name in re.findall(r'^\s*#\s*include\s+"(.+?)"', text, re.MULTILINE):
        for header in [folder / name for folder in folders if (folder / name).is_file()][:1]:
            yield (inner := header.read_text())
            yield from _included(inner, [header.parent, *folders])


def clang(source, flags, suffix, after=()):
    """Runs clang on `source`; `after` are the arguments that follow it, such as libraries."""
    folders = [paths.ROOT, paths.ROOT / "include", Path(__file__).parent]
    if isinstance(source, Path):
        folders.insert(0, source.parent)
        source = source.read_text()

    def build(output):
        (file := output.with_name("source")).write_text(source)
        command = [CLANG, *flags, *(f"-I{folder}" for folder in folders), file, *after, "-o", output]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{CLANG} failed:\n{done.stderr}")

    forced = "".join(f'#include "{name}"\n' for flag, name in itertools.pairwise(flags) if flag == "-include")
    return cached((source, list(_included(forced + source, folders)), tuple(flags), tuple(after)), suffix, build)


def kernel(source, target, *flags, headers=False):
    """A code object from HIP source.

    By default it takes a tenth of a second: the source sees only `bare_hip.h` and clang's builtins. `headers=True`
    gives it HIP's headers and the device libraries instead, for a few seconds.
    """
    prelude = WITH_HEADERS if headers else ("-nogpuinc", "-nogpulib", "-include", "bare_hip.h")
    device = ("-x", "hip", "--cuda-device-only", "--no-gpu-bundle-output", f"--offload-arch={target}", "-O2")
    return clang(source, (*device, *prelude, *flags), ".hsaco")


def assemble(source, target, *flags):
    """A code object from assembly text."""
    return clang(source, ("-x", "assembler", "--target=amdgcn-amd-amdhsa", f"-mcpu={target}", *flags), ".hsaco")


def program(source, targets, *flags, rocm=6):
    """A whole HIP C++ program with `<<<>>>`, for `Gpu.run` on that ROCm version. It takes several seconds."""
    architectures = [f"--offload-arch={target}" for target in ([targets] if isinstance(targets, str) else targets)]
    compile_flags = ("-x", "hip", "-O2", *architectures, *WITH_HEADERS, "-no-hip-rt", *flags)
    return clang(source, compile_flags, ".out", ("-x", "none", *_link_hip(rocm), "-lstdc++", "-lm"))


def host_program(source, *flags, rocm=6):
    """A C program linked directly with HIP. It takes a fraction of a second."""
    compile_flags = ("-x", "c", "-O2", "-D__HIP_PLATFORM_AMD__", "-isystem", str(paths.ROCM_INCLUDE), "-pthread")
    return clang(source, compile_flags, ".out", ("-x", "none", *flags, *_link_hip(rocm), "-ldl", "-lm"))


def _link_hip(rocm):
    return str(runtimes.get(rocm).hip), "-fuse-ld=lld", "-Wl,--allow-shlib-undefined"


def disassemble(code_object):
    command = ["llvm-objdump-22", "-d", "--no-show-raw-insn", code_object]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
