"""Compare the shim's tables with a ROCm's headers, and list what is new or different. Exits with 1 if anything is.

usage: check_api.py HEADERS LIBROCSHIM [CLANG]

HEADERS holds hsa/ and hip/, and may hold rccl/. What the shim knows and older headers lack is not listed.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
Node = dict[str, Any]

HSA_HEADERS = ("hsa", "hsa_ext_amd", "hsa_ext_image", "hsa_ven_amd_loader", "hsa_ven_amd_pc_sampling")
TABLES = {"CORE": "CoreApiTable", "AMD": "AmdExtTable", "IMAGE": "ImageExtTable", "SAMPLING": "PcSamplingExtTable"}
MAJOR_VERSIONS = {"HSA": "ROOT_MAJOR", "HSA_CORE": "FUNCTIONS_MAJOR", "HSA_AMD_EXT": "FUNCTIONS_MAJOR"}
HANDLES = {"hsa_agent_t", "hsa_amd_memory_pool_t", "hsa_region_t", "hsa_amd_svm_attribute_pair_t"}
LETTERS = {"hsa_agent_t": "a", "hsa_agent_t *": "Ar", "hsa_amd_memory_pool_t": "p", "hsa_region_t": "p"}

# A HIP call carries an LDS size if its name says so, or a parameter or a field of one.
CARRIES_LDS = re.compile(
    r"Launch(?!HostFunc)|Occupancy|KernelNode[GS]etParams|GraphAdd(Kernel)?Node|hipGraph(Exec)?NodeSetParams"
    r"|GetDeviceProperties|ChooseDevice|^hipDeviceGetAttribute|^hip(Func|Kernel)[GS]etAttribute"
    r"|ConfigureCall|CallConfiguration"
)
LDS_SIZE = re.compile(r"(shared|smem)\w*(bytes|perblk|perblock)|^sharedmem$|smemsize", re.IGNORECASE)

# Some of RCCL's headers are C++, so they are read as text.
TAKES_COMMUNICATOR = re.compile(r"\b(p?(?:nccl|rccl|msccl)\w+)\s*\([^(){};]*\bncclComm_t\b[^(){};]*\)\s*;")

# The prefix of an enumeration's names, and the values that the shim knows.
ENUMERATIONS = {
    "HSA_PACKET_TYPE_": range(6),
    "HSA_AMD_PACKET_TYPE_": (2, 3, 200),  # the last is reserved
    "HSA_AMD_QUEUE_ENGINE_": range(3),
    "HSA_AMD_MEMORY_COPY_OP_": range(7),
}

# What shim/hsa/newer.h says, and what ROCr calls it.
STRUCTURES = {
    ("queue_descriptor", "hsa_amd_queue_create_desc_t"): (
        "version flags engine_type queue_size_bytes priority callback callback_data queue type=engine.compute.type"
    ),
    ("extended_dispatch", "hsa_amd_ext_kernel_dispatch_packet_t"): (
        "amd_format workgroup_size_x cluster_count_x cluster_count_y cluster_count_z cluster_size_x cluster_size_y "
        "cluster_size_z private_segment_size group_segment_size kernel_object kernarg_address dep_signal "
        "completion_signal"
    ),
    ("copy_operation", "hsa_amd_memory_copy_op_t"): (
        "version type num_entries completion_signal src_list src_agent dst_agent dst_agent_list dst_list size_list"
    ),
}
CONSTANTS = {
    "QUEUE_DESCRIPTOR_VERSION": "HSA_AMD_QUEUE_CREATE_DESC_VERSION",
    "ENGINE_COMPUTE": "HSA_AMD_QUEUE_ENGINE_COMPUTE",
    "ENGINE_SDMA": "HSA_AMD_QUEUE_ENGINE_SDMA",
    "COPY_OPERATION_VERSION": "HSA_AMD_MEMORY_COPY_OP_VERSION",
    "COPY_BROADCAST": "HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST",
    "QUEUE_INFO_METADATA_RING": "HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_RING_BUFFER",
    "QUEUE_INFO_WRITE_POINTER": "HSA_AMD_QUEUE_INFO_WRITE_POINTER",
    "AGENT_INFO_CUID": "HSA_AMD_AGENT_INFO_CUID",
}


def descendants(node: Node) -> Iterator[Node]:
    yield node
    for child in node.get("inner", []):
        yield from descendants(child)


def type_words(node: Node) -> set[str]:
    return {word for each in descendants(node) for word in re.findall(r"\w+", each.get("type", {}).get("qualType", ""))}


def parameters(function: Node) -> list[Node]:
    return [child for child in function.get("inner", []) if child["kind"] == "ParmVarDecl"]


def functions(nodes: list[Node], prefix: str) -> list[Node]:
    return [node for node in nodes if node["kind"] == "FunctionDecl" and re.match(prefix, node["name"])]


def types_holding(nodes: list[Node], types: set[str]) -> set[str]:
    """`types`, and every type that contains or points to one of them."""
    holders = set(types)
    for node in nodes:
        if node["kind"] in ("RecordDecl", "TypedefDecl") and "name" in node and holders & type_words(node):
            holders.add(node["name"])
    return holders


def rows(file: str, macros: str) -> list[tuple[str, str]]:
    return re.findall(rf'^(?:{macros})\((\w+)(?:, "(.*)")?\)', (ROOT / file).read_text(), re.MULTILINE)


@dataclass
class Comparison:
    headers: Path
    shim: Path
    clang: str = "clang-22"

    def compile(self, source: str, *flags: str) -> subprocess.CompletedProcess[str]:
        command = [self.clang, "-xc", "-", "-fsyntax-only", "-w", "-D__HIP_PLATFORM_AMD__", f"-I{self.headers}"]
        return subprocess.run([*command, f"-I{ROOT}", *flags], input=source, capture_output=True, text=True)

    def declarations(self, source: str, *flags: str) -> list[Node]:
        done = self.compile(source, *flags, "-Xclang", "-ast-dump=json")
        if done.returncode:
            sys.exit(f"the headers in {self.headers} do not compile:\n{done.stderr}")
        nodes: list[Node] = json.loads(done.stdout)["inner"]
        return nodes

    @cached_property
    def tables_header(self) -> str:
        return (self.headers / "hsa/hsa_api_trace.h").read_text()

    @cached_property
    def hsa(self) -> list[Node]:
        """The tables' header is C++, and declares a few functions of its own."""
        own = r"^(?:typedef void \(\*hsa_amd_(?:runtime|queue)|hsa_status_t (?:HSA_API )?hsa_amd_).*?;"
        present = [name for name in HSA_HEADERS if (self.headers / f"hsa/{name}.h").exists()]
        source = "".join(f"#include <hsa/{name}.h>\n" for name in present)
        return self.declarations(source + "".join(re.findall(own, self.tables_header, re.MULTILINE | re.DOTALL)))

    @cached_property
    def hooked(self) -> set[str]:
        listing = subprocess.run(["nm", "-D", "--defined-only", self.shim], capture_output=True, text=True, check=True)
        return {line.split()[-1] for line in listing.stdout.splitlines()}

    def slots(self) -> Iterator[str]:
        listed = [name for name, _ in rows("shim/hsa/slots.def", "TABLE|SLOT")]
        starts = [listed.index(table) for table in TABLES] + [len(listed)]
        for structure, start, end in zip(TABLES.values(), starts, starts[1:], strict=False):
            known = listed[start + 1 : end]
            body = re.search(rf"struct\s+{structure}\s*{{(.*?)}};", self.tables_header, re.DOTALL)
            if not body:
                yield f"differs: there is no {structure} (shim/hsa/slots.def)"
            for number, name in enumerate(re.findall(r"(\w+)_fn;", body[1] if body else "")):
                if number >= len(known):
                    yield f"new: {name}, slot {number} of {structure} (shim/hsa/slots.def)"
                elif name != known[number]:
                    yield f"differs: slot {number} of {structure} is {name}, not {known[number]} (shim/hsa/slots.def)"

    def major_versions(self) -> Iterator[str]:
        text = "".join(path.read_text() for path in self.headers.glob("hsa/hsa_api_trace*.h"))
        for table, constant in MAJOR_VERSIONS.items():
            ours = re.findall(rf"\b{constant} = (\d+)", (ROOT / "shim/hsa/table.c").read_text())
            theirs = re.findall(rf"#define\s+{table}_API_TABLE_MAJOR_VERSION\s+(\w+)", text)
            if [int(number, 0) for number in theirs] != [int(ours[0])]:
                yield f"differs: {table}_API_TABLE_MAJOR_VERSION is not {ours[0]} (shim/hsa/table.c)"

    def agents(self) -> Iterator[str]:
        file = "shim/gpus/translations.def"
        holders, table = types_holding(self.hsa, HANDLES), dict(rows(file, "ROW|NO_SLOT|EXPORT"))
        for function in functions(self.hsa, "hsa_"):
            allowed = []
            for parameter in parameters(function):
                kind = parameter["type"]["qualType"].replace("const ", "")
                plain = ".xn" if kind in ("int", "uint32_t") else ".x"
                allowed.append(LETTERS.get(kind, "") + "x" if holders & type_words(parameter) else plain)
            letters = table.get(function["name"], "." * len(allowed))
            if len(letters) != len(allowed) or not all(map(str.__contains__, allowed, letters)):
                if function["name"] in table:
                    yield f"differs: the parameters of {function['name']} ({file})"
                else:
                    yield f"new: {function['name']} carries an agent or a pool ({file})"

    def enumerations(self) -> Iterator[str]:
        for enumeration in (node for node in self.hsa if node["kind"] == "EnumDecl"):
            value = -1
            for name in (node for node in enumeration.get("inner", []) if node["kind"] == "EnumConstantDecl"):
                value = next((int(node["value"]) for node in descendants(name) if "value" in node), value + 1)
                for prefix, known in ENUMERATIONS.items():
                    if name["name"].startswith(prefix) and value not in known:
                        yield f"new: {name['name']} = {value} (shim/hsa/packets.h, shim/hsa/newer.h)"

    def layouts(self) -> Iterator[str]:
        names = set(re.findall(r"\w+", (self.headers / "hsa/hsa_ext_amd.h").read_text()))
        claims = {theirs: f"(int){ours} == (int){theirs}" for ours, theirs in CONSTANTS.items() if theirs in names}
        for (ours, theirs), fields in STRUCTURES.items():
            if theirs in names:
                claims[f"the size of {theirs}"] = f"sizeof(struct {ours}) == sizeof({theirs})"
                for pair in (field.split("=") for field in fields.split()):
                    claims[f"{theirs}.{pair[-1]}"] = (
                        f"offsetof(struct {ours}, {pair[0]}) == offsetof({theirs}, {pair[-1]})"
                    )
        source = '#include <stddef.h>\n#include <hsa/hsa_ext_amd.h>\n#include "shim/hsa/newer.h"\n#line 1 "claims"\n'
        done = self.compile(
            source + "\n".join(f'_Static_assert({claim}, "");' for claim in claims.values()), "-ferror-limit=0"
        )
        failed = {int(line) for line in re.findall(r"^claims:(\d+):\d+: error", done.stderr, re.MULTILINE)}
        if done.returncode and not failed:
            sys.exit(f"shim/hsa/newer.h does not compile with these headers:\n{done.stderr}")
        yield from (f"differs: {what} (shim/hsa/newer.h)" for line, what in enumerate(claims, 1) if line in failed)

    def hip_calls(self) -> Iterator[str]:
        nodes = self.declarations("#include <hip/hip_runtime_api.h>")

        def names_a_size(node: Node) -> bool:
            return any(LDS_SIZE.search(each.get("name", "")) for each in descendants(node) if each is not node)

        sized = {
            node["name"] for node in nodes if node["kind"] == "RecordDecl" and "name" in node and names_a_size(node)
        }
        holders = types_holding(nodes, sized)
        for function in functions(nodes, "_*hip"):
            name = function["name"]
            carries = CARRIES_LDS.search(name) or names_a_size(function) or holders & type_words(function)
            if carries and name not in self.hooked:
                yield f"new: {name} carries an LDS size (shim/hip)"

    def rccl_calls(self) -> Iterator[str]:
        if (self.headers / "rccl/rccl.h").exists():
            files = [self.headers / "rccl/rccl.h", *sorted(self.headers.glob("**/nccl_device/*.h"))]
            text = re.sub(r"/\*.*?\*/|//[^\n]*", "", "".join(file.read_text() for file in files), flags=re.DOTALL)
            for name in TAKES_COMMUNICATOR.findall(text):
                if name not in self.hooked and not any(each.startswith(f"_Z{len(name)}{name}") for each in self.hooked):
                    yield f"new: {name} takes a communicator (shim/collectives)"

    def findings(self) -> list[str]:
        checks = (
            self.major_versions,
            self.slots,
            self.agents,
            self.enumerations,
            self.layouts,
            self.hip_calls,
            self.rccl_calls,
        )
        return list(dict.fromkeys(line for check in checks for line in check()))


def main(given: str, shim: str, *clang: str) -> int:
    folder = Path(given).expanduser()
    needed = ("hsa/hsa_api_trace.h", "hip/hip_runtime_api.h")
    headers = next(
        (each for each in (folder, folder / "include") if all((each / name).exists() for name in needed)), None
    )
    if not given or not headers:
        sys.exit(f"HEADERS={given}: name a ROCm's include folder, which has {' and '.join(needed)}")
    findings = Comparison(headers, Path(shim), *clang).findings()
    print(*findings or [f"Nothing in {headers} is new to the shim."], sep="\n")
    if not (headers / "rccl/rccl.h").exists():
        print("RCCL was not compared: there is no rccl/rccl.h.")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if 3 <= len(sys.argv) <= 4 else __doc__)
