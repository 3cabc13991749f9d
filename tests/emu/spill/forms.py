"""Every instruction that reaches LDS, with what it does to one lane.

An instruction finds its address in v0, its data in v[2:5] and v[6:9], and puts its result in v[10:13], unless its
operands are made to overlap.
"""

import itertools
import operator
from dataclasses import dataclass, replace

import numpy as np

ADDRESS, DATA, DATA2, RESULT = 0, 2, 6, 10
OFFSETS = (0, 48, 4112, 65520)


@dataclass(frozen=True)
class Form:
    name: str
    size: int  # bytes at each address
    loads: bool = False
    stores: bool = False
    update: object = None  # an atomic's new value, from the old one and both data
    offsets: tuple = (0,)
    addressing: str = "ds"  # or flat, lane, direct, counter, transpose
    result: int = RESULT
    data: int = DATA
    in_agprs: bool = False
    mask: int = -1  # applied to the address first, which lets the analysis bound it

    @property
    def dwords(self):
        return (self.size + 3) // 4

    @property
    def uses_m0(self):
        return self.addressing in ("lane", "direct", "counter")

    @property
    def lane_stride(self):
        return 0 if self.addressing == "counter" else 4 if self.size <= 4 else 16

    def __str__(self):
        return f"{self.name} at {self.offsets}, result v{self.result}, data v{self.data}{', AGPRs' * self.in_agprs}"


