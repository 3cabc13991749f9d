"""amdsmi and rocm-smi, Debian's libraries and commands, show the GPUs that HIP shows."""

import ctypes
import gc
import json
import os
import re
import sys
from ctypes import byref, c_uint32, c_uint64
from pathlib import Path

import pytest

from tests.shim import mirror
from tests.shim.test_virtual_gpus import identities, memory_of
from tests.support import hip, paths
from tests.support.rig import Gpu

pytestmark = [pytest.mark.installed_rocm("the libraries are Debian's"), pytest.mark.simulator("it calls setters")]

AMDSMI, RSMI = paths.SID_LIB / "libamd_smi.so", paths.SID_LIB / "librocm_smi64.so"
ISOLATED = {"ROCSHIM_GPUS_FROM": "visible", "ROCR_VISIBLE_DEVICES": "2,0"}
SUCCESS, INVALID, NOT_SUPPORTED = 0, 1, 2


def node(cards=1, shim=True, **settings):
    python_path = paths.python_path(paths.SID / "usr/share/amd_smi")
    return Gpu(",".join(["gfx1100"] * cards), 7, shim, PYTHONPATH=python_path, **settings)


def amdsmi():
    import amdsmi

    amdsmi.amdsmi_init()
    return amdsmi, amdsmi.amdsmi_get_processor_handles()


def rsmi():
    library = ctypes.CDLL(str(RSMI))
    assert library.rsmi_init(c_uint64(0)) == library.rsmi_num_monitor_devices(byref(count := c_uint32())) == SUCCESS
    return library, range(count.value)


def number(function, *arguments):
    assert function(*arguments, byref(answer := c_uint64())) == SUCCESS
    return answer.value


def by_amdsmi():
    smi, handles = amdsmi()
    found = []
    for index, handle in enumerate(handles):
        bus, enumeration = smi.amdsmi_get_gpu_device_bdf(handle), smi.amdsmi_get_gpu_enumeration_info(handle)
        serial, uuid = enumeration["hip_uuid"].removeprefix("GPU-"), smi.amdsmi_get_gpu_device_uuid(handle)
        assert enumeration["hip_id"] == index
        assert smi.amdsmi_get_gpu_asic_info(handle)["asic_serial"] == f"0x{serial.upper()}"
        assert uuid[:2] + uuid[21:23] + uuid[24:] == serial
        assert smi.amdsmi_get_processor_handle_from_bdf(bus).value == handle.value
        assert smi.amdsmi_get_socket_info(smi.amdsmi_get_socket_handles()[index]) == bus.removesuffix(".0").upper()
        found.append((bus, enumeration["hip_uuid"]))
    return found


def by_rsmi():
    smi, indices = rsmi()
    assert smi.rsmi_dev_pci_id_get(len(indices), byref(c_uint64())) == INVALID
    found = [(number(smi.rsmi_dev_pci_id_get, each), number(smi.rsmi_dev_unique_id_get, each)) for each in indices]
    return [(f"{bus >> 32:04x}:{bus >> 8 & 255:02x}:00.0", f"GPU-{serial:016x}") for bus, serial in found]


def before_and_after_hip(late):
    by_amdsmi(), by_rsmi()
    os.environ.update(late)
    before = by_amdsmi(), by_rsmi()
    assert ctypes.CDLL(None).rocshim_live(b"", None) == -1
    return [gpu[:2] for gpu in identities()], *before, by_amdsmi(), by_rsmi(), mirror.counter("smi_calls")


@pytest.mark.parametrize(
    ("cards", "settings", "count"),
    [(1, {}, 4), (2, {"ROCSHIM_GPUS": "5"}, 5), (8, ISOLATED, 4), (5, {}, 5), (1, {"ROCSHIM_GPUS": "off"}, 1)],
)
def test_the_libraries_list_what_hip_does_without_starting_it(cards, settings, count):
    of_hip, *lists, calls = node(cards).call_fresh(before_and_after_hip, settings).value
    assert len(of_hip) == count
    assert lists == [of_hip] * 4
    assert calls or cards == 5


def both():
    return by_amdsmi(), by_rsmi()


@pytest.mark.parametrize(
    ("cards", "settings"),
    [(1, {"ROCSHIM_SMI": "OFF"}), (4, {"ROCR_VISIBLE_DEVICES": 1}), (3, ISOLATED | {"ROCSHIM_GPUS": 2})],
)
def test_where_no_gpu_is_added_or_it_is_off_they_are_left_alone(cards, settings):
    outcome = node(cards, **settings).call_fresh(both)
    assert outcome.value == node(cards, shim=False).call_fresh(both).value
    assert "rocshim" not in outcome.log


