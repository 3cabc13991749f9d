"""Every way to reach LDS, on each side of the cut, across it and out of range, whatever registers are free."""

import functools

import numpy as np
import pytest

from tests.emu.spill import forms, model, probe
from tests.emu.spill.configurations import native
from tests.support import hip

problem = functools.lru_cache(4)(model.problem)


def check(configuration, chosen, pressure=probe.ROOMY, **settings):
    before, after = problem(configuration, tuple(chosen))
    image = probe.build(configuration, chosen, pressure)
    got = configuration.run(image, "probe", len(before), probe.THREADS, before, 2, **settings)[0]
    pairs = zip(*(model.workgroups(configuration, chosen, memory) for memory in (got, after)), strict=True)
    for index, (actual, expected) in enumerate(pairs):
        if expected.form.addressing == "flat":  # v1 holds the aperture, unless it was loaded
            loaded = (expected.registers[:, model.ACTIVE] == 1) & (expected.form.result == forms.ADDRESS)
            actual.registers[~loaded, 1] = expected.registers[~loaded, 1]
        where = f"{expected.form}, {model.PLACEMENTS[index % len(model.PLACEMENTS)]}"
        wrong_registers = np.argwhere(actual.registers != expected.registers).tolist()
        wrong_bytes = np.flatnonzero(actual.lds != expected.lds).tolist()
        assert not wrong_registers, f"(thread, register) of {where}"
        assert not wrong_bytes, f"LDS bytes of {where}"


def sample(configuration, *groups):
    """One form of each kind of code that the rewriter emits."""
    wanted = ("read_b128", "read_u16_d16_hi", "write_b96", "read2st64_b64", "cmpst_rtn_b64", "cmpstore_rtn_b64")
    wanted += ("flat_load_dwordx2", "flat_store_short", "min_rtn_f64", "append", "_dword", "tr_b16", "write_addtid_b32")
    return list(
        {form.name: form for group in groups for form in group(configuration) if form.name.endswith(wanted)}.values()
    )


@pytest.mark.parametrize("group", forms.GROUPS, ids=lambda group: group.__name__)
def test_every_form(configuration, group):
    if not group(configuration):
        pytest.skip("only gfx950 has them")
    check(configuration, group(configuration))


@pytest.mark.parametrize("pressure", probe.PRESSURES, ids=str)
def test_live_registers_and_flags_survive(configuration, pressure):
    if configuration.target == "gfx90a" and pressure.vgprs and pressure.sgprs:
        with pytest.raises(hip.HipError, match="nor an SGPR for the address"):  # its scratch needs an address register
            check(configuration, forms.plain(configuration)[:4], pressure)
        return
    groups = [forms.plain, forms.flat, forms.integer_atomics]
    if pressure.name != "nothing":
        groups += [forms.bouncing_atomics, forms.transposes] + [forms.through_m0] * pressure.m0
    check(configuration, sample(configuration, *groups), pressure)


def test_a_bouncing_atomic_with_no_register_at_all_is_refused(configuration):
    with pytest.raises(hip.HipError, match="hipErrorNotSupported") as refusal:
        check(configuration, forms.bouncing_atomics(configuration)[:1], probe.PRESSURES[-1])
    assert "ds_add_f32" in refusal.value.log
    assert "the kernel uses every SGPR, VGPR and M0" in refusal.value.log


def test_forms_with_no_model_give_the_same_bits_as_unspilled():
    chosen = [
        *(forms.Form(f"ds_read_b64_tr_{kind}", 8, loads=True, addressing="transpose") for kind in ("b4", "b8")),
        forms.Form("ds_read_b96_tr_b6", 12, loads=True, addressing="transpose"),
        forms.Form("ds_cmpst_rtn_f64", 8, True, True, lambda old, *_: old),
    ]
    configuration = native("gfx950", 4096)
    before, image = model.problem(configuration, chosen)[0], probe.build(configuration, chosen)
    launch = image, "probe", len(before), probe.THREADS
    expected = native("gfx950").gpu().call(hip.run, *launch, [before, 2], configuration.lds).value[0]
    assert (expected != before).any(axis=1).all()
    assert (configuration.run(*launch, before, 2)[0] == expected).all()
