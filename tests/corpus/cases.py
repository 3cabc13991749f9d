"""The corpus: launch configurations of the Triton kernels, compiled on demand and cached.

compiled = CASES["gather_fp32_32768"].compile("gfx942")
results = Gpu("gfx942").call(hip.run, *compiled.launch()).value
assert compiled.error(results) <= compiled.case.tolerance
"""

import functools
import importlib.metadata
import json
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tests.corpus import problems
from tests.support import compiler, paths, rig

OLD_TRITON_TARGETS = "gfx103"  # how their names start
SOURCE = Path(__file__).with_name("kernels.py")
FIXED_TYPES = {"LSE": "*fp32", "DELTA": "*fp32", "DQ": "*fp32", "IDX": "*i32", "scale": "fp32"}


@dataclass(frozen=True)
class Case:
    kernel: str
    kind: str
    warps: int
    stages: int
    constants: dict
    targets: tuple  # where it is worth running
    direct_to_lds: bool = False

    @property
    def tolerance(self):
        return problems.TOLERANCE["tf32" if self.constants.get("PREC") == "tf32" else self.kind]

    def compile(self, target):
        shape = (self.kernel, self.kind, self.warps, self.stages, self.constants, self.direct_to_lds)
        is_old = target.startswith(OLD_TRITON_TARGETS)
        versions = importlib.metadata.distributions(name="triton", path=[str(paths.OLD_TRITON)] if is_old else sys.path)
        version = next((found.version for found in versions), None)
        assert version, f"no Triton for {target}: run `scripts/setup old-triton`"
        key = (shape, target, SOURCE.read_text(), version)
        build = functools.cache(lambda: (self._build_with_old_triton if is_old else self._build)(target))
        image = compiler.cached(key, ".hsaco", lambda path: path.write_bytes(build()[0]))
        lds = compiler.cached(key, ".json", lambda path: path.write_text(json.dumps(build()[1])))
        return Compiled(self, image, json.loads(lds.read_text()), self.warps * rig.wave_size(target))

    def _type(self, name):
        if name in self.constants:
            return "constexpr"
        return FIXED_TYPES.get(name, "i32" if name.islower() else f"*{self.kind}")

    def _build_with_old_triton(self, target):
        code = "import pickle, sys; c, t = pickle.load(sys.stdin.buffer); pickle.dump(c._build(t), sys.stdout.buffer)"
        environment = {**os.environ, "PYTHONPATH": f"{paths.OLD_TRITON}:{paths.ROOT}"}
        command = [sys.executable, "-c", code]
        return pickle.loads(subprocess.check_output(command, input=pickle.dumps((self, target)), env=environment))

    def _build(self, target):
        """The code object, and its LDS size."""
        import triton
        from triton.backends.compiler import GPUTarget

        from tests.corpus import kernels

        function = getattr(kernels, self.kernel)
        signature = {name: self._type(name) for name in function.arg_names}
        aligned = [index for index, kind in enumerate(signature.values()) if kind not in ("constexpr", "fp32")]
        attributes = {(index,): [["tt.divisibility", 16]] for index in aligned}
        source = triton.compiler.ASTSource(function, signature, self.constants, attributes)
        with triton.knobs.amd.scope(), triton.knobs.cache.scope(), triton.knobs.language.scope():
            triton.knobs.language.fp32_default = "ieee"  # on gfx942 an fp32 dot would be TF32
            triton.knobs.amd.use_async_copy = self.direct_to_lds or None
            triton.knobs.cache.dir = str(paths.CACHE / "triton")
            options = {"num_warps": self.warps, "num_stages": self.stages, "enable_fp_fusion": True}
            kernel = triton.compile(source, GPUTarget("hip", target, rig.wave_size(target)), options)
        return kernel.asm["hsaco"], kernel.metadata.shared


@dataclass
class Compiled:
    case: Case
    image: Path
    lds: int
    threads: int
    seed: int = field(default=0, kw_only=True)

    @functools.cached_property
    def problem(self):
        make = getattr(problems, self.case.kernel)
        return make(np.random.default_rng(self.seed), self.case.kind, **self.case.constants)

    def launch(self):
        """The arguments of `hip.run`. Triton adds two pointers to every kernel."""
        grid, arguments, _ = self.problem
        return self.image, self.case.kernel, grid, self.threads, [*arguments, None, None], self.lds

    def outputs(self, results):
        return {index: results[index] for index in self.problem[2]}

    def error(self, results):
        """The worst error of any output, relative to its largest expected magnitude. NaN if a result is NaN."""
        expected = self.problem[2].items()
        return np.max([np.abs(problems.value(results[i]) - want).max() / np.abs(want).max() for i, want in expected])


CDNA = ("gfx90a", "gfx942")
MATRIX = ("gfx1100", "gfx1201", *CDNA)  # without matrix instructions, Triton takes minutes over the largest tiles
ALL = ("gfx1030", *MATRIX)


def _attention(kernel, kind, rows, columns, depth, warps, stages, targets):
    name = f"{kernel}_{kind}_{rows}x{columns}_d{depth}_w{warps}s{stages}"
    return name, Case(f"attn_{kernel}", kind, warps, stages, {"BM": rows, "BN": columns, "D": depth}, targets)


def _matmul(kind, rows, columns, depth, warps, stages, targets, precision="ieee", direct=False):
    name = f"{'async_' * direct}mm_{kind}_{rows}x{columns}x{depth}_w{warps}s{stages}_{precision}"
    constants = {"BM": rows, "BN": columns, "BK": depth, "PREC": precision}
    return name, Case("matmul", kind, warps, stages, constants, targets, direct)


CASES = dict(
    [
        _attention("fwd", "bf16", 128, 64, 256, 8, 3, (*MATRIX, "gfx950")),
        _attention("fwd", "fp16", 128, 128, 128, 8, 3, MATRIX),
        _attention("fwd", "fp16", 16, 64, 256, 8, 3, ALL),
        _attention("fwd", "fp16", 64, 64, 128, 8, 3, ALL),
        _attention("fwd", "fp32", 64, 64, 128, 8, 2, ALL),
        _attention("bwd", "fp16", 64, 64, 128, 4, 3, MATRIX),
        _attention("bwd", "fp32", 64, 32, 128, 8, 2, CDNA),
        _matmul("bf16", 256, 256, 64, 8, 3, MATRIX),
        _matmul("fp16", 128, 128, 64, 4, 4, ALL),
        _matmul("fp16", 128, 256, 64, 8, 3, ALL),
        _matmul("fp32", 64, 64, 64, 8, 4, ALL),
        _matmul("fp32", 128, 128, 32, 4, 4, ("gfx942",), "tf32"),
        _matmul("fp32", 64, 64, 32, 4, 2, ("gfx942",), "tf32"),
        _matmul("fp32", 128, 128, 32, 4, 3, ("gfx942", "gfx950"), direct=True),
        ("gather_fp32_32768", Case("gather", "fp32", 8, 1, {"N": 32768, "M": 1024}, ALL)),
        ("hist_32768", Case("histogram", "i32", 16, 1, {"N": 1024, "BINS": 32768}, ("gfx942",))),
        ("scan_fp32_256x128", Case("scan", "fp32", 16, 1, {"BM": 256, "BN": 128}, ("gfx1100", "gfx1201"))),
        ("sort_fp32_4096", Case("sort", "fp32", 16, 1, {"N": 4096}, ALL)),
    ]
)