@pytest.mark.parametrize(("cards", "settings"), [(1, {"HIP_VISIBLE_DEVICES": 3}), (3, ISOLATED)])
def test_the_commands(cards, settings):
    gpu, programs = node(cards, **settings), paths.SID / "usr/libexec"
    every = [each[:2] for each in node(cards, **settings | {"HIP_VISIBLE_DEVICES": "0,1,2,3"}).call(identities).value]
    listed = gpu.run(sys.executable, programs / "amdsmi_cli/amdsmi_cli.py", "list", "-e", "--json")
    assert [(each["bdf"], each["hip_uuid"]) for each in json.loads(listed.value)] == every
    shown = gpu.run(sys.executable, programs / "rocm_smi/rocm_smi.py", "--showbus", "--json")
    assert [each["PCI Bus"].lower() for each in json.loads(shown.value).values()] == [bus for bus, _ in every]
    assert not re.search("rocs|amdgpu_", listed.log + shown.log)


def call_each_function(gpu):
    """With zeros, for GPU `gpu` and, unless that is refused, for the card. Returns the names of the refused."""
    libraries = [
        ("amd_smi/amdsmi.h", "amdsmi_processor_handle ", ctypes.CDLL(str(AMDSMI)), amdsmi()[1]),
        ("rocm_smi/rocm_smi.h", "uint32_t dv_ind", *rsmi()),
    ]
    log, refused, passed = Path(os.environ["ROCSHIM_LOG_FILE"]), set(), set()
    log.touch()
    for header, kind, library, gpus in libraries:
        for name, parameters in re.findall(
            r"_status_t\s+(\w+)\(([^;)]*)\);", (paths.ROCM_INCLUDE / header).read_text()
        ):
            if kind not in parameters or not hasattr(library, name) or re.search("_cpu|hsmp|_nic_|event|_log_", name):
                continue

            def call(target, function=library[name], parameters=parameters.split(","), kind=kind):  # noqa: B008
                room = (
                    ctypes.create_string_buffer(1 << 18) if re.search(r"[*[]", each) else c_uint64()
                    for each in parameters
                )
                return function(
                    *(target if kind in each else zeros for each, zeros in zip(parameters, room, strict=True))
                )

            status = call(gpus[gpu])
            if f"{name} is refused" in log.read_text():
                assert status == NOT_SUPPORTED
                refused.add(name)
            else:
                assert not re.search("_set|reset|clean", name.replace("presets", "")), name
                assert status == call(gpus[0]) or name.endswith("_cuid"), name
                passed.add(name)
    return refused, passed


def test_each_query_of_a_virtual_gpu_is_its_cards_and_each_change_is_refused(tmp_path):
    refused, passed = node(ROCSHIM_LOG_FILE=tmp_path / "log").call_fresh(call_each_function, 3).value
    others = {name for name in refused if not re.search("_set|reset|clean", name)}
    assert others == {"amdsmi_gpu_create_counter", "rsmi_dev_counter_create"}
    assert len(refused) > 40 and len(passed) > 150


def set_a_level_that_does_not_exist():
    """Only the library knows that the level is invalid."""
    handles, (library, indices) = amdsmi()[1], rsmi()
    by_handle = ctypes.CDLL(str(AMDSMI)).amdsmi_set_gpu_perf_level
    return [by_handle(handle, 99) for handle in handles], [
        library.rsmi_dev_perf_level_set(each, 99) for each in indices
    ]


@pytest.mark.parametrize(
    ("settings", "reached", "why"),
    [
        ({}, [0, 1, 2], "GPU 3, which is virtual and runs on the node's GPU 0"),
        (ISOLATED | {"ROCR_VISIBLE_DEVICES": "2,1"}, [1], "GPU 0, which stands for the node's GPU 2"),
    ],
)
def test_a_setter_reaches_only_a_card_that_has_its_own_number(settings, reached, why):
    outcome = node(3, **settings).call_fresh(set_a_level_that_does_not_exist)
    assert outcome.value == ([INVALID if gpu in reached else NOT_SUPPORTED for gpu in range(4)],) * 2
    assert outcome.log.count(why) == 2


def links_from(gpu):
    (smi, handles), (library, indices) = amdsmi(), rsmi()
    others = [handle for handle in handles if handle is not handles[gpu]]
    assert all(smi.amdsmi_is_P2P_accessible(handles[gpu], other) for other in others)
    nearest = smi.amdsmi_get_link_topology_nearest(handles[gpu], smi.AmdSmiLinkType.AMDSMI_LINK_TYPE_PCIE)
    values = [handle.value for handle in handles]
    return (
        [smi.amdsmi_topo_get_link_type(handles[gpu], other)["hops"] for other in others],
        [number(library.rsmi_topo_get_link_weight, gpu, other) for other in indices if other != gpu],
        [values.index(getattr(handle, "value", handle)) for handle in nearest["processor_list"]],
    )


def test_gpus_of_one_card_are_one_hop_apart_and_others_as_far_as_their_cards():
    assert node(2).call_fresh(links_from, 3).value == ([2, 1, 2], [40, 20, 40], [1, 0, 2])