def plain(configuration):
    loads = {"u8": 1, "i8": 1, "u16": 2, "i16": 2, "b32": 4, "b64": 8, "b96": 12, "b128": 16}
    loads |= {f"{kind}_d16{half}": loads[kind] for kind in ("u8", "i8", "u16") for half in ("", "_hi")}
    stores = {"b8": 1, "b16": 2, "b32": 4, "b64": 8, "b96": 12, "b128": 16, "b8_d16_hi": 1, "b16_d16_hi": 2}
    forms = [Form(f"ds_read_{kind}", size, loads=True) for kind, size in loads.items()]
    forms += [Form(f"ds_write_{kind}", size, stores=True) for kind, size in stores.items()]
    forms += [Form("ds_read_b128", 16, loads=True, result=ADDRESS), Form("ds_write_b64", 8, stores=True, data=ADDRESS)]
    forms = [replace(form, offsets=(offset,)) for form, offset in zip(forms, itertools.cycle(OFFSETS))]
    for size, (infix, unit) in itertools.product((4, 8), (("", 1), ("st64", 64))):
        offsets = (3 * unit * size, 250 * unit * size)
        read = Form(f"ds_read2{infix}_b{8 * size}", size, loads=True, offsets=offsets)
        forms += [read, replace(read, result=ADDRESS, offsets=offsets[::-1])]
        forms += [Form(f"ds_write2{infix}_b{8 * size}", size, stores=True, offsets=offsets)]
    bounded = {
        "offsets": (configuration.cut // 2 // 16 * 16 % 65536,),
        "mask": 0x7FF0 if configuration.resident else 0xFFF0,
    }
    forms += [Form("ds_read_b64", 8, loads=True, **bounded), Form("ds_write_b32", 4, stores=True, **bounded)]
    if configuration.is_cdna:
        forms += [replace(form, in_agprs=True) for form in forms if form.size in (2, 8)]
    return forms


def flat(configuration):
    sizes = {"dword": 4, "dwordx2": 8, "dwordx3": 12, "dwordx4": 16}
    loads = {"ubyte": 1, "sshort": 2, "short_d16_hi": 2, **sizes}
    forms = [Form(f"flat_load_{kind}", size, loads=True) for kind, size in loads.items()]
    forms += [Form(f"flat_store_{kind}", size, stores=True) for kind, size in {"short": 2, **sizes}.items()]
    forms += [Form("flat_load_dwordx4", 16, loads=True, result=ADDRESS)]
    updates = {"add": lambda old, data, _: old + data, "swap": lambda _, data, __: data, "cmpswap": _swap_if_equal}
    for (name, update), (suffix, size) in itertools.product(updates.items(), (("", 4), ("_x2", 8))):
        forms += [Form(f"flat_atomic_{name}{suffix}", size, loads, True, update) for loads in (False, True)]
    forms += [replace(form, in_agprs=True) for form in forms if configuration.is_cdna and "swap_x2" in form.name]
    return [replace(form, addressing="flat", offsets=(48 * (index % 2),)) for index, form in enumerate(forms)]


def _swap_if_equal(old, new, expected):
    return new if old == expected else old


def _as(kind, function):
    """`function` on the elements of this NumPy type that an integer's bits stand for."""

    def update(old, data, _, size):
        old, data = (np.frombuffer(value.to_bytes(size, "little"), kind) for value in (old, data))
        return int.from_bytes(function(old, data).astype(kind).tobytes(), "little")

    return update


def _add_bfloats(old, data):
    bits = ((old.astype("u4") << 16).view("f4") + (data.astype("u4") << 16).view("f4")).view("u4")
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16


def _atomics(table):
    """Forms with and without a result, from rows of (name, type, update)."""
    for index, (name, kind, update) in enumerate(table):
        size = 8 if kind.endswith("64") else 4
        if update.__name__ == "update":
            update = lambda *values, typed=update, size=size: typed(*values, size)  # noqa: E731
        form = Form(f"ds_{name}_{kind}", size, False, True, update, (OFFSETS[index % 4],))
        if name not in ("wrxchg", "wrap"):
            yield form
        overlap = ({}, {"result": ADDRESS}, {"result": DATA})[index % 3]
        yield replace(form, name=f"ds_{name}_rtn_{kind}", loads=True, **overlap)


def integer_atomics(configuration):
    table = []
    for bits in (32, 64):
        signed = f"i{bits // 8}"
        table += [
            ("add", f"u{bits}", lambda old, data, _: old + data),
            ("sub", f"u{bits}", lambda old, data, _: old - data),
            ("inc", f"u{bits}", lambda old, data, _: 0 if old >= data else old + 1),
            ("dec", f"u{bits}", lambda old, data, _: data if old == 0 or old > data else old - 1),
            ("min", f"u{bits}", lambda old, data, _: min(old, data)),
            ("max", f"u{bits}", lambda old, data, _: max(old, data)),
            ("min", f"i{bits}", _as(signed, np.minimum)),
            ("max", f"i{bits}", _as(signed, np.maximum)),
            *((name, f"b{bits}", _as(signed, getattr(operator, f"__{name}__"))) for name in ("and", "or", "xor")),
            ("wrxchg", f"b{bits}", lambda _, data, __: data),
            ("cmpstore" if configuration.generation >= 11 else "cmpst", f"b{bits}", _swap_if_equal),
        ]
    forms = list(_atomics(table))
    exchange = Form("ds_wrxchg2_rtn_b32", 4, True, True, lambda _, data, __: data, (8, 400))
    forms += [exchange, replace(exchange, name="ds_wrxchg2st64_rtn_b64", size=8, offsets=(512, 40960), result=DATA2)]
    return forms + [replace(form, in_agprs=True) for form in forms[::5] if configuration.is_cdna]


def bouncing_atomics(configuration):
    """Those with no global twin."""
    table = [("add", "f32", _as("f4", np.add))]
    for bits in (32, 64):
        table += [
            ("rsub", f"u{bits}", lambda old, data, _: data - old),
            ("mskor", f"b{bits}", lambda old, data, data2: old & ~data | data2),
            ("min", f"f{bits}", _as(f"f{bits // 8}", np.minimum)),
            ("max", f"f{bits}", _as(f"f{bits // 8}", np.maximum)),
        ]
    if configuration.is_cdna:
        table += [("add", "f64", _as("f8", np.add))]
    if configuration.generation == 12 or configuration.target in ("gfx942", "gfx950"):
        table += [("pk_add", "f16", _as("f2", np.add)), ("pk_add", "bf16", _as("u2", _add_bfloats))]
    if configuration.generation == 12:
        table += [
            ("cond_sub", "u32", lambda old, data, _: old - data if old >= data else old),
            ("sub_clamp", "u32", lambda old, data, _: max(old - data, 0)),
        ]
    else:
        table += [("wrap", "b32", lambda old, data, data2: old - data if old >= data else old + data2)]
        table += [("cmpstore" if configuration.generation == 11 else "cmpst", "f32", _swap_if_equal)]
    forms = list(_atomics(table))
    return forms + [replace(form, in_agprs=True) for form in forms[::3] if configuration.is_cdna]


def through_m0(configuration):
    forms = [
        Form("ds_read_addtid_b32", 4, loads=True, offsets=(40000,), addressing="lane"),
        Form("ds_write_addtid_b32", 4, stores=True, offsets=(40000,), addressing="lane"),
        Form("ds_append", 4, True, True, operator.add, (16,), "counter"),
        Form("ds_consume", 4, True, True, operator.sub, (0,), "counter"),
    ]
    sizes = {"ubyte": 1, "sshort": 2, "dword": 4}
    if configuration.target == "gfx950":
        sizes |= {"dwordx3": 12, "dwordx4": 16}
    if configuration.generation <= 10:
        name = "global_load_lds" if configuration.target in ("gfx942", "gfx950") else "global_load"
        direct = {"stores": True, "offsets": (4 * DATA,), "addressing": "direct"}
        forms += [Form(f"{name}_{kind}", size, **direct) for kind, size in sizes.items()]
    return forms


def transposes(configuration):
    form = Form("ds_read_b64_tr_b16", 8, loads=True, offsets=(48,), addressing="transpose")
    return [form, replace(form, result=ADDRESS), replace(form, in_agprs=True)] * (configuration.target == "gfx950")


GROUPS = (plain, flat, integer_atomics, bouncing_atomics, through_m0, transposes)
