"""Build stand-ins for the profiler and monitor libraries that JAX's ROCm plugin and CuPy link, and Debian lacks.

usage: stand_in_libraries.py VENV

They go in VENV/stand-ins. Each function returns an error, except where the plugin cannot start without an answer.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

IN_SID = Path(__file__).with_name("in-sid")
SUCCEEDING = {"rocprofiler_force_configure"}
OWNER_BY_PREFIX = {
    "rocprofiler_": "librocprofiler-sdk.so",
    "roctracer_": "libroctracer64.so",
    "amdsmi_": "libamd_smi.so",
    "numa_": "librocm_sysdeps_numa.so",
    "mbind": "librocm_sysdeps_numa.so",
}
FORWARDED = {"librocm_sysdeps_numa.so": "libnuma.so.1"}


def definition(symbol: str, forward_to: str | None) -> str:
    if forward_to is None:
        return f"int {symbol}(void) {{ return {int(symbol not in SUCCEEDING)}; }}\n"
    return (
        f"long {symbol}(long a, long b, long c, long d, long e, long f) {{\n"
        f'    void *real = dlsym(dlopen("{forward_to}", RTLD_NOW), "{symbol}");\n'
        "    return ((long (*)(long, long, long, long, long, long))real)(a, b, c, d, e, f);\n}\n"
    )


def build(library: Path, symbols: dict[str, str]) -> None:
    """`symbols` maps each name to its version, which may be empty."""
    forward_to = FORWARDED.get(library.name.rstrip(".0123456789"))
    source = "#include <dlfcn.h>\n" + "".join(definition(symbol, forward_to) for symbol in symbols)
    by_version = defaultdict(list)
    for symbol, version in symbols.items():
        by_version[version].append(symbol)
    script = "".join(f"{version} {{ {'; '.join(names)}; }};\n" for version, names in by_version.items())
    versions = library.with_suffix(".versions")
    versions.write_text(script or "{ local: *; };")
    flags = [f"-Wl,-soname,{library.name}", f"-Wl,--version-script,{versions}"]
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", *flags, "-o", library], input=source, text=True, check=True)
    versions.unlink()


def main(venv: Path) -> None:
    libraries = (venv / "lib").rglob("*.so")
    plugins = [path for path in libraries if "rocm" in path.parent.name or "cupy_backends" in path.parts]
    report = subprocess.run([IN_SID, "ldd", "-r", *plugins], capture_output=True, text=True, check=True).stdout
    undefined = dict(re.findall(r"undefined symbol: (\w+)(?:, version (\S+))?", report))
    folder = venv / "stand-ins"
    folder.mkdir(exist_ok=True)
    for name in set(re.findall(r"(\S+) => not found", report)):
        prefixes = tuple(prefix for prefix, owner in OWNER_BY_PREFIX.items() if name.startswith(owner))
        build(folder / name, {symbol: version for symbol, version in undefined.items() if symbol.startswith(prefixes)})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
