"""A render node's ioctls, sent through the real libdrm in the way that ROCr 1.21 maps virtual memory."""

import ctypes
import errno
import os
import struct
import threading
import time
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p

import numpy as np
import pytest

from tests.sim import hsa
from tests.sim.test_driver_packets import ONE, code
from tests.support.rig import Gpu, WorkerDied

PAGE, MIB = 4096, 1 << 20
GEM_VA, MAP, UNMAP, READ, WRITE = 8, 1, 2, 2, 4
KMS_HANDLE, DMA_BUF = 1, 2
FOR_ALL, FOR_SUBMISSION = 1, 2
ADDRESS = 0x5A5A_0000_0000


class Node:
    """The last GPU's render node, with a sync object and 2 MB of that GPU's memory, whose words count up."""

    def __init__(self, minor=128):
        pool = hsa.listed("hsa_amd_agent_iterate_memory_pools", hsa.gpu())[0]
        self.memory = hsa.get("hsa_amd_memory_pool_allocate", pool, c_size_t(2 * MIB), 0, kind=c_void_p)
        ramp = np.arange(MIB // 2, dtype=np.int32)
        hsa.call("hsa_memory_copy", self.memory, c_void_p(ramp.ctypes.data), c_size_t(ramp.nbytes))
        dma_buf, device, imported, self.handle = ctypes.c_int(), c_void_p(), (c_void_p * 2)(), c_uint32()
        hsa.call("hsa_amd_portable_export_dmabuf", self.memory, c_size_t(2 * MIB), byref(dma_buf), byref(c_uint64()))

        ctypes.CDLL("libdrm_amdgpu.so.1", ctypes.RTLD_GLOBAL)
        self.drm, self.file = ctypes.CDLL(None), os.open(f"/dev/dri/renderD{minor}", os.O_RDWR)
        assert (
            self.drm.amdgpu_device_initialize2(self.file, 0, byref(c_uint32()), byref(c_uint32()), byref(device)) == 0
        )
        assert self.drm.amdgpu_bo_import(device, DMA_BUF, dma_buf, imported) == 0
        self.object = c_void_p(imported[0])
        assert self.drm.amdgpu_bo_export(self.object, KMS_HANDLE, byref(self.handle)) == 0
        self.timeline = self.sync_object()

    def sync_object(self):
        assert self.drm.drmSyncobjCreate(self.file, 0, byref(created := c_uint32())) == 0
        return created.value

    def change(self, operation, access=READ | WRITE, address=ADDRESS, offset=0, size=PAGE, point=1, **others):
        """Returns 0 or an errno value. Older callers' requests have a `length` of 40."""
        fields = {"handle": self.handle.value, "timeline": self.timeline, "file": self.file, "length": 64} | others
        request = struct.pack(
            "<4I4Q2IQ", fields["handle"], 0, operation, access, address, offset, size, point, fields["timeline"], 0, 0
        )
        data = ctypes.create_string_buffer(request)
        return -self.drm.drmCommandWriteRead(fields["file"], GEM_VA, data, c_size_t(fields["length"]))

    def wait(self, points, flags=FOR_SUBMISSION, seconds=0.0):
        """`points` are by sync object. Returns an errno value, and the index of the first that was reached."""
        count, first = len(points), c_uint32()
        handles, values = (c_uint32 * count)(*points), (c_uint64 * count)(*points.values())
        deadline = ctypes.c_int64(time.monotonic_ns() + int(seconds * 1e9))
        error = self.drm.drmSyncobjTimelineWait(self.file, handles, values, count, deadline, flags, byref(first))
        return -error, first.value


def copy_word(image, to, source):
    queue, done = hsa.Queue(), hsa.Signal()
    queue.submit(hsa.dispatch(hsa.kernel(image, "copy_word"), ONE, ONE, [to, source], done))
    done.wait()


def read_word(image, address):
    word = hsa.shared(np.zeros(1, np.int32))
    copy_word(image, word.ctypes.data, address)
    return int(word[0])


def map_write_and_map_elsewhere(image):
    node = Node()
    assert node.change(MAP, offset=3 * PAGE) == 0 and node.wait({node.timeline: 1}) == (0, 0)
    copy_word(image, ADDRESS, ADDRESS + 20)
    assert node.change(UNMAP, point=2) == node.change(MAP, READ, offset=2 * PAGE, size=2 * PAGE, point=3) == 0
    assert node.wait({node.timeline: 3}) == (0, 0)
    return [read_word(image, address) for address in (ADDRESS, ADDRESS + PAGE, node.memory.value + 3 * PAGE)]


def test_kernels_reach_what_is_mapped(gpu):
    gpu.targets = "gfx1100"
    assert gpu.call_fresh(map_write_and_map_elsewhere, code()).value == [2048, 3072 + 5, 3072 + 5]


def write_in_vain(image, how):
    node = Node()
    assert node.change(MAP, {"read-only": READ, "no access": 0}.get(how, READ | WRITE)) == 0
    if how == "unmapped":
        assert node.change(UNMAP) == 0
    if how == "freed":
        assert node.drm.amdgpu_bo_free(node.object) == 0
    copy_word(image, ADDRESS, node.memory.value)


@pytest.mark.parametrize("how", ["read-only", "no access", "unmapped", "freed"])
def test_a_store_faults_where_it_is_not_allowed(how, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # ROCr aborts, which may leave a core file
    with pytest.raises(WorkerDied, match=f"memory fault in kernel copy_word .*global_store_b32.*{ADDRESS:#x}"):
        Gpu(shim=False).call_fresh(write_in_vain, code(), how)


def bad_changes():
    node, other = Node(minor=129), os.open("/dev/dri/renderD128", os.O_RDWR)
    return {
        "no such object": node.change(MAP, handle=12345),
        "another GPU's object": node.change(MAP, file=other, timeline=0),
        "no such sync object": node.change(MAP, timeline=77),
        "not mapped": node.change(UNMAP),
        "not whole pages": node.change(MAP, size=100),
        "past the end": node.change(MAP, offset=2 * MIB),
        "no such operation": node.change(9),
        "none of them reached its point": node.wait({node.timeline: 1})[0],
        "an older caller": node.change(MAP, timeline=77, length=40),
        "taken": node.change(MAP),
    }


def test_a_bad_change_is_an_error_and_changes_nothing():
    results = Gpu("gfx1100,gfx1100", shim=False).call_fresh(bad_changes).value
    assert list(results.values()) == [*[errno.ENOENT] * 4, *[errno.EINVAL] * 3, errno.ETIME, 0, errno.EINVAL], results


def waits():
    node = Node()
    idle, busy = node.sync_object(), node.timeline
    later = threading.Timer(0.05, node.change, [MAP], {"point": 5})
    later.start()
    results = [node.wait({busy: 5}, seconds=100), node.wait({busy: 4}, 0), node.wait({idle: 1, busy: 5})]
    errors = [
        node.wait({busy: 6}, seconds=0.01),
        node.wait({idle: 1, busy: 5}, FOR_ALL | FOR_SUBMISSION),
        node.wait({busy: 6}, 0),
    ]
    assert node.drm.drmSyncobjDestroy(node.file, busy) == 0
    return results, [error for error, _ in (*errors, node.wait({busy: 5}))]


def test_a_wait_ends_when_its_point_is_reached():
    results, errors = Gpu(shim=False).call_fresh(waits).value
    assert results == [(0, 0), (0, 0), (0, 1)]
    assert errors == [errno.ETIME, errno.ETIME, errno.EINVAL, errno.ENOENT]


def version_and_unknown_command():
    node = Node()
    node.drm.drmGetVersion.restype = c_void_p
    major, minor, _, _, name = struct.unpack("4iP", ctypes.string_at(node.drm.drmGetVersion(node.file), 24))
    return major, minor, ctypes.string_at(name), node.drm.drmCommandWriteRead(node.file, 0x1B, byref(c_uint64()), 8)


def test_the_version_promises_timelines_and_an_unknown_ioctl_is_named():
    outcome = Gpu(shim=False).call_fresh(version_and_unknown_command)
    assert outcome.value == (3, 64, b"amdgpu", -errno.EINVAL)
    assert "DRM ioctl 0x5b is not simulated" in outcome.log
