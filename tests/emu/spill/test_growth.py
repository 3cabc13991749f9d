"""The spill's work, counted in basic blocks of its own code, grows no faster than the kernel."""

import subprocess

import pytest

from tests.support import compiler, make

# Each is repeated. v1 is a scalar's copy, v2 is aligned, and nothing is known about v3.
STORE = "ds_store_b32 v2, v0"
BODIES = {
    "stores at a scalar": "ds_store_b32 v1, v0",
    "stores at a vector": "ds_store_b32 v3, v0",
    "aligned stores": STORE,
    "a moving scalar": "v_add_nc_u32 v1, 64, v1; ds_store_b32 v1, v0",
    "a moving vector": f"v_add_nc_u32 v2, 64, v2; {STORE}",
    "unrelated addresses": f"v_xor_b32 v2, 64, v2; {STORE}",
    "loads": "ds_load_2addr_b32 v[4:5], v2 offset1:9; ds_load_b32 v6, v2",
    "signals": f"{STORE}; ds_load_b32 v4, v2; s_waitcnt lgkmcnt(0)",
    "atomics": "ds_add_f32 v2, v0",
    "flat stores": "flat_store_b32 v[2:3], v0",
    "barriers": f"{STORE}; s_barrier; ds_load_b32 v4, v2; s_waitcnt lgkmcnt(0); s_barrier",
    "branches": f"v_cmp_eq_u32 vcc_lo, v2, v3; s_cbranch_vccz 2; {STORE}",
    "early exits": f"v_cmp_eq_u32 vcc_lo, v2, v3; s_cbranch_vccz 9f; {STORE}",
}


def work(body, count):
    lines = f"v_mov_b32 v1, %0; v_mov_b32 v3, %1; v_lshlrev_b32 v2, 4, v3; .rept {count}; {body}; .endr; 9:"
    text = lines.replace("; ", r"\n")
    source = f"""KERNEL k(unsigned scalar, unsigned *vector) {{
        asm volatile("{text}" ::"s"(scalar), "v"(vector[threadIdx.x]) : "v1", "v2", "v3", "v4", "v5", "v6", "vcc");
    }}"""
    command = [make.built("tests/rocshim-counted"), "check", "--lds", "96K", compiler.kernel(source, "gfx1100")]
    done = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120)
    assert "1 to emulate" in done.stdout
    return int(done.stderr)


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_four_times_the_code_takes_four_times_the_work(body):
    small, large = work(body, 500), work(body, 2000)
    assert 2 * small < large < 4.5 * small
