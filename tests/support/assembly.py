"""Small kernels in assembly, with a pointer and a word as their arguments."""

from tests.support import compiler, rig


def kernel(target, code, name="k", word="word"):
    """The code finds the pointer in s[4:5] and the word in s6. It may use v0 to v7 and s0 to s23."""
    lanes = rig.wave_size(target)
    source = f"""
.text
.globl {name}
.p2align 8
.type {name},@function
{name}:
    s_load_dwordx2 s[4:5], s[0:1], 0
    s_load_dword s6, s[0:1], 8
    s_waitcnt lgkmcnt(0)
    {code}
    s_endpgm
.rodata
.p2align 6
.amdhsa_kernel {name}
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 12
    .amdhsa_next_free_vgpr 8
    .amdhsa_next_free_sgpr 24
    {".amdhsa_wavefront_size32 1" if lanes == 32 else ".amdhsa_accum_offset 8"}
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: {name}, .symbol: {name}.kd, .kernarg_segment_size: 12, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: {lanes},
     .sgpr_count: 24, .vgpr_count: 8, .max_flat_workgroup_size: 64,
     .args: [{{.size: 8, .offset: 0, .value_kind: global_buffer, .address_space: global}},
             {{.name: {word}, .size: 4, .offset: 8, .value_kind: by_value}}]}}
.end_amdgpu_metadata
"""
    return compiler.assemble(source, target, "-mcode-object-version=5")
