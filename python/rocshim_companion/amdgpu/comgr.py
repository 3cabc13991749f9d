"""Compiles LLVM IR to a code object with comgr, which every ROCm has because HIP needs it."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Sequence
from ctypes import byref, c_bool, c_char_p, c_size_t, c_uint64

LIBRARY = "libamd_comgr.so.3"
LOG, BITCODE, EXECUTABLE = 5, 6, 8
GENERATE_CODE, LINK = 4, 7


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(LIBRARY)


def _status(name: str, *arguments: object) -> int:
    return int(_library()[f"amd_comgr_{name}"](*arguments))


def _call(name: str, *arguments: object) -> None:
    if status := _status(name, *arguments):
        raise RuntimeError(f"amd_comgr_{name} failed with status {status}")


class _Job(contextlib.ExitStack):
    def make(self, create: str, release: str, *arguments: object) -> c_uint64:
        handle = c_uint64()
        _call(create, *arguments, byref(handle))
        self.callback(_call, release, handle)
        return handle

    def contents(self, data_set: c_uint64, kind: int) -> bytes:
        data, size = self.make("action_data_get_data", "release_data", data_set, kind, c_size_t(0)), c_size_t()
        _call("get_data", data, byref(size), None)
        buffer = ctypes.create_string_buffer(size.value)
        _call("get_data", data, byref(size), buffer)
        return buffer.raw

    def run(self, action: int, inputs: c_uint64, chip: str, prepare: Callable[[c_uint64], None]) -> c_uint64:
        details = self.make("create_action_info", "destroy_action_info")
        _call("action_info_set_isa_name", details, f"amdgcn-amd-amdhsa--{chip}".encode())
        _call("action_info_set_logging", details, c_bool(True))
        prepare(details)
        outputs = self.make("create_data_set", "destroy_data_set")
        if _status("do_action", action, details, inputs, outputs):
            log = self.contents(outputs, LOG).decode(errors="replace")
            raise RuntimeError(f"ROCm's compiler failed for {chip}:\n{log}")
        return outputs


def compile_module(text: str, chip: str, options: Sequence[str], with_math_library: bool) -> bytes:
    def prepare(details: c_uint64) -> None:
        encoded = (c_char_p * len(options))(*(option.encode() for option in options))
        _call("action_info_set_option_list", details, encoded, c_size_t(len(options)))
        _call("action_info_set_device_lib_linking", details, c_bool(with_math_library))

    with _Job() as job:
        source, module = text.encode(), job.make("create_data", "release_data", BITCODE)
        _call("set_data", module, c_size_t(len(source)), source)
        _call("set_data_name", module, b"kernel.ll")
        inputs = job.make("create_data_set", "destroy_data_set")
        _call("data_set_add", inputs, module)
        relocatable = job.run(GENERATE_CODE, inputs, chip, prepare)
        return job.contents(job.run(LINK, relocatable, chip, lambda _: None), EXECUTABLE)
