"""A kernel in assembly that runs one instruction of a list, chosen by its workgroup, and keeps all that it did.

A workgroup's memory is a record of 16 dwords for each thread, which become v0 to v15, and then an image of its LDS.
v14 comes in as 1 for a lane that is to be active. It goes out as 1 for a lane that was active afterwards, with more
bits set if a register or flag that had to survive did not.
"""

from dataclasses import dataclass

from tests.emu.spill.forms import ADDRESS, DATA2
from tests.support import compiler

THREADS, RECORD_BYTES = 128, 64
RECORDS_BYTES = THREADS * RECORD_BYTES
PATTERN = 0x5A5A0000


@dataclass(frozen=True)
class Pressure:
    """What is live across the instruction."""

    name: str
    flags: bool = False  # VCC and SCC
    m0: bool = False
    vgprs: bool = False
    sgprs: bool = False
    entry_mask: bool = False  # in s14 and s15. After an EXEC of -1 the analysis knows less of the VGPRs

    def __str__(self):
        return self.name


ROOMY = Pressure("roomy")
PRESSURES = (
    Pressure("flags", flags=True, m0=True),
    Pressure("no-vgpr", flags=True, vgprs=True),
    Pressure("no-sgpr", flags=True, m0=True, sgprs=True),
    Pressure("only-m0", flags=True, vgprs=True, sgprs=True),
    Pressure("nothing", flags=True, m0=True, vgprs=True, sgprs=True),
)


def _operands(form, generation):
    def registers(first, dwords):
        return f"{'a' if form.in_agprs else 'v'}[{first}:{first + dwords - 1}]"

    count, offset = len(form.offsets), f" offset:{form.offsets[0]}"
    data, data2 = registers(form.data, form.dwords), registers(DATA2, form.dwords)
    result = [registers(form.result, form.dwords * count)] * form.loads
    if form.addressing == "direct":
        return ["v15", "s[4:5]" + offset + " lds" * ("_lds_" not in form.name)]
    if form.uses_m0:
        return [(result or [data])[0] + offset]
    if form.addressing == "flat":
        stored = [registers(form.data, form.dwords * (1 + ("cmpswap" in form.name)))] * form.stores
        operands = [*result, "v[0:1]", *stored]
        returns = " th:TH_ATOMIC_RETURN" if generation == 12 else " glc"
        return [*operands[:-1], operands[-1] + offset + returns * (form.loads and form.stores)]
    stored = [data] * form.stores
    if form.stores and (count == 2 or any(word in form.name for word in ("cmpst", "mskor", "wrap"))):
        stored = [data2, data] if "cmpst_" in form.name else [data, data2]
    if count == 2:
        unit = form.size * (64 if "st64" in form.name else 1)
        offset = f" offset0:{form.offsets[0] // unit} offset1:{form.offsets[1] // unit}"
    operands = [*result, f"v{ADDRESS}", *stored]
    return [*operands[:-1], operands[-1] + offset]


