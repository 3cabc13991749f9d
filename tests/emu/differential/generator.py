"""Writes a random kernel whose result does not depend on the order in which its waves run.

Its LDS is a few rows of cells, one cell a thread, laid out so that the cut goes through a row. Barriers divide it into
phases. In one kind each thread has a cell of every row to itself and does anything with it; in another all threads read
anywhere; in a third they all apply one commutative atomic anywhere. At the end each thread reports its cells and a
hash of all that it has read.
"""

import random
from dataclasses import dataclass

SIZES = {"u8": 1, "i8": 1, "u16": 2, "i16": 2, "u32": 4, "u64": 8, "u96": 12, "u128": 16}
INTEGER_ATOMICS = ("fetch_add", "fetch_sub", "fetch_min", "fetch_max", "fetch_and", "fetch_or", "fetch_xor")
OUTPUT_WORDS = 8  # for each thread: the hash, a digest of its cells, two spare words, and a cell in global memory
INPUT_WORDS = 256
MOST_STATIC_LDS = 160 << 10
COMPILER_REGISTERS = {"v": 24, "s": 40}  # in a kernel under register pressure


@dataclass(frozen=True)
class Machine:
    target: str
    wave: int
    cu_mode: bool = False

    @property
    def cdna(self):
        return self.target.startswith("gfx9")

    @property
    def flags(self):
        return () if self.cdna else ("-mwavefrontsize64",) * (self.wave == 64) + ("-mcumode",) * self.cu_mode

    def __str__(self):
        return f"{self.target}-wave{self.wave}{'-cu' * self.cu_mode}"


@dataclass(frozen=True)
class Kernel:
    name: str
    source: str
    groups: int
    threads: int
    dynamic_lds: int

    @property
    def words(self):
        return self.groups * self.threads * OUTPUT_WORDS


