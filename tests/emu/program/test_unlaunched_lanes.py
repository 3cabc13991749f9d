"""A kernel may turn on the lanes that its wave was launched without, and keep values in them."""

import numpy as np
import pytest

from tests.emu.spill.configurations import native
from tests.support import assembly, rig

LAUNCHED = 20
# v1 is 7 in every lane while an access across the cut needs a temporary, and then 1 in the launched ones.
CODE = """
    s_mov_b{lanes} {saved}, {exec}
    {widen}
    v_mbcnt_lo_u32_b32 v0, -1, 0
    {count_high}
    v_lshlrev_b32 v0, 2, v0
    v_mov_b32 v1, 7
    v_add3_u32 v2, s6, v0, 0
    ds_write_b32 v2, v0
    s_mov_b{lanes} {exec}, {saved}
    v_mov_b32 v1, 1
    {widen}
    global_store_dword v0, v1, s[4:5]
"""


@pytest.mark.parametrize("widen", ["s_mov_b{lanes} {exec}, -1", "s_orn2_b{lanes} {exec}, {exec}, {saved}"])
@pytest.mark.parametrize("target", [rig.like("gfx1100"), "gfx942"])
def test_their_values_survive_a_spilled_access(target, widen):
    gpu = native(target)
    names = {"lanes": 32, "exec": "exec_lo", "saved": "s10", "count_high": ""}
    if gpu.lanes == 64:
        names = {"lanes": 64, "exec": "exec", "saved": "s[10:11]", "count_high": "v_mbcnt_hi_u32_b32 v0, -1, v0"}
    image = assembly.kernel(target, CODE.format(widen=widen.format(**names), **names))
    got = gpu.run(image, "k", 1, LAUNCHED, np.zeros(gpu.lanes, np.uint32), gpu.cut - 64)[0]
    assert got.tolist() == [1] * LAUNCHED + [7] * (gpu.lanes - LAUNCHED)
