"""OpenCL through ctypes and Khronos's loader, for functions that `Gpu.call` runs."""

import functools
import os
from ctypes import CDLL, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p, sizeof

import numpy as np

from tests.support import paths, rig

LOCAL_MEM_SIZE, GPU, READ_WRITE = 0x1023, c_uint64(4), c_uint64(1)


def gpu(targets=None, **settings):
    runtime = rig.Gpu(targets, rocm=7).runtime
    platform = next(runtime.folder.glob("libamdocl64.so*"), None)
    if not platform and runtime.folder != paths.SID_LIB:
        rig.skip("it needs a ROCm with OpenCL")
    assert platform, "make setup installs AMD's OpenCL"
    loader = runtime.library("libOpenCL.so.1")
    return rig.Gpu(targets, rocm=7, OCL_ICD_VENDORS=platform, OPENCL_LIBRARY=loader, **settings)


@functools.cache
def library():
    return CDLL(os.environ["OPENCL_LIBRARY"])


def status(name, *arguments):
    return getattr(library(), name)(*arguments)


def call(name, *arguments):
    assert (result := status(name, *arguments)) == 0, f"{name}: {result}"


def make(name, *arguments):
    """Calls a function that returns a handle, and whose last parameter receives the error."""
    function, error = getattr(library(), name), c_int()
    function.restype = c_void_p
    return c_void_p(function(*arguments, byref(error))), error.value


def create(name, *arguments):
    handle, error = make(name, *arguments)
    assert error == 0, f"{name}: {error}"
    return handle


def sizes(*values):
    return (c_size_t * len(values))(*values)


class Device:
    """A GPU with its queue, in a context with `count` GPUs."""

    def __init__(self, index=0, count=1):
        platform, devices = c_void_p(), (c_void_p * 64)()
        call("clGetPlatformIDs", 1, byref(platform), None)
        call("clGetDeviceIDs", platform, GPU, len(devices), devices, None)
        self.handle = c_void_p(devices[index])
        self.context = create("clCreateContext", None, count, byref(devices, index * sizeof(c_void_p)), None, None)
        self.queue = create("clCreateCommandQueue", self.context, self.handle, c_uint64())

    def number(self, which=LOCAL_MEM_SIZE):
        call("clGetDeviceInfo", self.handle, which, c_size_t(8), byref(value := c_uint64()), None)
        return value.value

    def program(self, source):
        return create("clCreateProgramWithSource", self.context, 1, byref(c_char_p(source.encode())), None)

    def build(self, source, options=""):
        """The program and the build's status."""
        program = self.program(source)
        return program, status("clBuildProgram", program, 0, None, options.encode(), None, None)

    def buffer(self, words):
        return create("clCreateBuffer", self.context, READ_WRITE, c_size_t(4 * words), None)

    def launch(self, program, name, arguments, items, workgroup=None, event=None):
        """An int is so many bytes of local memory. Returns the status."""
        kernel = create("clCreateKernel", program, name.encode())
        for index, value in enumerate(arguments):
            size, address = (value, None) if isinstance(value, int) else (sizeof(value), byref(value))
            call("clSetKernelArg", kernel, index, c_size_t(size), address)
        shape = len(items), None, sizes(*items), workgroup and sizes(*workgroup)
        return status("clEnqueueNDRangeKernel", self.queue, kernel, *shape, 0, None, event)

    def read(self, buffer, words):
        out = np.empty(words, np.uint32)
        place = c_size_t(), c_size_t(out.nbytes), c_void_p(out.ctypes.data)
        call("clEnqueueReadBuffer", self.queue, buffer, 1, *place, 0, None, None)
        return out
