"""A whole kernel: it fills its registers and its LDS from the input, runs a few phases, and reports them all."""

from tests.emu.differential.assembly.accesses import Accesses
from tests.emu.differential.assembly.code import AGPR, M0, SCC, VGPR, Code, register
from tests.emu.differential.assembly.phases import Phases
from tests.emu.differential.assembly.plan import FLAG_BYTES, RECORD_CELLS, RECORD_FLAG, RECORD_SUM, Plan
from tests.emu.differential.assembly.statements import Statements

POINTER = ".size: 8, .value_kind: global_buffer, .address_space: global"
ARGUMENTS = f"[{{.offset: 0, {POINTER}}}, {{.offset: 8, {POINTER}}}, {{.offset: 16, .size: 4, .value_kind: by_value}}]"


class Kernel:
    """Its arguments are the output, the input, and a zero that the rewriter cannot know."""

    def __init__(self, seed, machine, cut):
        self.plan = plan = Plan(seed, machine, cut)
        self.code = Code(plan)
        self.accesses = Accesses(plan, self.code)
        self.phases = Phases(plan, self.code, self.accesses, Statements(plan, self.code, self.accesses))
        self.name, self.groups, self.threads = plan.name, plan.groups, plan.threads
        self.dynamic_lds, self.words = plan.size - plan.static, plan.groups * plan.group_bytes // 4
        self.has_scratch_resource = machine.target.startswith(("gfx90a", "gfx10"))
        self._find_place()
        self._fill_registers()
        self._fill_lds()
        self.phases.some()
        self._report()

    def _find_place(self):
        plan, code, lanes = self.plan, self.code, self.plan.machine.lanes
        arguments, group = ("s[4:5]", "s6") if self.has_scratch_resource else ("s[0:1]", "s2")
        group = "ttmp9" if code.generation == 12 else group
        code.text(f"s_load_dwordx4 {plan.arguments}, {arguments}, 0\ns_load_dword {plan.zero}, {arguments}, 16")
        code.step(f"s_mov_b32 {plan.epoch}, {group}", "arguments", plan.arguments, plan.zero, plan.epoch)
        code.wait("scalar", 0)
        for pointer, size in (plan.target, plan.group_bytes), (plan.source, 16):
            code.disposable.update((SCC, plan.scratch.first))
            code.scalar("s_mul_i32", plan.scratch, plan.epoch, size)
            code.scalar("s_add_u32", pointer.part(0), pointer.part(0), plan.scratch)
            code.scalar("s_addc_u32", pointer.part(1), pointer.part(1), 0)
        for each in plan.sum, *plan.spare_scalars:
            code.scalar("s_mov_b32", each, plan.epoch)
        code.on_masks("mov", plan.launched, code.exec)
        code.vector("v_readfirstlane_b32", plan.wave, register(VGPR))
        code.scalar("s_lshr_b32", plan.wave, plan.wave, lanes.bit_length() - 1)
        code.scalar("s_mov_b32", plan.epoch, 0)
        self.phases.use_every_lane()
        if "unlaunched" in plan.traits:
            code.vector("v_mbcnt_lo_u32_b32", plan.slot, -1, 0)
            if lanes == 64:
                code.vector("v_mbcnt_hi_u32_b32", plan.slot, -1, plan.slot)
            code.vector("v_mad_u32_u24", plan.slot, plan.wave, lanes, plan.slot)
            if plan.random.random() < 0.7:  # it changes nothing, but bounds the addresses
                code.vector("v_min_u32", plan.slot, plan.slots - 1, plan.slot)
        else:
            code.vector("v_mov_b32", plan.slot, register(VGPR))
        code.vector("v_mul_u32_u24", plan.record_offset, plan.record, plan.slot)
        code.vector("v_mul_u32_u24", plan.hash, 0x9E3779, plan.slot)
        code.vector("v_mov_b32", plan.index, plan.slot)

    def _quads(self):
        """Each four vector registers, and their place in a lane's record."""
        plan = self.plan
        firsts = [*range(VGPR, VGPR + plan.vgprs, 4), *range(AGPR, AGPR + plan.agprs, 4)]
        return [(register(first, 4), plan.record_registers + 16 * index) for index, first in enumerate(firsts)]

    def _fill_registers(self):
        plan, code = self.plan, self.code
        quads = [(quad, offset) for quad, offset in self._quads() if quad != plan.identity]
        scalars = [
            register(at, min(4, plan.sgprs - at)) for at in range(0, plan.sgprs, 4) if at not in plan.unloaded_quads
        ]
        code.settle(code.fresh)
        lines = [f"global_load_dwordx4 {quad}, {plan.record_offset}, {plan.source} offset:{at}" for quad, at in quads]
        code.step("\n".join(lines), "load_registers", quads, plan.record_offset, plan.source)
        for each in scalars:
            code.step(
                f"s_load_dwordx{each.size} {each}, {plan.source}, {4 * each.first}",
                "load_scalar",
                each,
                plan.source,
                4 * each.first,
            )
        code.drain()
        for flag in [*register(106, 2).parts(), *[M0] * ("m0" in plan.traits)]:
            code.scalar("s_mov_b32", flag, plan.random.getrandbits(32))
        code.disposable.clear()
        for ring in plan.rings:
            code.scalar("s_mov_b32", ring, plan.random.choice(plan.rows))
        code.vector("v_mov_b32", plan.row_starts, plan.random.choice(plan.rows))

    def _pieces(self):
        """For each 16 bytes of a lane's cells: their address and offset, their place in the record, four registers."""
        plan, place, address = self.plan, RECORD_CELLS, self.plan.passing_pointer
        for half in plan.halves:
            self.code.vector("v_xor_b32", address, half, plan.index)
            self.code.vector("v_mul_u32_u24", address, plan.cell, address)
            base = 0
            for row in plan.rows:
                if row - base + plan.cell > 0xFFFF:
                    self.code.vector("v_add_u32", address, row - base, address)
                    base = row
                parts = zip(range(0, plan.cell, 16), plan.data.parts(4), strict=False)
                yield [(address, (row - base + at,), place + at, data) for at, data in parts]
                place += plan.cell

    def _fill_lds(self):
        plan, code, accesses = self.plan, self.code, self.accesses
        for cell in self._pieces():
            for _, _, place, data in cell:
                code.disposable.update(data.cells)
                accesses.load_global(data, plan.source, place)
            for address, offsets, _, data in cell:
                accesses.ds("ds_write_b128", address, offsets, data=data)
                accesses.maybe_overwrite(data)
        code.unread.clear()
        if plan.traits & {"flags", "locks"}:
            code.vector("v_and_b32", plan.passing_pointer, FLAG_BYTES // 4 - 1, plan.slot)
            code.vector("v_lshlrev_b32", plan.passing_pointer, 2, plan.passing_pointer)
            code.vector("v_add_u32", plan.passing_pointer, plan.flags, plan.passing_pointer)
            code.vector("v_mov_b32", plan.copy, 0)
            code.scalar("s_cmp_eq_u32", None, plan.wave, 0)
            with code.unless("scc0"):
                accesses.ds("ds_write_b32", plan.passing_pointer, data=plan.copy)
            self.phases.barrier()

    def _report(self):
        plan, code, accesses = self.plan, self.code, self.accesses
        self.phases.use_every_lane()
        accesses.load_scalar(plan.loaded, 0)
        code.drain()
        quads = self._quads()
        code.settle(code.fresh)
        lines = [f"global_store_dwordx4 {plan.record_offset}, {quad}, {plan.target} offset:{at}" for quad, at in quads]
        code.step("\n".join([*lines, "s_nop 1"]), "store_registers", quads, plan.record_offset, plan.target)
        cells = [*range(plan.sgprs), 106, 107, *[M0.first] * ("m0" in plan.traits)]
        scalars = [register(cell) for cell in cells if cell not in (*plan.arguments.cells, plan.sum.first)]
        code.step(
            "\n".join(f"s_addc_u32 {plan.sum}, {plan.sum}, {each}" for each in scalars), "add_up", plan.sum, scalars
        )
        code.disposable.update(range(AGPR))
        code.scalar("s_mov_b32", plan.scratch, plan.sum)
        code.vector("v_mov_b32", plan.copy, plan.scratch)
        accesses.store_global(plan.copy, RECORD_SUM)
        for cell in self._pieces():
            for address, offsets, _, data in cell:
                code.disposable.update(data.cells)
                accesses.ds("ds_read_b128", address, offsets, data)
            for _, _, place, data in cell:
                accesses.store_global(data, place)
        self._end()

    def _end(self):
        plan, code = self.plan, self.code
        if code.generation >= 11 and "dealloc" in plan.traits:
            code.text("s_nop 0\ns_sendmsg sendmsg(MSG_DEALLOC_VGPRS)")
        elif plan.random.random() < 0.3:  # with a load outstanding, and no lane active
            code.disposable.update(range(AGPR))
            self.accesses.ds("ds_read_b64", plan.passing_pointer, result=register(VGPR, 2))
            code.on_masks("mov", code.exec, 0)
        code.step("s_endpgm", "end")

    def describe_word(self, index):
        """What a word of the output holds."""
        plan = self.plan
        (group, slot), offset = divmod(4 * index // plan.record, plan.slots), 4 * index % plan.record
        if offset >= plan.record_registers:
            number = (offset - plan.record_registers) // 4
            what = f"v{number}" if number < plan.vgprs else f"a{number - plan.vgprs}"
        elif offset >= RECORD_CELLS:
            cell, byte = divmod(offset - RECORD_CELLS, plan.cell)
            what = f"byte {byte} of the cell in the row at {plan.rows[cell % len(plan.rows)]}"
        else:
            what = {RECORD_SUM: "the sum of the SGPRs", RECORD_FLAG: "a flag"}.get(offset, "the cell in global memory")
        return f"{what} in lane {slot % plan.machine.lanes} of wave {slot // plan.machine.lanes} of group {group}"

    def _directives(self):
        plan, machine = self.plan, self.plan.machine
        yield from (f"next_free_vgpr {plan.vgprs + plan.agprs}", f"next_free_sgpr {plan.sgprs}")
        yield from ("user_sgpr_kernarg_segment_ptr 1", "kernarg_size 20", "float_denorm_mode_32 3")
        yield f"group_segment_fixed_size {plan.static}"
        if machine.is_cdna:
            yield f"accum_offset {plan.vgprs}"
        else:
            yield f"wavefront_size32 {int(machine.lanes == 32)}"
            yield f"workgroup_processor_mode {int(not machine.cu_mode)}"
        if machine.generation >= 11:
            yield "inst_pref_size 1"  # without it, strict mode takes the code for an older compiler's, and checks less
        if self.has_scratch_resource:
            yield "user_sgpr_private_segment_buffer 1"

    @property
    def source(self):
        name, plan = self.name, self.plan
        return "\n".join(
            (
                f"// {', '.join(sorted(plan.traits | {'tight' if plan.tight else 'loose'}))}",
                f"// rows at {plan.rows}, cells of {plan.cell} bytes, flags at {plan.flags}, {plan.size} bytes of LDS",
                f".text\n.globl {name}\n.p2align 8\n.type {name},@function\n{name}:",
                *self.code.lines,
                f".size {name}, .-{name}\n.rodata\n.p2align 6\n.amdhsa_kernel {name}",
                *(f".amdhsa_{line}" for line in self._directives()),
                ".end_amdhsa_kernel",
            )
        )

    @property
    def metadata(self):
        plan = self.plan
        return (
            f"- {{.name: {self.name}, .symbol: {self.name}.kd, .kernarg_segment_size: 20, .kernarg_segment_align: 8, "
            f".group_segment_fixed_size: {plan.static}, .private_segment_fixed_size: 0, .args: {ARGUMENTS}, "
            f".wavefront_size: {plan.machine.lanes}, .max_flat_workgroup_size: {plan.launch_bound}, "
            f".sgpr_count: {plan.sgprs}, .vgpr_count: {plan.vgprs + plan.agprs}}}"
        )


def source_of(kernels, target):
    header = f".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.target: amdgcn-amd-amdhsa--{target}\namdhsa.kernels:"
    metadata = (header, *(kernel.metadata for kernel in kernels), ".end_amdgpu_metadata\n")
    return "\n".join((*(kernel.source for kernel in kernels), *metadata))
