"""HIP through ctypes, for functions that `Gpu.call` runs. The library opens at the first call."""

import ctypes
import functools
import os
from pathlib import Path

import numpy as np

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2


class HipError(Exception):
    """Its text is `function: hipErrorName`."""


@functools.cache
def library():
    opened = ctypes.CDLL(os.environ["HIP_LIBRARY"])
    opened.hipGetErrorName.restype = ctypes.c_char_p
    return opened


def status(name, *arguments):
    """Calls a HIP function and returns the name of its result, such as `hipSuccess`."""
    return library().hipGetErrorName(getattr(library(), name)(*arguments)).decode()


def call(name, *arguments):
    if (result := status(name, *arguments)) != "hipSuccess":
        raise HipError(f"{name}: {result}")


def get(name, *arguments, kind=ctypes.c_void_p):
    """Calls a HIP function whose first parameter receives the answer, and returns that as a ctypes value."""
    answer = kind()
    call(name, ctypes.byref(answer), *arguments)
    return answer


def synchronize():
    call("hipDeviceSynchronize")


class Buffer:
    """An array's copy in device memory."""

    def __init__(self, array):
        array = np.ascontiguousarray(array)
        self.shape, self.dtype, self.size = array.shape, array.dtype, ctypes.c_size_t(array.nbytes)
        self.pointer = get("hipMalloc", self.size)
        call("hipMemcpy", self.pointer, ctypes.c_void_p(array.ctypes.data), self.size, HOST_TO_DEVICE)

    def read(self):
        array = np.empty(self.shape, self.dtype)
        call("hipMemcpy", ctypes.c_void_p(array.ctypes.data), self.pointer, self.size, DEVICE_TO_HOST)
        return array

    def free(self):
        call("hipFree", self.pointer)


class Module:
    """A loaded code object, from a Path or bytes."""

    def __init__(self, image):
        self.image = image.read_bytes() if isinstance(image, Path) else image
        self.handle = get("hipModuleLoadData", self.image)

    def function(self, name):
        return get("hipModuleGetFunction", self.handle, name.encode())

    def unload(self):
        call("hipModuleUnload", self.handle)


def _as_ctype(value):
    if isinstance(value, Buffer):
        return value.pointer
    if isinstance(value, np.generic):
        return (ctypes.c_char * value.nbytes).from_buffer_copy(value.tobytes())
    return {int: ctypes.c_int, float: ctypes.c_float, type(None): ctypes.c_void_p}.get(type(value), lambda v: v)(value)


def parameters(arguments):
    """The `void **` of a launch. An int is 32 bits, a float fp32, None null; NumPy scalars keep their type."""
    values = [_as_ctype(argument) for argument in arguments]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    pointers.values = values
    return pointers


def dimensions(size):
    return (*((size,) if isinstance(size, int) else size), 1, 1)[:3]


def launch(function, grid, block, arguments, lds=0, stream=None):
    shape = (*dimensions(grid), *dimensions(block))
    call("hipModuleLaunchKernel", function, *shape, lds, stream, parameters(arguments), None)


def run(image, name, grid, block, arguments, lds=0):
    """Loads, launches and unloads a kernel. Returns `arguments`, with each array as the kernel left it."""
    module = Module(image)
    on_device = [Buffer(argument) if isinstance(argument, np.ndarray) else argument for argument in arguments]
    launch(module.function(name), grid, block, on_device, lds)
    synchronize()
    results = [argument.read() if isinstance(argument, Buffer) else argument for argument in on_device]
    for argument, original in zip(on_device, arguments, strict=True):
        if argument is not original:
            argument.free()
    module.unload()
    return results
