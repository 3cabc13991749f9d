"""What a launch does around its kernel: limits, counts, prints, and programs that were compiled earlier."""

import dataclasses
import gc

import jax
import numpy as np
import pytest
from jax.experimental import pallas as pl
from rocshim_companion import shim
from rocshim_companion.mosaic import launch

from tests.jax.mosaic import programs, ranks
from tests.jax.mosaic.ranks import ROW, kernel


@pytest.fixture
def values(rng):
    return rng.integers(1 << 20, size=ROW, dtype=np.int32)


def adding(amount, prints=0):
    def body(x, y):
        y[...] = x[...] + amount
        for _ in range(prints):
            pl.debug_print("{} {} {}", x[0], x[1], x[2].astype(np.float32))

    return jax.jit(kernel(body))


def launch_with(monkeypatch, **changes):
    """Launches a kernel as if the compiler had described it so."""
    original = launch.custom_call
    monkeypatch.setattr(
        launch, "custom_call", lambda ctx, its, *rest: original(ctx, dataclasses.replace(its, **changes), *rest)
    )


def counts():
    return np.array([shim.counter("mosaic_kernels"), shim.counter("mosaic_launches")])


def test_a_kernel_is_loaded_once_for_each_device_and_counted(values):
    add, before = adding(101), counts()
    for device in jax.devices()[:2] * 3:
        np.testing.assert_array_equal(add(jax.device_put(values, device)), values + 101)
    assert list(counts() - before) == [2, 6]


def test_the_least_recently_used_kernels_are_unloaded(values, monkeypatch):
    original, many = launch.custom_call, 513

    def chain(ctx, its, args, aliases):
        for index in range(many):
            results = original(ctx, dataclasses.replace(its, code=its.code + bytes(index)), args, aliases)
            args = [*results, *args[1:]]
        return results

    monkeypatch.setattr(launch, "custom_call", chain)
    add, before = adding(102), counts()
    np.testing.assert_array_equal(add(add(values)), values + 2 * many * 102)
    assert list(counts() - before) == [2 * many] * 2


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"chip": "gfx90a0"}, "it was compiled for gfx90a0, and device 0 is a gfx"),
        ({"grid": (1 << 31, 1, 1)}, "its grid has 2147483648 workgroups along x, and the limit is"),
        ({"grid": (1, 1, 65536)}, "its grid has 65536 workgroups along z, and the limit is 65535"),
        ({"lds": 257 << 10}, "it needs 263168 bytes of LDS, and the limit is"),
        ({"symbol": "absent"}, "cannot load its code"),
    ],
    ids=lambda each: next(iter(each)) if isinstance(each, dict) else "",
)
def test_a_launch_that_cannot_be_is_refused_by_name(changes, cause, values, monkeypatch):
    launch_with(monkeypatch, name="100%s", **changes)
    assert f"Mosaic kernel 100%s: {cause}" in ranks.error_of(adding(103), values)
    monkeypatch.undo()
    np.testing.assert_array_equal(adding(103)(values), values + 103)


def test_a_failed_program_may_be_dropped_at_once(values, monkeypatch):
    """XLA then unloads its kernels and constants, whatever its stream still holds."""

    def slow(x, y):
        steps = jax.lax.axis_index("x") * 1_000_000
        y[...] = jax.lax.fori_loop(0, steps, lambda _, value: value * value + 1, x[...])

    spread = ranks.spread([values] * 2, jax.devices()[2:])
    busy = ranks.on_each(kernel(slow), 2).lower(spread).compile()
    launch_with(monkeypatch, chip="none")
    program = ranks.on_each(ranks.signal_to(0, signaller=0), 2).lower(spread).compile()
    assert "compiled for none" in ranks.error_of(program, busy(spread))
    del program
    monkeypatch.undo()
    jax.clear_caches()
    gc.collect()
    np.testing.assert_array_equal(adding(106)(values), values + 106)


def test_what_is_no_conversion_stays_text(values, monkeypatch, capfd):
    launch_with(monkeypatch, formats=("%s %n %*d 5%% %y %08x|%-9hd|%.1f %d %",))
    adding(104, prints=1)(values).block_until_ready()
    expected = f"%s %n %*d 5% %y {values[0]:08x}|{values[1].astype(np.int16):<9}|{values[2]}.0 %d %"
    assert capfd.readouterr().out == expected


def test_prints_past_the_limit_are_said_to_be_lost(values, monkeypatch, capfd):
    monkeypatch.setattr(launch, "PRINT_WORDS", 10)
    adding(105, prints=4)(values).block_until_ready()
    written = capfd.readouterr()
    assert [line.split()[:2] for line in written.out.splitlines()] == [[str(values[0]), str(values[1])]] * 2
    assert "its later prints are lost" in written.err


def test_programs_from_the_compilation_cache_and_from_a_file(tmp_path):
    cache = {"JAX_COMPILATION_CACHE_DIR": tmp_path / "cache", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    assert programs.run(programs.storing, tmp_path, **cache) == {"hit": False, "ring": None}
    assert programs.run(programs.storing, tmp_path, **cache) == {"hit": True, "ring": None}
    assert programs.run(programs.loading, tmp_path) == {"ring": None, "has imported Mosaic": False}
