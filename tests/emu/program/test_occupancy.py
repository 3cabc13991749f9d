"""A grid that the occupancy calls have sized is resident all at once, whatever rewrite its kernel gets."""

import ctypes
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest

from tests.support import compiler, hip, rig

SOURCE = Path(__file__).with_name("persistent.hip")
MULTIPROCESSORS = 63
REWRITTEN = {"ATOMIC": "compare-and-swap loops", "XF32": "xf32 instructions are emulated", "LDS": "rewritten for"}
FORCED = {"ROCSHIM_LDS_RESIDENT": 0}


@dataclass(frozen=True)
class Case:
    chip: str
    work: str
    vgprs: int
    agprs: int = 0
    sgprs: int = 1
    block: int = 256
    lds: int = 0
    bound: int = 1024
    built_for: str = ""
    flags: tuple = ()
    settings: dict = field(default_factory=dict)

    def image(self):
        counts = {"VGPR": self.vgprs, "AGPR": self.agprs, "SGPR": self.sgprs}
        macros = [f"-D{file}S={count}" for file, count in counts.items()]
        macros += [f'-DLAST_{file}="{file[0].lower()}{count - 1}"' for file, count in counts.items()]
        macros += [f"-D{self.work}", f"-DBOUND={self.bound}"]
        return compiler.kernel(SOURCE, self.built_for or self.chip, "-w", *macros, *self.flags)

    def gpu(self, **settings):
        """With one thread, no workgroup runs out of patience because the host is busy."""
        usual = {"ROCSHIM_LOG": "info", "ROCSHIM_GPUS": "off", "ROCSIM_THREADS": 1}
        return rig.Gpu(self.chip, rocm=7, **(usual | {"ROCSIM_TRAP_SGPRS": 1} | self.settings | settings))


CASES = {
    "VGPRs": Case("gfx90a", "ATOMIC", 168, bound=256),
    "AGPRs": Case("gfx90a", "ATOMIC", 100, agprs=68, bound=256),
    "SGPRs": Case("gfx90a", "ATOMIC", 16, sgprs=72),
    "WGP mode": Case("gfx1102", "ATOMIC", 96),
    "wave64": Case("gfx1102", "ATOMIC", 96, flags=("-mwavefrontsize64",)),
    "no architected scratch": Case("gfx1034", "ATOMIC", 96),
    "TF32": Case("gfx950", "XF32", 168, bound=256, built_for="gfx942"),
    "spill": Case("gfx1200", "LDS", 192, block=1024, lds=96 << 10),
    "forced spill": Case("gfx90a", "LDS", 168, bound=256, lds=2048, settings=FORCED),
    "pinned windows": Case("gfx90a", "LDS", 16, sgprs=72, lds=2048, settings=FORCED),
    "bounce area": Case("gfx1103", "LDS", 16, block=64, lds=512, settings=FORCED),
}
# Saving a VGPR takes FLAT_SCRATCH, for which these SGPRs leave no room.
CANNOT_BORROW = Case("gfx90a", "ATOMIC", 64, sgprs=76, built_for="gfx90a:xnack-")


def promised(function, block, lds):
    asked = (function, block, ctypes.c_size_t(lds))
    per_unit = hip.get("hipModuleOccupancyMaxActiveBlocksPerMultiprocessor", *asked, kind=ctypes.c_int)
    return per_unit.value * hip.get("hipDeviceGetAttribute", MULTIPROCESSORS, 0, kind=ctypes.c_int).value


