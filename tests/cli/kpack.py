"""Writes kpack archives, and host files whose device code has moved into them."""

import ctypes
import struct

from tests.support import compiler

SCHEMES = ("none", "zstd-per-kernel")


def packed(value):
    """MessagePack, in its widest forms."""
    if isinstance(value, int):
        return struct.pack(">BQ", 0xCF, value)
    if isinstance(value, str):
        return struct.pack(">BI", 0xDB, len(value.encode())) + value.encode()
    if isinstance(value, list):
        return struct.pack(">BI", 0xDD, len(value)) + b"".join(map(packed, value))
    return struct.pack(">BI", 0xDF, len(value)) + b"".join(packed(key) + packed(item) for key, item in value.items())


def zstd(data):
    output = ctypes.create_string_buffer(2 * len(data) + 64)
    sizes = [ctypes.c_size_t(len(buffer)) for buffer in (output, data)]
    return output[: ctypes.CDLL("libzstd.so.1").ZSTD_compress(output, sizes[0], data, sizes[1], 3)]


def archive(objects, scheme=SCHEMES[1], version=1, **changes):
    """`objects` maps (owner, target) to a code object. `changes` replace members of the table of contents."""
    contents = {"format_version": 1, "group_name": "test", "toc": {}, "compression_scheme": scheme}
    for ordinal, ((owner, target), code) in enumerate(objects.items()):
        facts = {"type": "hsaco", "ordinal": ordinal, "original_size": len(code)}
        contents["toc"].setdefault(owner, {})[target] = facts
    if scheme == "none":
        body, contents["blobs"] = b"", []
        for code in objects.values():
            contents["blobs"].append({"offset": 64 + len(body) + 1, "size": len(code)})
            body += b"\0" + code  # nothing is aligned
    else:
        frames = [zstd(code) for code in objects.values()]
        body = struct.pack("<I", len(frames)) + b"".join(struct.pack("<I", len(frame)) + frame for frame in frames)
        contents |= {"zstd_offset": 64, "zstd_size": len(body)}
    return struct.pack("<4sIQ48x", b"KPAK", version, 64 + len(body)) + body + packed(contents | changes)


def host_file(name, search_paths, kind="-shared"):
    """A library with a HIPK wrapper, and with a marker unless `name` is None."""
    source = '.section .hip_fatbin,"a",@nobits\n.zero 64\n.section .hipFatBinSegment,"aw"\n.ascii "HIPK"\n.zero 20\n'
    if name is not None:
        marker = packed({"kpack_search_paths": search_paths, "kernel_name": name})
        source += f'.section .rocm_kpack_ref,"a"\n.byte {",".join(map(str, marker))}\n'
    return compiler.clang(source + ".section .note.GNU-stack\n", ("-x", "assembler", kind, "-nostdlib"), ".so")
