"""Triton's AMD back end: the number of warps, the key of its cache, and a last look for PTX.

`num_warps=32` is 1024 threads on NVIDIA, and twice the limit where a wave has 64. There it becomes 16, unless
the kernel comes as IR whose layouts are already made for 32.

A kernel that was compiled under one ROCSHIM_TF32 must not be found under another. The default shares the cache of runs
without the shim, so turning the shim on recompiles nothing. `always` compiles as the default does.
"""

import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch
from ..ptx import syntax

Stage = Callable[[Any, dict[str, Any]], Any]


def _refuse_ptx(code: str) -> str:
    """In LLVM IR: what has come by another way than `inline_asm_elementwise`."""
    for escaped, constraints, rest in re.findall(r' asm [a-z ]*"([^"]*)", "([^"]*)"(.*)', code):
        text = re.sub(r"\\([0-9A-F]{2})", lambda byte: chr(int(byte[1], 16)), escaped)
        if syntax.is_ptx(text, constraints):
            place = re.search(r"!dbg (!\d+)", rest)
            line = place and re.search(rf"^{place[1]} = .*?line: (\d+)", code, re.MULTILINE)
            where = f" on line {line[1]}" if line else ""
            raise NotImplementedError(f"rocshim translates PTX only in inline_asm_elementwise, not {text!r}{where}")
    return code


def _keeping_warps(lower: Stage) -> Stage:
    """With 16 warps such IR would compute half its results. With its own 32, Triton refuses the launch."""

    def stage(module: Any, metadata: dict[str, Any]) -> Any:
        laid_out, code = module.get_int_attr("ttg.num-warps"), lower(module, metadata)
        if (laid_out, metadata["num_warps"]) == (32, 16):
            metadata["num_warps"] = laid_out
        return code

    return stage


def install(module: ModuleType, patch: Patch) -> None:
    @patch.wrap(module.HIPBackend, "hash")
    def backend_hash(call: Call) -> Any:
        mode = shim.setting("ROCSHIM_TF32")
        return call() + ("" if mode in ("on", "always") else f"-rocshim-tf32-{mode}")

    @patch.wrap(module.HIPBackend, "add_stages", reads=["stages"])
    def add_checks(call: Call) -> None:
        call()
        if shim.setting("ROCSHIM_WARPS") != "off":
            call["stages"]["llir"] = _keeping_warps(call["stages"]["llir"])
        if shim.setting("ROCSHIM_PTX") != "off":
            assemble = call["stages"]["amdgcn"]
            call["stages"]["amdgcn"] = lambda code, metadata: assemble(_refuse_ptx(code), metadata)

    @patch.wrap(module.HIPBackend, "parse_options", reads=["opts"])
    def halve_warps(call: Call) -> Any:
        options = call()
        if (options.num_warps, options.warp_size) != (32, 64) or shim.setting("ROCSHIM_WARPS") == "off":
            return options
        call.emulates("32 warps")
        return call(opts={**call["opts"], "num_warps": 16})
