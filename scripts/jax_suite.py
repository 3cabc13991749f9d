"""Run groups of JAX's own tests, unmodified, from a checkout of JAX, and print a table of the results.

usage: jax_suite.py VERSION CHECKOUT GPUS [GROUP...]

SHIM=off gives the results without the shim.
"""

import collections
import os
import random
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ElementTree
from dataclasses import dataclass
from pathlib import Path

WITH_JAX = Path(__file__).with_name("with-jax").resolve()
# With --capture=sys, the software GPU's fault message outlives the abort that follows it.
PYTEST = ["-m", "pytest", "-q", "--capture=sys", "-p", "no:cacheprovider"]
ATTENTION = "tests/pallas/gpu_ops_test.py::FusedAttentionTest::test_fused_attention_"
TRITON = "tests/pallas/triton_pallas_test.py"
OPERATIONS = "tests/pallas/ops_test.py"
DISTRIBUTED, NEEDS_FOUR = "tests/pallas/gpu_pallas_distributed_test.py", "test_remote_dma_2d_mesh"
X64_CASES = "test_atomic_cas or test_atomic_counter or test_array_reduce_arg"
GROUPS = {
    "headline": [
        *(ATTENTION + case for case in ("fwd0", "fwd1", "fwd4", "fwd7", "bwd1", "bwd4", "bwd7", "bwd8")),
        "tests/lax_test.py::LaxTest::testDotAlgorithm13",
        "tests/multiprocess_gpu_test.py::MultiProcessGpuTest::test_distributed_jax_visible_devices",
    ],
    "triton": [TRITON],
    "nn": ["tests/nn_test.py", "-k", "testDotProductAttention or testScaledMatmul or testScaledDotGeneral"],
    "x64": [TRITON, OPERATIONS, "-k", f"({X64_CASES}) and not Interpret"],
    "sample": ["tests/lax_test.py", OPERATIONS],
    "mosaic": ["tests/pallas/mosaic_gpu_test.py"],
    "distributed": [DISTRIBUTED, "-k", f"not {NEEDS_FOUR}"],
    "distributed4": [DISTRIBUTED, "-k", NEEDS_FOUR],
}
SETTINGS = {"distributed": ["ROCSHIM_GPUS=2"], "distributed4": ["ROCSHIM_GPUS=4"]}
NEED_MOSAIC, MOSAICS_VERSIONS = ("mosaic", "distributed", "distributed4"), ("0.9.", "0.10.", "0.11.")
SAMPLE_SIZE, SAMPLE_SEED = 300, 0

Results = dict[str, tuple[str, str]]  # by test: its outcome, and the reason for a skip


@dataclass(frozen=True)
class Rig:
    version: str
    checkout: Path
    gpus: str

    def pytest(self, group: str, arguments: list[str], shim: str, capture: bool = False) -> str:
        settings = [f"ROCSIM_GPUS={self.gpus}", f"JAX_ENABLE_X64={int(group == 'x64')}", *SETTINGS.get(group, [])]
        # As in JAX's own builds, which run the tests of Pallas's operations once for each back end.
        settings.append(f"JAX_PALLAS_USE_MOSAIC_GPU={int(group in NEED_MOSAIC)}")
        command = [str(WITH_JAX), self.version, *settings, *PYTEST, *arguments]
        output = subprocess.PIPE if capture else sys.stderr
        environment = {**os.environ, "SHIM": shim}
        return subprocess.run(command, cwd=self.checkout, env=environment, stdout=output, text=True).stdout

    def results(self, group: str, arguments: list[str], shim: str) -> Results:
        with tempfile.NamedTemporaryFile(suffix=".xml") as report:
            self.pytest(group, [f"--junit-xml={report.name}", *arguments], shim)
            if not os.path.getsize(report.name):
                sys.exit(f"jax_suite: pytest died in the group '{group}'")
            cases = ElementTree.parse(report.name).iter("testcase")
            return {f"{case.get('classname')}.{case.get('name')}": outcome(case) for case in cases}

    def sample(self) -> list[str]:
        listing = self.pytest("sample", ["--collect-only", *GROUPS["sample"]], "off", capture=True)
        tests = sorted(line for line in listing.splitlines() if "::" in line)
        return sorted(random.Random(SAMPLE_SEED).sample(tests, SAMPLE_SIZE))


def outcome(case: ElementTree.Element) -> tuple[str, str]:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed", ""
    skip = case.find("skipped")
    return ("passed", "") if skip is None else ("skipped", skip.get("message", ""))


def named(results: Results, wanted: str) -> set[str]:
    return {test for test, (result, _) in results.items() if result == wanted}


def print_row(group: str, results: Results) -> None:
    reasons = collections.Counter(reason for result, reason in results.values() if result == "skipped")
    counts = " | ".join(str(len(named(results, result))) for result in ("passed", "failed", "skipped"))
    why = "; ".join(f"{reason} ({count})" for reason, count in reasons.most_common())
    print(f"| {group} | {len(results)} | {counts} | {why} |", flush=True)


def run_group(rig: Rig, group: str) -> bool:
    arguments = rig.sample() if group == "sample" else GROUPS[group]
    results = rig.results(group, arguments, os.environ.get("SHIM", "on"))
    print_row(group, results)
    if group == "sample":
        baseline = rig.results(group, arguments, "off")
        print_row("sample, without the shim", baseline)
        return bool(named(baseline, "passed")) and named(baseline, "passed") <= named(results, "passed")
    must_not_skip = group in ("headline", "distributed", "distributed4") and named(results, "skipped")
    return bool(named(results, "passed")) and not named(results, "failed") and not must_not_skip


def main(arguments: list[str]) -> int:
    if len(arguments) < 3:
        sys.exit(__doc__)
    version, checkout, gpus, *groups = arguments
    if unknown := [group for group in groups if group not in GROUPS]:
        sys.exit(f"jax_suite: unknown group '{unknown[0]}' (known: {', '.join(GROUPS)})")
    if not (Path(checkout) / "tests/lax_test.py").is_file():
        sys.exit(f"jax_suite: {checkout} is not a checkout of JAX: it has no tests/lax_test.py")
    print(f"JAX {version} on {gpus}\n\n| Group | Tests | Passed | Failed | Skipped | Why |\n|---|---|---|---|---|---|")
    served = [group for group in GROUPS if group not in NEED_MOSAIC or version.startswith(MOSAICS_VERSIONS)]
    passed = [run_group(Rig(version, Path(checkout), gpus), group) for group in groups or served]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