def memory_of_the_last():
    hip.call("hipSetDevice", 3)
    kept = hip.get("hipMalloc", ctypes.c_size_t(64 << 20))
    (smi, handles), (library, _) = amdsmi(), rsmi()
    usage = smi.amdsmi_get_gpu_vram_usage(handles[3])
    totals = smi.amdsmi_get_gpu_memory_total(handles[3], smi.AmdSmiMemoryType.VRAM), usage["vram_total"] << 20
    return kept.value and {*totals, number(library.rsmi_dev_memory_total_get, 3, 0), memory_of(3)[1]}, usage[
        "vram_used"
    ]


@pytest.mark.parametrize(("memory", "parts"), [("shared", 1), ("split", 4)])
def test_memory_is_what_hip_reports(memory, parts):
    totals, used = node(ROCSIM_MEMORY="2G", ROCSHIM_GPU_MEMORY=memory).call_fresh(memory_of_the_last).value
    assert totals == {(2 << 30) // parts}
    assert 64 <= used * parts < 512


def buses_through(*files):
    libraries, ids = [ctypes.CDLL(str(file)) for file in files], (c_uint64 * 16)()
    return [[each >> 8 & 255 for each in ids[: library.list(ids)]] for library in libraries]


@pytest.mark.parametrize("flags", [(f"-Wl,{AMDSMI}",), (f"-Wl,{RSMI},-z,now", "-DRSMI")], ids=["amdsmi", "rocm-smi"])
def test_a_library_that_links_one_sees_the_same_but_rccl_only_cards(flags, tmp_path):
    built = mirror.library(Path(__file__).with_name("linked.c"), *flags)
    (rccl := tmp_path / "librccl.so.1").write_bytes(built.read_bytes())
    assert node().call_fresh(buses_through, built, rccl).value == [[1, 0xC0, 0xC1, 0xC2], [1]]


def count_in_two_copies(copy):
    first, second = ctypes.CDLL(str(AMDSMI)), ctypes.CDLL(copy)

    def sockets(library):
        return library.amdsmi_get_socket_handles(byref(count := c_uint32()), None) == SUCCESS and count.value

    counts = []
    for step in (
        lambda: first.amdsmi_init(c_uint64(2)),
        lambda: second.amdsmi_init(c_uint64(2)),
        first.amdsmi_shut_down,
    ):
        assert step() == SUCCESS
        counts.append((sockets(first), sockets(second)))
    return counts


def test_each_copy_of_a_library_is_served_while_it_runs(tmp_path):
    (copy := tmp_path / "libamd_smi_python.so").write_bytes(AMDSMI.read_bytes())
    assert node().call_fresh(count_in_two_copies, str(copy)).value == [(4, False), (4, 4), (False, 4)]


def found_without_the_libraries():
    return [hasattr(ctypes.CDLL(None), name) for name in ("amdsmi_init", "rsmi_init", "rsmi_shut_down")]


def test_the_shim_does_not_pass_for_them():
    assert node().call(found_without_the_libraries).value == [False] * 3


def start_amdsmi_after_rsmi_has_come():
    first = ctypes.CDLL(str(AMDSMI))
    ctypes.CDLL(str(RSMI), os.RTLD_GLOBAL)
    assert first.amdsmi_init(c_uint64(2)) == SUCCESS
    return len(amdsmi()[1])


def test_amdsmi_keeps_its_own_rsmi_init_when_another_is_opened_globally():
    assert node(5).call_fresh(start_amdsmi_after_rsmi_has_come).value == 5


def start_and_stop(file):
    library = ctypes.CDLL(str(file))
    assert library.rsmi_init(c_uint64(0)) == library.rsmi_shut_down() == SUCCESS
    return list((ctypes.c_int * 2).in_dll(library, "questions"))


def test_the_shim_asks_a_library_only_while_the_caller_has_it_started():
    built = mirror.library(Path(__file__).with_name("counts_users.c"))
    assert node().call_fresh(start_and_stop, built).value == [0, 1]


class Heap(ctypes.Structure):
    _fields_ = (("before", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))


def grow_over_restarts(count):
    (mallinfo := ctypes.CDLL(None).mallinfo2).restype = Heap

    def restart():
        (smi, handles), (library, indices) = amdsmi(), rsmi()
        smi.amdsmi_shut_down(), library.rsmi_shut_down()
        assert library.rsmi_num_monitor_devices(byref(left := c_uint32())) == SUCCESS and not left.value
        for ask in (smi.amdsmi_get_socket_handles, lambda: smi.amdsmi_get_gpu_device_bdf(handles[-1])):
            with pytest.raises(smi.AmdSmiLibraryException, match="NOT_INIT"):
                ask()
        assert len(handles) == len(indices)
        gc.collect()
        return mallinfo().in_use

    used = [restart() for _ in range(2 * count)]
    return (used[-1] - used[count - 1]) // count


def test_a_shut_down_ends_the_gpus_and_a_restart_leaks_nothing():
    with_shim, without = (node(shim=shim).call_fresh(grow_over_restarts, 5).value for shim in (True, False))
    assert with_shim - without < 4096