class Generator:
    def __init__(self, seed, machine, cut, pointer_calls):
        self.random = chance = random.Random(seed)
        self.name, self.machine = f"random_{seed}", machine
        self.threads = chance.choice((machine.wave, machine.wave, 2 * machine.wave, 2 * machine.wave, 48, 96, 160))
        self.cell, self.rows = chance.choice((16, 32, 48)), chance.randint(1, 3)
        row_bytes = self.threads * self.cell
        self.row_stride = row_bytes + 16 * chance.choice((0, 0, 1, chance.randrange(256), chance.randrange(2048)))
        self.row_stride += -self.row_stride % chance.choice((16, 256, 512))
        ahead = chance.randrange(self.rows) * self.row_stride + 16 * chance.randrange(row_bytes // 16 + 1)
        self.start = max(0, cut // 16 * 16 - ahead)
        self.size = max(self.start + (self.rows - 1) * self.row_stride + row_bytes, cut + 16) + 16 * chance.randrange(4)
        self.static = chance.choice((0, 0, self.size, 16 * chance.randint(1, self.size // 16)))
        self.pressure = chance.choice(("", "", "", "", "v", "v", "s", "vs"))
        # With static LDS the compiler may ignore a limit on its registers.
        self.static = 0 if self.pressure else min(self.static, MOST_STATIC_LDS)
        self.pointer_calls = pointer_calls and not self.pressure
        self.launch_bound = chance.choice((1024, 1024, 512) if self.pressure else (self.threads, 256, 1024))

    def pick(self, *weighted):
        """Calls one of the methods, each given after its weight."""
        return self.random.choices(weighted[1::2], weighted[::2])[0]()

    def value(self, kind="u32"):
        return f"make<{kind}>(hash += {self.random.randrange(1, 99)})"

    def own_address(self, offset):
        """A pointer into this thread's cell, in one of the ways that tell the rewriter more or less about it."""
        offset += self.random.randrange(self.rows) * self.row_stride
        shift = 16 * self.random.randrange(4096)  # it often makes the base negative
        return self.random.choice(
            (
                *[f"lds(own) + {offset}"] * 4,
                f"lds(own + zero) + {offset}",
                f"lds(in_vgpr(own + {offset} - {shift})) + {shift}",
            )
        )

    def any_address(self, size):
        row = self.random.randrange(self.rows) * self.row_stride
        index = self.random.choice(("hash >> 8", "hash >> 8", f"t * {self.random.randrange(9)}", "zero + blockIdx.x"))
        return f"lds(origin + ({index}) % {self.threads * self.cell // size} * {size}) + {row}"

    def place(self, kind, aligned=False):
        """An lvalue in this thread's cell."""
        size = SIZES.get(kind, int(kind[1:3]) // 8)
        natural = 16 if size == 12 else size
        alignment = natural if aligned else self.random.choice((natural, natural, natural, min(natural, 4), 1))
        offset = alignment * self.random.randint(0, (self.cell - natural) // alignment)
        if self.random.random() < 0.85:
            return f"AT({kind}, {alignment}, LDS, {self.own_address(offset)})"
        pointer = f"generic({self.own_address(offset)})"
        if self.random.random() < 0.5:
            private = "generic_private" if not aligned and self.random.random() < 0.4 else "generic_global"
            pointer = f"(hash & 64 ? {pointer} : hash & 128 ? generic_global : {private})"
        return f"AT({kind}, {alignment}, , {pointer})"

    def loads(self):
        kinds = self.random.choices(list(SIZES), k=self.random.randint(1, 4))
        if self.random.random() < 0.4:
            kinds = [self.random.choice(("u32", "u64"))] * len(kinds)
        return "hash = mix(hash, " + " + 3 * ".join(f"fold({self.place(kind)})" for kind in kinds) + ");"

    def stores(self):
        kinds = self.random.choices(list(SIZES), k=self.random.randint(1, 2))
        if self.random.random() < 0.4:
            kinds = [self.random.choice(("u32", "u64"))] * 2
        return " ".join(f"{{ {kind} data = {self.value(kind)}; {self.place(kind)} = data; }}" for kind in kinds)

    def half(self):
        place = self.place(self.random.choice(("u8", "i8", "u16")))
        if self.random.random() < 0.3:
            return f"{place} = hash >> 16;"
        return f"hash = with_half(hash, {self.random.randrange(2)}, {place});"

    def atomic(self):
        kind = self.random.choice(("u32", "u32", "i32", "u64", "i64", "f32", "f64"))
        pointer = f"&{self.place(kind, aligned=True)}"
        if kind[0] == "f":
            call = f"ATOMIC({self.random.choice(('fetch_add', 'fetch_min', 'fetch_max'))}, {pointer}, data)"
        else:
            choices = [f"ATOMIC({operation}, {pointer}, data)" for operation in (*INTEGER_ATOMICS, "exchange")]
            choices.append(f"({{ auto at = {pointer}; COMPARE_AND_SWAP(at, ({kind})(*at ^ (hash & 1)), data); }})")
            if kind[0] == "u":
                wrap = f"__builtin_amdgcn_atomic_{self.random.choice(('inc', 'dec'))}{kind[1:]}"
                choices.append(f'{wrap}(({kind} *){pointer}, data, __ATOMIC_RELAXED, "workgroup")')
            call = self.random.choice(choices)
        used = f"hash = mix(hash, fold({call}))" if self.random.random() < 0.6 else call
        return f"{{ {kind} data = {self.value(kind)}; {used}; }}"

    def packed_atomic(self):
        if not self.machine.target.startswith(("gfx94", "gfx95", "gfx12")):
            return self.atomic()
        call = (
            f"__builtin_amdgcn_ds_atomic_fadd_v2f16(&AT(f16x2, 4, LDS, {self.own_address(4)}), {self.value('f16x2')})"
        )
        return f"{{ u32 old = fold({call}); hash = mix(hash, old); }}"

    def out_of_range(self):
        kind = self.random.choice(("u8", "u32", "u64", "u128"))
        beyond = self.random.choice((self.size + 2048, 1 << 20, 1 << 30, -8192 % 2**32))
        address = f"lds(in_vgpr(hash & 16 ? own : {beyond}u + t * 16))"
        if self.random.random() < 0.5:
            return f"hash = mix(hash, fold(AT({kind}, {SIZES[kind]}, LDS, {address})));"
        return f"{{ {kind} data = {self.value(kind)}; AT({kind}, {SIZES[kind]}, LDS, {address}) = data; }}"

    def other_memory(self):
        return self.random.choice(
            (
                f"hash += in[hash % {INPUT_WORDS}];",
                f"hash += in[zero + {self.random.randrange(INPUT_WORDS)}];",
                "hash += module_table[hash & 15];",
                "out[2] = hash;",
                f"{{ u32 early = in[t + {self.random.randrange(96)}]; {self.loads()} hash ^= early; }}",
            )
        )

    def call(self):
        if self.pressure:
            return self.loads()
        choices = ["swap_word(own, hash)", "rotate_cell(own, hash)", "add_through_generic(generic(lds(own)), hash)"]
        choices += ["functions[hash >> 9 & 1](own, hash)", "functions[zero](own, hash)"] * self.pointer_calls
        return f"hash = mix(hash, {self.random.choice(choices)});"

    def simple(self):
        return self.pick(
            *(5, self.loads, 4, self.stores, 1, self.half, 3, self.atomic, 0.3, self.packed_atomic),
            *(0.7, self.out_of_range, 1.5, self.other_memory, 0.7, self.call),
        )

    def several(self, depth):
        return " ".join(self.statement(depth + 1) for _ in range(self.random.randint(1, 2)))

    def statement(self, depth=0):
        condition = self.random.choice(("hash & 32", "hash % 7 == 0", "t < 5", "t & 32", "blockIdx.x & 1", "zero"))
        count = self.random.choice(("hash % 3", "t % 3", "zero + 2"))
        return self.pick(
            *(6 + 12 * depth, self.simple),
            *(1, lambda: f"if ({condition}) {{ {self.several(depth)} }}"),
            *(1, lambda: f"if ({condition}) {{ {self.several(depth)} }} else {{ {self.several(depth)} }}"),
            *(1, lambda: f'_Pragma("nounroll") for (u32 n = {count}; n; n--) {{ {self.several(depth)} }}'),
        )

    def held_registers(self):
        """The ranges that the compiler is kept out of. They reach so far that the descriptor has no room to grow."""
        roomy = self.launch_bound < 1024 or not (self.machine.cdna or self.machine.cu_mode)
        ends = {"v": 256 if roomy else 128, "s": 102 if self.machine.cdna else 106}
        return [(file, COMPILER_REGISTERS[file], ends[file]) for file in self.pressure]

    def for_held_registers(self, statements, operands):
        settle = "s_nop 7\\n" + ("" if self.machine.cdna else "s_waitcnt_depctr 0\\n")
        return " ".join(
            f'asm volatile("{settle}n = {first}\\n.rept {end - first}\\n{statements[file]}\\n'
            f'n = n + 1\\n.endr\\n{settle}"'
            f' : {operands} : "scc", "{file}{end - 1}");'
            for file, first, end in self.held_registers()
        )

    def pressure_code(self):
        """Attributes, and code for the kernel's start and end, that keep nearly every register live in between."""
        attributes = "".join(
            f" __attribute__((amdgpu_num_{file}gpr({count // (2 if file == 'v' and self.machine.cdna else 1)})))"
            for file, count, _ in self.held_registers()
        )
        fill = {"v": "v_xor_b32 v[n], n, %0", "s": "s_xor_b32 s[n], n, %1"}
        digest = {file: f"v_xad_u32 %0, {file}[n], n & 63, %0" for file in "vs"}
        start = self.for_held_registers(fill, ': "v"(hash), "s"(zero)')
        end = self.for_held_registers(digest, '"+v"(hash) :')
        for file in self.pressure:
            for index in range(self.random.randrange(8, COMPILER_REGISTERS[file])):
                name = f"{file}_value{index}"
                pin = f'asm volatile(NOTHING : "+{file}"({name}));'
                start += f" u32 {name} = {'t' if file == 'v' else 'zero'} + {index}; {pin}"
                end += f" {pin} hash = hash * 3 + {name};"
        return attributes, start, end

    def own_phase(self):
        step = self.random.choice((1, 1, 7, 11))
        yield f"own = origin + (t * {step} + {self.random.randrange(self.threads)}) % {self.threads} * {self.cell};"
        for _ in range(self.random.randint(1, 3)):
            yield self.statement()

    def reading_phase(self):
        for kind in self.random.choices(list(SIZES), k=self.random.randint(1, 3)):
            size = 16 if kind == "u96" else SIZES[kind]
            yield f"hash = mix(hash, fold(AT({kind}, {size}, LDS, {self.any_address(size)})));"
        if self.threads % self.machine.wave == 0:
            yield self.random.choice(("", "hash += __builtin_amdgcn_ds_bpermute(hash & 124, hash);"))
            if self.machine.target == "gfx950":
                read = f"__builtin_amdgcn_ds_read_tr16_b64_v4i16((LDS i16x4 *)({self.any_address(8)}))"
                yield f"hash = mix(hash, fold(__builtin_bit_cast(u64, {read})));"

    def contended_phase(self):
        kind, operation = self.random.choice(("u32", "i32", "u64")), self.random.choice(INTEGER_ATOMICS)
        pointer = f"(LDS {kind} *)({self.any_address(int(kind[1:]) // 8)})"
        yield f"{{ {kind} data = {self.value(kind)}; ATOMIC({operation}, {pointer}, data); }}"

    def direct_phase(self):
        if not self.machine.target.startswith(("gfx9", "gfx10")) or self.size > 1 << 16:
            yield from self.reading_phase()
            return
        wave, row = self.machine.wave, self.random.randrange(self.rows) * self.row_stride
        offset = 4 * self.random.randrange(self.threads * (self.cell - 4) // 4)
        where = f"lds(__builtin_amdgcn_readfirstlane(origin + {row + offset} + t / {wave} * {4 * wave}))"
        source = f"(__attribute__((address_space(1))) u32 *)in + hash % {INPUT_WORDS}"
        yield f"__builtin_amdgcn_global_load_lds({source}, {where}, 4, 0, 0);"
        yield 'asm volatile("s_waitcnt vmcnt(0)" ::: "memory");'

    def phase(self):
        kinds = (5, self.own_phase, 2, self.reading_phase, 1, self.contended_phase, 0.5, self.direct_phase)
        return "\n".join(("__syncthreads();", *self.pick(*kinds)))

    def body(self):
        parts = [self.phase() for _ in range(self.random.randint(1, 3))]
        if self.random.random() < 0.15:
            turn = f"{self.phase()} {self.phase()} finish_lds();"
            parts.append(f'_Pragma("nounroll") for (u32 n = zero + 2; n; n--) {{ {turn} }}')
        if self.random.random() < 0.15 and self.threads > self.machine.wave:
            leaves = f"__builtin_amdgcn_readfirstlane(t) {self.random.choice(('<', '>='))} {self.machine.wave}"
            parts.append(f"__syncthreads(); if ({leaves}) {{ out[0] = hash; return; }}")
        return "\n".join(parts)

    def kernel(self):
        pieces = [row * self.row_stride + offset for row in range(self.rows) for offset in range(0, self.cell, 16)]
        fixed = f"__shared__ __attribute__((aligned(16))) char fixed[{self.static}];"
        attributes, hold, release = self.pressure_code()
        source = f"""
KERNEL __launch_bounds__({self.launch_bound}){attributes}
{self.name}(u32 *all_out, const u32 *in, u32 zero) {{
{fixed + ' asm volatile(NOTHING :: "s"(ADDRESS_OF(fixed)));' if self.static else ""}
const u32 t = threadIdx.x, origin = ADDRESS_OF({"fixed" if self.static else "dynamic"}) + {self.start};
u32 *out = all_out + (blockIdx.x * {self.threads} + t) * {OUTPUT_WORDS};
u32 hash = mix(blockIdx.x, t + 1), own = origin + t * {self.cell}, cells = 0;
u128 private_cell = make<u128>(t);
{hold}
{" ".join(f"AT(u128, 16, LDS, lds(own) + {piece}) = make<u128>(hash * {2 * piece + 3});" for piece in pieces)}
{self.body()}
__syncthreads();
own = origin + t * {self.cell};
{" ".join(f"cells = mix(cells, fold(AT(u128, 16, LDS, lds(own) + {piece})));" for piece in pieces)}
{release}
out[0] = hash;
out[1] = cells;
}}"""
        return Kernel(self.name, source, self.random.choice((1, 2, 2, 3)), self.threads, self.size - self.static)