def meet(function, groups, block, lds=0, waiting=True, cooperative=False, marks=True):
    """Whether all workgroups met. Pinned memory, which makes atomics need a rewrite, comes only now."""
    hip.get("hipHostMalloc", ctypes.c_size_t(4096), 0)
    state, out = hip.Buffer(np.zeros(3 + groups // 32, np.uint32)), hip.Buffer(np.zeros((groups, block), np.uint32))
    arguments = [state, out, groups * waiting, lds // 4]
    if cooperative:
        shape = (groups, 1, 1, block, 1, 1)
        hip.call("hipModuleLaunchCooperativeKernel", function, *shape, lds, None, hip.parameters(arguments))
    else:
        hip.launch(function, groups, block, arguments, lds)
    hip.synchronize()
    arrived, gave_up, *bits = state.read()
    assert arrived == groups
    assert sum(int(word).bit_count() for word in bits) == groups * marks
    assert (out.read() == np.arange(block)[::-1]).all()
    return not gave_up


def load(image):
    return hip.Module(image).function("persistent")


def meet_as_promised(image, block, lds, extra=0, **how):
    function = load(image)
    return meet(function, promised(function, block, lds) + extra, block, lds, **how)


def run(case, gpu=None, **how):
    return (gpu or case.gpu()).call(
        meet_as_promised, case.image(), case.block, case.lds, marks=case.work == "ATOMIC", **how
    )


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_promised_grid_is_resident(case):
    outcome = run(case)
    assert REWRITTEN[case.work] in outcome.log
    assert outcome.value


@pytest.mark.parametrize("name", ["VGPRs", "WGP mode"])
def test_so_is_a_cooperative_grid(name):
    assert run(CASES[name], cooperative=True).value


@pytest.mark.parametrize("name", ["VGPRs", "SGPRs", "WGP mode"])
def test_control_the_original_fills_the_gpu_exactly(name):
    gpu = CASES[name].gpu(ROCSHIM_ATOMICS="off")
    assert run(CASES[name], gpu).value
    assert not run(CASES[name], gpu, extra=1).value


def meet_at_the_best_size(image):
    function, grid, block = load(image), ctypes.c_int(), ctypes.c_int()
    answers = (ctypes.byref(grid), ctypes.byref(block))
    hip.call("hipModuleOccupancyMaxPotentialBlockSize", *answers, function, ctypes.c_size_t(0), 0)
    return meet(function, grid.value, block.value)


def test_the_advised_block_size_and_grid_are_resident():
    assert CASES["wave64"].gpu().call(meet_at_the_best_size, replace(CASES["WGP mode"], vgprs=64).image()).value


def meet_in_numbers(image, groups, block):
    return meet(load(image), groups, block)


@pytest.mark.parametrize(
    ("case", "groups"),
    [
        (Case("gfx1102", "ATOMIC", 96, block=128, bound=256, flags=("-mcumode",)), 32 * 5),
        (Case("gfx1101", "ATOMIC", 120, built_for="gfx11-generic"), 30 * 6),
    ],
    ids=["CU mode", "generic code"],
)
def test_so_is_all_that_the_chip_holds_where_hip_promises_less(case, groups):
    outcome = case.gpu().call(meet_in_numbers, case.image(), groups, case.block)
    assert REWRITTEN[case.work] in outcome.log
    assert outcome.value


def meet_with_lds(image, groups, lds):
    return meet(load(image), groups, 64, lds, marks=False)


def test_the_pool_has_a_slot_for_the_odd_workgroup_of_a_wgp():
    case = CASES["bounce area"]
    assert case.gpu().call(meet_with_lds, case.image(), 6 * 3, 40 << 10).value


def test_the_software_gpu_keeps_hips_promise_unless_told_to_count_a_trap_handlers_sgprs():
    case = replace(CASES["SGPRs"], sgprs=88)
    assert run(case, rig.Gpu(case.chip, rocm=7, ROCSIM_THREADS=1, ROCSHIM_ATOMICS="off", ROCSHIM_GPUS="off")).value
    assert not run(case, case.gpu(ROCSHIM_ATOMICS="off"), cooperative=True).value


def test_the_software_gpu_starts_no_workgroup_whose_registers_do_not_fit():
    case = replace(CASES["VGPRs"], bound=1024)
    with pytest.raises((hip.HipError, rig.WorkerDied), match="more registers than a compute unit has"):
        case.gpu(ROCSHIM_ATOMICS="off").call_fresh(meet_in_numbers, case.image(), 1, 1024)


# Like Tensile's kernels, it asks for no scratch. Each workgroup sets the bit of its x in the word of its y.
HAND_WRITTEN = """
.globl k; .protected k; .p2align 8; .type k,@function
k:  s_load_dwordx2 s[0:1], s[0:1], 0
    v_lshlrev_b32 v0, 2, s3; v_lshlrev_b32 v1, s2, 1; v_mov_b32 v2, s2; v_mov_b32 v3, s3
    s_waitcnt lgkmcnt(0)
    global_atomic_or v0, v1, s[0:1]
    n = 0; .rept 128; v_cmp_eq_u32 0, v[n]; n = n + 1; .endr
    v_lshlrev_b32 v2, v2, 1; v_lshlrev_b32 v3, 2, v3
    global_atomic_or v3, v2, s[0:1] offset:12
    s_endpgm
.rodata; .p2align 6
.amdhsa_kernel k
    .amdhsa_next_free_vgpr 128; .amdhsa_next_free_sgpr 4; .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_system_sgpr_workgroup_id_y 1; .amdhsa_reserve_flat_scratch 0; .amdhsa_kernarg_size 8; {directive}
.end_amdhsa_kernel
.amdgpu_metadata
{{amdhsa.version: [1, 2], amdhsa.kernels: [{{.name: k, .symbol: k.kd, .kernarg_segment_size: 8,
  .kernarg_segment_align: 8, .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .sgpr_count: 6,
  .vgpr_count: 128, .wavefront_size: {wave}, .max_flat_workgroup_size: 1024,
  .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}}]}}]}}
.end_amdgpu_metadata
""".replace("; ", "\n")


def mark_workgroups(image):
    hip.get("hipHostMalloc", ctypes.c_size_t(4096), 0)
    return hip.run(image, "k", (5, 3), 128, [np.zeros(6, np.uint32)])[0]


@pytest.mark.parametrize(
    ("chip", "directive"), [("gfx90a", ".amdhsa_accum_offset 128"), ("gfx1034", ".amdhsa_wavefront_size32 1")]
)
def test_a_kernel_with_no_scratch_input_borrows_too(chip, directive):
    image = compiler.assemble(HAND_WRITTEN.format(directive=directive, wave=rig.wave_size(chip)), chip)
    outcome = Case(chip, "ATOMIC", 128).gpu().call(mark_workgroups, image)
    assert list(outcome.value) == [0b11111] * 6
    assert outcome.dispatches("k")[0]["private_segment_size"]


def launches_over_budget(image):
    function = load(image)
    assert promised(hip.Module(image).function("bystander"), 256, 0)
    assert meet(function, 104 * 8, 256, waiting=False)  # nothing has been promised about this one yet
    assert promised(function, 256, 0) == 104 * 8
    assert meet(function, 104 * 7, 256)
    assert meet(function, 104 * 8 + 1, 256, waiting=False)
    with pytest.raises(hip.HipError, match="hipErrorNotSupported"):
        meet(function, 104 * 7 + 1, 256)
    with pytest.raises(hip.HipError, match="hipErrorCooperativeLaunchTooLarge"):
        meet(function, 104 * 8, 256, cooperative=True)


def test_a_kernel_that_must_grow_is_refused_only_where_it_could_hang():
    log = CANNOT_BORROW.gpu().call_fresh(launches_over_budget, CANNOT_BORROW.image()).log
    assert "refused kernel persistent: its 729 workgroups may wait for each other, and only 728 fit" in log
