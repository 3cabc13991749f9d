"""Which kernels strict mode spares its hazard checks, and that it says so."""

import numpy as np
import pytest

from tests.emu.spill import mutants
from tests.support import assembly, hip, rig

RULE = "a lane is read from a register just written"
TENSILE = "SizesSum0"  # an argument of the kernels that Tensile writes in assembly
CODE = """
    v_lshlrev_b32 v0, 2, v0
    v_mov_b32 v1, s6
    {pause}
    v_readfirstlane_b32 s7, v1
    v_add_u32 v2, s6, v0
    ds_write_b32 v2, v1
    global_store_dword v0, v1, s[4:5]
"""


def run(name, word, pause="", lds=1024, **settings):
    image = assembly.kernel("gfx942", CODE.format(pause=pause), name, word)
    gpu = rig.Gpu("gfx942", ROCSIM_STRICT=1, **settings)
    outcome = gpu.call_fresh(hip.run, image, name, 1, 64, [np.zeros(64, np.uint32), lds - 256], lds)
    assert (outcome.value[0] == lds - 256).all()
    return outcome


def test_a_name_spares_no_kernel():
    outcome = run("Cijk_Ailk_Bljk", "word", pause="s_nop 0")
    assert outcome.dispatches("Cijk_Ailk_Bljk")[0]["hazards_checked"]
    assert "hazard" not in outcome.log
    with pytest.raises((hip.HipError, rig.WorkerDied)) as caught:
        run("Cijk_Ailk_Bljk", "word")
    assert f"hazard: {RULE}" in mutants.text_of(caught.value)


@pytest.mark.parametrize("word", [TENSILE, "SizesSum"])
def test_tensiles_assembly_is_spared_under_any_name_and_the_log_says_so(word):
    outcome = run("product", word)
    assert not outcome.dispatches("product")[0]["hazards_checked"]
    assert "checks no hazards in Tensile's hand-scheduled kernels, such as product" in outcome.log


def spill_tensile(_, **settings):
    assert run("product", TENSILE, lds=96 << 10, **settings).dispatches("product")[0]["hazards_checked"]


def test_a_rewrite_of_it_is_checked():
    assert f"hazard: {RULE}" in mutants.text_of(mutants.failure("gfx942", RULE, "remove", spill_tensile))
