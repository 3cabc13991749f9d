"""Runs the libFuzzer targets from seeds made here.

python -m tests.fuzz.run SECONDS [TARGET...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.cli import kpack
from tests.support import compiler, make, rig

HERE = Path(__file__).parent
TARGETS = sorted(source.stem for source in HERE.glob("targets/*.c"))
# The decoder's first byte picks a row of the target table, and these are the rows of rig.FAMILIES.
TARGET_ROWS = (10, 19, 1, 0, 2, 3)
TYPED = ["96K", " 0.5 MiB ", "98,304", "0x18000", "'ON'", "gfx942:xnack-", '{"a": ["\\""], "shared": 98304}', "é\x1b"]


def objects():
    return [compiler.kernel(HERE / "seed.hip", target) for target in rig.FAMILIES]


def section(file, name):
    command = ["llvm-objcopy-22", f"--dump-section={name}=/dev/stdout", file, "/dev/null"]
    return subprocess.run(command, capture_output=True, check=True).stdout


def containers():
    flags = ("-x", "hip", "-O2", "-nogpuinc", "-nogpulib", "-include", "bare_hip.h", "--cuda-device-only")
    for compress in ((), ("--offload-compress",)):
        bundle = compiler.clang(HERE / "seed.hip", (*flags, "--offload-arch=gfx1100", *compress), ".hipfb")
        yield bundle
        yield compiler.clang(f'.section .hip_fatbin,"a"\n.incbin "{bundle}"\n', ("-x", "assembler", "-c"), ".o")


def archives():
    code = compiler.kernel(HERE / "seed.hip", "gfx1100").read_bytes()
    for scheme in kpack.SCHEMES:
        yield kpack.archive({("lib/a.so#0", "gfx1100"): code, ("lib/b.so#0", "gfx942:xnack-"): b"short"}, scheme)
    yield kpack.host_file("lib/a.so", ["../.kpack/a_@GFXARCH@.kpack"], "-c").read_bytes()


def seeds(target):
    if target == "kpack":
        return list(archives())
    if target in ("object", "bundle"):
        return [file.read_bytes() for file in (objects() if target == "object" else containers())]
    if target in ("notes", "msgpack"):
        return [section(file, ".note")[20:] for file in objects()]  # past the header and the owner's name
    if target == "settings":
        return [text.encode() for text in TYPED]
    codes = [section(file, ".text") for file in objects()]
    if target == "decoder":
        return [bytes([row, 0, 0, 0]) + code[:512] for row, code in zip(TARGET_ROWS, codes, strict=True)]
    return [bytes([index, 8, 0, 0]) + code[256:768] for index, code in enumerate(codes)]


def fuzz(target, *options):
    """Builds and runs one target under a memory cap, and returns the finished process."""
    program = make.built(f"fuzz/{target}")
    with tempfile.TemporaryDirectory() as corpus:
        for index, seed in enumerate(seeds(target)):
            Path(corpus, str(index)).write_bytes(seed)
        limits = ("-rss_limit_mb=1024", "-timeout=20", f"-artifact_prefix={program}-")
        environment = {
            **os.environ,
            "FUZZ_OBJECTS": ":".join(map(str, objects())),
            "ASAN_OPTIONS": "quarantine_size_mb=64",
        }
        command = [program, *limits, *options, corpus]
        return subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)


def main(seconds, *targets):
    failed = False
    for target in targets or TARGETS:
        done = fuzz(target, f"-max_total_time={seconds}")
        lines = [
            line for line in done.stderr.splitlines() if done.returncode and line[:1] not in "#\t" or "DONE" in line
        ]
        print(target, *lines, sep="\n  ", flush=True)
        if done.returncode:
            failed = True
            print("FUZZ_OBJECTS=" + ":".join(map(str, objects())))
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