class _Writer:
    def __init__(self, configuration, pressure):
        self.configuration, self.pressure = configuration, pressure
        generation, wide = configuration.generation, configuration.lanes == 64
        self.mask, self.exec, self.vcc = ("b64", "exec", "vcc") if wide else ("b32", "exec_lo", "vcc_lo")
        self.all_lanes = ("s[14:15]" if wide else "s14") if pressure.entry_mask else -1
        self.add = "v_add_u32" if generation == 9 else "v_add_nc_u32"
        self.settle = "s_wait_alu 0" if generation == 12 else "s_nop 7" + "\ns_waitcnt_depctr 0" * (generation > 9)
        self.barrier = "s_barrier_signal -1\ns_barrier_wait -1" if generation == 12 else "s_barrier"
        self.wait = {9: "s_waitcnt 0", 12: "s_wait_loadcnt_dscnt 0\ns_wait_storecnt 0\ns_wait_kmcnt 0"}.get(
            generation, "s_waitcnt 0\ns_waitcnt_vscnt null, 0"
        )
        self.has_scratch_resource = configuration.target in ("gfx90a", "gfx1030")
        self.vgprs = 256 if pressure.vgprs else 16
        self.sgprs = (102 if generation == 9 else 106) if pressure.sgprs else 16
        self.kept_sgprs = [f"s{index}" for index in (*range(4), *range(8, self.sgprs)) if pressure.sgprs]
        self.kept_sgprs += ["vcc_lo", "vcc_hi"] * pressure.flags

    def copy_lds(self, label, transfer):
        return f"""
            v_lshrrev_b32 v0, 2, v15
            {label}:
            {self.add} v1, {RECORDS_BYTES}, v0
            {transfer}
            {self.add} v0, {16 * THREADS}, v0
            v_cmpx_gt_u32 {"vcc, " * self.configuration.is_cdna}{self.configuration.lds}, v0
            s_cbranch_execnz {label}
            s_mov_{self.mask} {self.exec}, {self.all_lanes}
            {self.wait}"""

    def entry(self):
        arguments, group = ("s[4:5]", "s6") if self.has_scratch_resource else ("s[0:1]", "s2")
        load = f"global_load_dwordx4 v[2:5], v1, s[4:5]\n{self.wait}\nds_write_b128 v0, v[2:5]"
        return f"""
            s_mov_b32 s10, {"ttmp9" if self.configuration.generation == 12 else group}
            s_load_dwordx2 s[8:9], {arguments}, 0
            s_load_dword s11, {arguments}, 8
            {self.wait}
            s_mul_i32 s7, s10, {RECORDS_BYTES + self.configuration.lds}
            s_add_u32 s4, s8, s7
            s_addc_u32 s5, s9, 0
            s_lshr_b32 s6, s10, s11
            v_lshlrev_b32 v15, 6, v0
            {f"s_mov_{self.mask} {self.all_lanes}, {self.exec}" * self.pressure.entry_mask}
            {self.settle}
            {self.copy_lds("copy_in", load)}
            {self.barrier}
            {self.records("global_load_dwordx4 v[{0}:{1}], v15, s[4:5] offset:{2}")}"""

    def records(self, template):
        return "\n".join([*(template.format(first, first + 3, 4 * first) for first in range(0, 16, 4)), self.wait])

    def fill(self):
        yield from (f"{self.add} v{index}, {index}, v15" for index in range(16, self.vgprs))
        yield from (f"s_mov_b32 {name}, {PATTERN + index}" for index, name in enumerate(self.kept_sgprs))

    def case(self, index, form):
        yield f"s_cmp_lg_u32 s6, {index}\ns_cbranch_scc1 after_{index}"
        if form.uses_m0:
            yield f"v_readfirstlane_b32 s7, v0\n{self.settle}\ns_mov_b32 m0, s7"
        elif self.pressure.m0:
            yield "s_mov_b32 m0, s6"
        if form.addressing == "flat":
            yield f"s_mov_b64 s[6:7], src_shared_base\nv_mov_b32 v1, s7\n{self.settle}\ns_mov_b32 s6, {index}"
        if form.mask != -1:
            yield f"v_and_b32 v0, {form.mask}, v0"
        yield from (f"v_accvgpr_write_b32 a{reg}, v{reg}" for reg in range(14) if form.in_agprs)
        yield f"v_cmpx_ne_u32_e64 {'exec, ' * self.configuration.is_cdna}0, v14\n{self.settle}"
        yield f"s_mov_b32 s7, {index % 2}\ns_cmp_eq_u32 s7, 1"
        operands = ", ".join(_operands(form, self.configuration.generation))
        if self.configuration.target in ("gfx942", "gfx950"):
            operands = operands.replace(" glc", " sc0")
        touch = "v_mov_b32 v1, v1" * (not form.loads)  # the first register to be borrowed must be back at once
        yield f"{form.name} {operands}\n{touch}\n{self.wait}\n{self.settle}"
        if self.pressure.flags:
            yield f"s_cselect_b32 s7, s7, {index % 2 * 2}\ns_cselect_b32 s7, {1 - index % 2}, s7"
        yield f"s_xor_b32 s6, s6, {'m0' if self.pressure.m0 and not form.uses_m0 else index}"
        yield f"s_or_b32 s7, s6, {'s7' if self.pressure.flags else 0}"
        yield f"{self.add} v14, 2, v14\ns_mov_{self.mask} {self.exec}, -1\nv_lshrrev_b32 v14, 1, v14"
        yield from (f"v_accvgpr_read_b32 v{reg}, a{reg}" for reg in range(14) if form.in_agprs)
        yield f"s_branch check\nafter_{index}:"

    def body(self, index, lines):
        """Code of the caller's, which leaves v14, v15 and the SGPRs alone. No SGPR pair is free in it unless roomy."""
        yield f"s_cmp_lg_u32 s6, {index}\ns_cbranch_scc1 after_{index}\ns_mov_b32 s7, s6"
        yield from ["s_mov_b32 m0, s6"] * self.pressure.m0
        yield from lines
        yield f"{self.wait}\ns_sub_u32 s7, s7, s6\ns_branch check\nafter_{index}:"

    def check(self):
        yield "check:"
        for index, name in enumerate(self.kept_sgprs):
            yield f"s_xor_b32 s6, {name}, {PATTERN + index}\ns_or_b32 s7, s7, s6"
        yield f"{self.settle}\nv_lshl_or_b32 v14, s7, 1, v14\n{self.settle}"
        for index in range(16, self.vgprs):
            yield f"{self.add} v{index}, {-index}, v{index}\nv_xor_b32 v{index}, v{index}, v15"
            yield f"v_lshl_or_b32 v14, v{index}, 1, v14"

    def exit(self):
        store = f"ds_read_b128 v[2:5], v0\n{self.wait}\nglobal_store_dwordx4 v1, v[2:5], s[4:5]"
        return f"""
            {self.records("global_store_dwordx4 v15, v[{0}:{1}], s[4:5] offset:{2}")}
            {self.barrier}
            {self.copy_lds("copy_out", store)}
            s_endpgm"""

    def directives(self):
        configuration = self.configuration
        yield f"next_free_vgpr {self.vgprs + 16 * configuration.is_cdna}"
        yield from (f"next_free_sgpr {self.sgprs}", "user_sgpr_kernarg_segment_ptr 1", "kernarg_size 12")
        yield "float_denorm_mode_32 3"
        if configuration.is_cdna:
            yield f"accum_offset {self.vgprs}"
        else:
            yield f"wavefront_size32 {int(configuration.lanes == 32)}"
            yield f"workgroup_processor_mode {int(not configuration.cu_mode)}"
        if self.has_scratch_resource:
            yield "user_sgpr_private_segment_buffer 1"


