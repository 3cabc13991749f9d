"""The shim's lists of HSA functions, against the headers."""

import json
import re
import subprocess

import pytest

from tests.support import compiler, paths

HEADERS = ("hsa", "hsa_ext_amd", "hsa_ext_image", "hsa_ven_amd_loader", "hsa_ven_amd_pc_sampling")
TRACE_HEADER = (paths.ROCM_INCLUDE / "hsa/hsa_api_trace.h").read_text()
TABLES = {"CORE": "CoreApiTable", "AMD": "AmdExtTable", "IMAGE": "ImageExtTable", "SAMPLING": "PcSamplingExtTable"}
LETTERS = {"hsa_agent_t": "a", "hsa_agent_t *": "Ar", "hsa_amd_memory_pool_t": "p", "hsa_region_t": "p"}


def rows(file, macro):
    return re.findall(rf'^(?:{macro})\((\w+)(?:, "(.*)")?\)', (paths.ROOT / file).read_text(), re.MULTILINE)


def test_slots_are_in_the_headers_order():
    expected = []
    for table, structure in TABLES.items():
        body = re.search(rf"struct {structure} {{(.*?)}};", TRACE_HEADER, re.DOTALL)[1]
        expected += [table, *re.findall(r"(\w+)_fn;", body)]
    assert [name for name, _ in rows("shim/hsa/slots.def", "TABLE|SLOT")] == expected


@pytest.fixture(scope="module")
def declarations():
    source = "".join(f"#include <hsa/{header}.h>\n" for header in HEADERS)
    source += "".join(
        re.findall(
            r"^(?:typedef void \(\*hsa_amd_(?:runtime|queue)|hsa_status_t hsa_amd_).*?;", TRACE_HEADER, re.M | re.S
        )
    )
    command = [compiler.CLANG, "-xc", "-", f"-I{paths.ROCM_INCLUDE}", "-fsyntax-only", "-Xclang", "-ast-dump=json"]
    return json.loads(subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout)["inner"]


def types_within(node):
    yield from re.findall(r"\w+", node.get("type", {}).get("qualType", ""))
    for child in node.get("inner", []):
        yield from types_within(child)


def test_every_function_with_an_agent_or_a_pool_is_translated(declarations):
    holders = {"hsa_agent_t", "hsa_amd_memory_pool_t", "hsa_region_t", "hsa_amd_svm_attribute_pair_t"}
    for node in declarations:
        if node["kind"] in ("RecordDecl", "TypedefDecl") and "name" in node and holders & set(types_within(node)):
            holders.add(node["name"])
    table = dict(rows("shim/gpus/translations.def", "ROW|NO_SLOT"))
    functions = [node for node in declarations if node["kind"] == "FunctionDecl"]
    checked = 0
    for function in functions:
        types = [child["type"]["qualType"] for child in function.get("inner", []) if child["kind"] == "ParmVarDecl"]
        letters = table.get(function["name"], "." * len(types))
        assert len(letters) == len(types), function["name"]
        for letter, kind in zip(letters, types, strict=True):
            if holders & set(re.findall(r"\w+", kind)):
                assert letter in LETTERS.get(kind.replace("const ", ""), "") + "x", (function["name"], kind)
                checked += 1
            else:
                assert letter in ".x" or (letter == "n" and kind in ("int", "uint32_t")), (function["name"], kind)
    assert checked > 70
    assert set(table) <= {function["name"] for function in functions}


def test_every_row_with_an_x_has_its_hook():
    sources = "".join(path.read_text() for path in (paths.ROOT / "shim/gpus").glob("*.c"))
    hooked = set(re.findall(r"(?:HSA_INSTALL\(|REPLACE\(|HOOK\(rocr, hsa_status_t, )(hsa_\w+)", sources))
    assert {name for name, letters in rows("shim/gpus/translations.def", "ROW|NO_SLOT") if "x" in letters} <= hooked
