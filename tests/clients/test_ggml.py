"""llama.cpp's test of ggml's operations against its CPU back end. Debian builds it with ROCm 6.4's HIP."""

import csv
import math
import re

import pytest

from tests.clients import sample, suites

PROGRAM = "/usr/libexec/x86_64-linux-gnu/llama.cpp-tests/test-backend-ops"
CASES, PRODUCTS = 50, 16
VERDICT = re.compile(r"^  (?P<case>[A-Z_\d]+\(.*\)): .*?(?P<verdict>OK|FAIL|not supported)", re.MULTILINE)
# These go to rocBLAS, which takes long to load and has `make test-rocblas`.
ROCBLAS = re.compile(r"OUT_PROD|SOLVE_TRI|CONV_[23]D\(|MUL_MAT_HADAMARD|MUL_MAT\w*\(type_a=b?f\d")
COPIES_OR_EMPTY = r"(CPY|DUP|CONT|CONCAT|SET|VIEW|RESHAPE|PERMUTE|TRANSPOSE)\(|.*\b(ne\w*=\[(\d+,)*|[mnk]=)0\b"
TEMPTING = "CROSS_ENTROPY_LOSS(type=f32,ne=[30000,1,1,1])"  # it keeps a row of 120K in LDS if it is shown room


def is_small(parameters):
    """Goes by the product of its whole numbers, less those that are no size."""
    sizes = re.sub(r"(per|perm\w*|hsv|type\w*)=(\[.*?\]|\w+)|-?\d+\.\d+", "", parameters)
    return math.prod(max(1, int(size)) for size in re.findall(r"(?<=[=\[,])\d+", sizes)) <= 1 << 19


def kind(case):
    return re.sub(r"\((type_a=\w+)?.*", r"\1", case)


@pytest.mark.parametrize(("target", "strict"), [("gfx1030", 1), ("gfx1100", 1), ("gfx90a", 0)])
def test_ggml(target, strict):
    listing = suites.output_of(target, PROGRAM, "support", "-b", "ROCm0", "--output", "csv").splitlines()
    rows = [row for row in csv.DictReader(listing) if row["supported"] == "1" and is_small(row["op_params"])]
    cases = sorted({f"{row['op_name']}({row['op_params']})" for row in rows})
    cases = [case for case in cases if not ROCBLAS.match(case)]
    products = [case for case in cases if case.startswith(("MUL_MAT", "FLASH_ATTN"))]
    chosen = {
        TEMPTING,
        *sample.pick(f"ggml {target}", cases, CASES, lambda case: case.partition("(")[0]),
        *sample.pick(f"ggml products {target}", products, PRODUCTS, kind),
    }
    # -o alone would do, but it compiles each entry as a pattern for each of 22,000 cases.
    parameters = "|".join(sorted({re.sub(r"[^\w=,-]", ".", case.partition("(")[2][:-1]) for case in chosen}))
    command = PROGRAM, "test", "-b", "ROCm0", "-p", f"^({parameters})$", "-o", ",".join(sorted(chosen))
    suite = suites.Suite(target, VERDICT, COPIES_OR_EMPTY)
    suite.compare(len(chosen), *command, ROCSIM_STRICT=strict)
    assert (TEMPTING, "OK", True) in suite.cases
    suite.conclude()
