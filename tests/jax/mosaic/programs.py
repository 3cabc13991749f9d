"""Programs that need a machine or a job of their own. `run` starts one, whose steps are the functions that it yields.

usage: python -m tests.jax.mosaic.programs PROGRAM [ARGUMENT...]
"""

import ctypes
import json
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
from jax.experimental import serialize_executable
from rocshim_companion import shim

MARK = "outcome: "
GUARD_SECONDS = 900


def start(program, *arguments, **settings):
    command = [sys.executable, "-m", __name__, program.__name__, *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    return subprocess.Popen(command, cwd=Path(__file__).parents[3], env=environment, stdout=subprocess.PIPE, text=True)


def finish(*children):
    """For each, what its steps returned or raised, by their names."""
    try:
        outputs = [child.communicate(timeout=GUARD_SECONDS)[0].splitlines() for child in children]
    finally:
        for child in children:
            child.kill()
    return [dict(json.loads(line.removeprefix(MARK)) for line in lines if line.startswith(MARK)) for lines in outputs]


def run(program, *arguments, **settings):
    return finish(start(program, *arguments, **settings))[0]


def run_job(program, settings=({}, {})):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return finish(*(start(program, port, index, **its) for index, its in enumerate(settings)))


def join(port, index, devices):
    address, first = f"127.0.0.1:{port}", int(index) * devices
    own = list(range(first, first + devices))
    jax.distributed.initialize(address, 2, int(index), own, coordinator_bind_address=address)
    return int(index)


def rng():
    """The same numbers in each process of a job."""
    rng.count = getattr(rng, "count", 0) + 1
    return np.random.default_rng(rng.count)


def ring_error(function, devices, blocks=1):
    from tests.jax.mosaic import ranks

    values = ranks.spread(ranks.for_ring(rng(), len(devices), blocks), devices)
    return ranks.error_of(ranks.on_each(function, len(devices)), values)


def on_a_small_chip():
    """It has 16 compute units, and each of these workgroups fills one's LDS."""
    from tests.jax.mosaic import ranks

    devices, large = jax.devices(), 100 << 10
    yield "too many", lambda: ring_error(ranks.ring(9, large), devices[:2], 9)
    yield "too many ranks", lambda: ring_error(ranks.ring(8, large), devices[:3], 8)
    filling = ranks.on_each(ranks.ring(8, large, rounds=50), 2)
    yield "full", lambda: ranks.check_ring(rng(), devices[:2], 8, filling)
    yield "small", lambda: ranks.check_ring(rng(), devices, 16)

    def repeat(mesh):
        for seed in range(6):
            ranks.check_ring(np.random.default_rng([seed, mesh[0].id]), mesh, 8, filling)

    with ThreadPoolExecutor(2) as pool:
        yield "two meshes", lambda: any(list(pool.map(repeat, [devices[:2], devices[2:]])))

    def alone():
        values = ranks.for_ring(rng(), len(devices), 16)
        each = ranks.on_each(ranks.ring(16, large, rounds=50, is_alone=True), len(devices))
        ranks.check(each(ranks.spread(values, devices)), np.roll(ranks.after_ring(values), -1, 0))

    yield "alone", alone


def impatient():
    from tests.jax.mosaic import ranks

    def alone(x):
        return jax.lax.cond(jax.lax.axis_index("x") == 0, ranks.ring(), lambda x: x, x)

    yield "missing", lambda: ring_error(alone, jax.devices()[:2])
    yield "unsignalled", lambda: ring_error(ranks.signal_to(0, signaller=1), jax.devices()[:2])

    def wait_and_copy(x, y, semaphore):
        ranks.pl.semaphore_wait(semaphore)
        y[...] = x[...]

    lone = ranks.kernel(wait_and_copy, scratch=[ranks.SEMAPHORE])
    yield "unsignalled, with no peer", lambda: ranks.error_of(jax.jit(lone), np.zeros(ranks.ROW, np.int32))


def on_two_cards():
    from tests.jax.mosaic import ranks

    def nibbles():
        plgpu = ranks.plgpu

        def body(x, y, shared, barrier):
            plgpu.copy_gmem_to_smem(plgpu.remote_ref(x, ranks.neighbour()), shared, barrier)
            plgpu.barrier_wait(barrier)
            plgpu.copy_smem_to_gmem(shared, y)
            plgpu.wait_smem_to_gmem(0)

        values = rng().integers(-8, 8, (2, 8, ranks.ROW), np.int8)
        copy = ranks.kernel(body, scratch=[plgpu.SMEM(values.shape[1:], jax.numpy.int4), plgpu.Barrier()])
        swap = ranks.on_each(lambda x: copy(x.astype("int4")).astype("int8"), 2)
        ranks.check(swap(ranks.spread(values, jax.devices()[:2])), values[::-1])

    yield "apart", lambda: ranks.check_ring(rng(), jax.devices()[:2], 3)
    yield "mixed", lambda: ranks.check_ring(rng(), jax.devices(), 2)
    yield "nibbles", nibbles

    def kept_after_a_failure():
        def error_of(act):
            """Nothing fills the large result."""
            large, pl, plgpu = jax.ShapeDtypeStruct((65 << 20,), np.int32), ranks.pl, ranks.plgpu
            whole = pl.BlockSpec(memory_space=plgpu.GMEM)
            options = {"scratch_shapes": [ranks.SEMAPHORE], "compiler_params": plgpu.CompilerParams()}
            call = pl.pallas_call(lambda x, y, its: act(its), large, in_specs=[whole], out_specs=whole, **options)
            return ring_error(call, jax.devices()[:2])

        assert not error_of(ranks.pl.semaphore_signal)  # XLA keeps what it has taken
        before = _free_memory()
        assert "has addressed device 2" in error_of(lambda its: ranks.pl.semaphore_signal(its, device_id=2))
        return before - _free_memory()

    yield "kept after a failure", kept_after_a_failure


def _free_memory():
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    hip = ctypes.CDLL("libamdhip64.so.7")
    assert hip.hipSetDevice(0) == 0  # XLA leaves any of them current
    assert hip.hipMemGetInfo(ctypes.byref(free), ctypes.byref(total)) == 0
    return free.value


def without_pcie_atomics():
    from tests.jax.mosaic import ranks

    yield "apart", lambda: ring_error(ranks.ring(), jax.devices()[:2])
    yield "together", lambda: ranks.check_ring(rng(), jax.devices()[::2])


def _resources():
    maps = Path("/proc/self/maps").read_text().splitlines()
    return np.array([len(os.listdir("/proc/self/fd")), sum("memfd" in line for line in maps)])


def in_two_processes(port, index):
    """Each has two devices. Process 1 may use little LDS, though it compiles as the other does."""
    index = join(port, index, devices=2)
    from rocshim_companion.mosaic import launch

    from tests.jax.mosaic import ranks

    launch.most_lds = lambda: launch.USUAL_LDS
    devices, ring, pair = jax.devices(), ranks.on_each(ranks.ring(2), 4), ranks.on_each(ranks.ring(), 2)

    def check_rows(columns=ranks.ROW):
        values = rng().integers(1 << 30, size=(4, 2, 2, columns), dtype=np.int32)
        ranks.check(ring(ranks.spread(values, devices))[..., : ranks.ROW], ranks.after_ring(values[..., : ranks.ROW]))

    def one_device_of_each(seed):
        ranks.check_ring(np.random.default_rng(seed), devices[2:0:-1], function=pair)

    def late():
        """Process 0 waits in more launches than the job has devices."""
        time.sleep(6 * index)
        with ThreadPoolExecutor(4) as pool:
            others = pool.map(one_device_of_each, [1] * 4)
            check_rows()
            list(others)

    def leaks():
        check_rows(1 << 17)
        before = _resources()
        for _ in range(20):
            check_rows()
        return int(max(_resources() - before))

    def apart():
        for seed in range(5):
            ranks.check_ring(np.random.default_rng([seed, index]), jax.local_devices(), function=pair)

    yield "ring", check_rows
    yield "one device of each", lambda: one_device_of_each(0)
    yield "late", late
    yield "leaks", leaks
    yield "apart", apart
    yield "fault", lambda: ring_error(ranks.signal_to(7, signaller=3), devices)
    yield "failure", lambda: ring_error(ranks.ring(1, 48 << 10), devices)
    yield "other program", lambda: ring_error(ranks.ring(add=index + 1), devices)
    yield "afterwards", check_rows
    if index == 0:
        yield "left", lambda: ring_error(ranks.ring(), devices)
    own, slow = jax.local_devices(), ranks.on_each(ranks.ring(2, rounds=5000), 2)
    ranks.check_ring(rng(), own, 2, slow)  # compiled, so that both run it at once below
    jax.distributed.shutdown()
    yield "after the job", lambda: ranks.check_ring(np.random.default_rng(index), own, 2, slow)


def _die_once(condition):
    while not condition():
        time.sleep(0.01)
    os._exit(0)


def with_a_death(port, index):
    """Process 1 dies before or during a kernel that would never end."""
    index = join(port, index, devices=1)
    from tests.jax.mosaic import ranks

    yield "ring", lambda: ranks.check_ring(rng(), jax.devices())
    if index == 1:
        launches = {"before": 1, "during": 2}[os.environ["DIES"]]
        watch = threading.Thread(target=_die_once, args=[lambda: shim.counter("mosaic_launches") >= launches])
        watch.run() if launches == 1 else watch.start()
    yield "death", lambda: ring_error(ranks.signal_to(1, signaller=9), jax.devices())
    os._exit(0)  # JAX would wait for the other


def storing(folder):
    from tests.jax.mosaic import ranks

    hits, values = [], ranks.for_ring(rng(), 2)
    jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("/cache_hits")))
    compiled = ranks.on_each(ranks.ring(), 2).lower(spread := ranks.spread(values, jax.devices()[:2])).compile()
    yield "hit", lambda: hits[-1]
    yield "ring", lambda: ranks.check(compiled(spread), ranks.after_ring(values))
    stored = serialize_executable.serialize(compiled), np.concatenate(values), np.concatenate(ranks.after_ring(values))
    Path(folder, "stored").write_bytes(pickle.dumps(stored))


def loading(folder):
    executable, values, expected = pickle.loads(Path(folder, "stored").read_bytes())
    compiled = serialize_executable.deserialize_and_load(*executable, execution_devices=jax.devices()[:2])
    yield "ring", lambda: np.testing.assert_array_equal(compiled(values), expected)
    yield "has imported Mosaic", lambda: "jax.experimental.mosaic.gpu.core" in sys.modules


if __name__ == "__main__":
    for name, step in globals()[sys.argv[1]](*sys.argv[2:]):
        try:
            outcome = step()
        except Exception as error:
            outcome = "raised " + "".join(traceback.format_exception_only(error))
        print(MARK + json.dumps([name, outcome]), flush=True)