def build(configuration, forms, pressure=ROOMY):
    """The kernel is `probe(memory, shift)`. Workgroup g runs forms[g >> shift], which may be a list of lines."""
    writer = _Writer(configuration, pressure)
    write = writer.body if isinstance(forms[0], list) else writer.case
    cases = [line for index, form in enumerate(forms) for line in write(index, form)]
    code = "\n".join([writer.entry(), *writer.fill(), *cases, "s_endpgm", *writer.check(), writer.exit()])
    directives = "\n".join(f".amdhsa_{line}" for line in writer.directives())
    source = f"""
.text
.globl probe
.p2align 8
.type probe,@function
probe:
{code}
.size probe, .-probe
.rodata
.p2align 6
.amdhsa_kernel probe
{directives}
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.target: amdgcn-amd-amdhsa--{configuration.target}
amdhsa.kernels:
  - {{.name: probe, .symbol: probe.kd, .kernarg_segment_size: 12, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: {configuration.lanes},
     .sgpr_count: {writer.sgprs}, .vgpr_count: {writer.vgprs}, .max_flat_workgroup_size: {THREADS},
     .args: [{{.size: 8, .offset: 0, .value_kind: global_buffer, .address_space: global}},
             {{.size: 4, .offset: 8, .value_kind: by_value}}]}}
.end_amdgpu_metadata
"""
    return compiler.assemble(source, configuration.target, "-mcode-object-version=5", *configuration.flags)


def check_programs(configuration, programs, pressure, before, after):
    """Each program's `lines` must turn its row of `before` into that of `after`."""
    image = build(configuration, [program.lines for program in programs], pressure)
    got = configuration.run(image, "probe", len(programs), THREADS, before, 0)[0]
    for program, actual, expected in zip(programs, got, after, strict=True):
        assert (actual == expected).all(), "\n".join(program.lines)
