"""Random straight-line code in LLVM's machine IR, crowded into few registers so that it is full of hazards.

In a template, {v2} is a pair of VGPRs, {s1} an SGPR and {m} a lane mask. A trailing = repeats the last such register.
"""

import re
import subprocess

from tests.emu.isa import llvm
from tests.support import paths

MODE = "implicit $mode, implicit $exec"
EVERYWHERE = [
    "{v1} = V_MOV_B32_e32 {v1}, implicit $exec",
    "{v1} = V_MOV_B32_e32 {s1}, implicit $exec",
    "{v1} = V_AND_B32_e32 {v1}, {v1}, implicit $exec",
    f"{{v1}} = V_RCP_F32_e32 {{v1}}, {MODE}",
    f"{{v2}} = V_FMA_F64_e64 0, {{v2}}, 0, {{v2}}, 0, {{v2}}, 0, 0, {MODE}",
    "{v1} = V_DIV_FMAS_F32_e64 0, {v1}, 0, {v1}, 0, {v1}, 0, 0, implicit $mode, implicit $vcc, implicit $exec",
    "{m} = V_CMP_EQ_U32_e64 {v1}, {v1}, implicit $exec",
    "V_CMP_EQ_U32_e32 {v1}, {v1}, implicit-def $vcc, implicit $exec",
    "{v1} = V_CNDMASK_B32_e64 0, {v1}, 0, {v1}, {m}, implicit $exec",
    "{v1} = V_CNDMASK_B32_e32 {v1}, {v1}, implicit $vcc, implicit $exec",
    "{v1} = V_ADDC_U32_e32 {v1}, {v1}, implicit-def $vcc, implicit $vcc, implicit $exec",
    "{v1}, {m} = V_ADDC_U32_e64 {v1}, {v1}, {m}, 0, implicit $exec",
    "{s1} = V_READLANE_B32 {v1}, {s1}",
    "{s1} = V_READFIRSTLANE_B32 {v1}, implicit $exec",
    "{v1} = V_WRITELANE_B32 0, {s1}, {v1=}",
    "{s1} = S_MOV_B32 {s1}",
    "{s1} = S_MOV_B32 0",
    "$vcc = S_MOV_B64 0",
    "$exec_lo = S_MOV_B32 -1",
    "$m0 = S_MOV_B32 0",
    "S_SENDMSG 1, implicit $exec, implicit $m0",
    "{s1} = S_LOAD_DWORD_IMM {s2}, 0, 0",
    "{v1} = DS_READ_B32_gfx9 {v1}, 0, 0, implicit $exec",
    "DS_WRITE_B32_gfx9 {v1}, {v1}, 0, 0, implicit $exec",
    "{v1} = GLOBAL_LOAD_DWORD_SADDR {s2}, {v1}, 0, 0, implicit $exec",
    "GLOBAL_STORE_DWORDX4 {v2}, {v4}, 0, 0, implicit $exec",
    "{v1} = BUFFER_LOAD_DWORD{gfx12}_OFFEN {v1}, {s4}, {s1}, 0, 0, 0, implicit $exec",
    "S_SETREG_B32 {s1}, 1, implicit-def $mode, implicit $mode",
    "{s1} = S_GETREG_B32 1, implicit $mode",
]
CDNA = [
    "V_CMPX_EQ_U32_e32 {v1}, {v1}, implicit-def $vcc, implicit-def $exec, implicit $exec",
    "{v1} = V_MOV_B32_dpp {v1=}, {v1}, 1, 15, 15, 0, implicit $exec",
    "{v1} = V_MOV_B32_sdwa 0, {v1}, 0, 5, 0, 6, implicit $exec",
    "{v1} = V_DOT4C_I32_I8_e32 {v1_}, {v1_}, {v1=}, implicit $exec",
    f"{{v1}} = V_DOT2C_F32_F16_e32 {{v1_}}, {{v1_}}, {{v1=}}, {MODE}",
    "BUFFER_STORE_DWORDX4_OFFEN {v4}, {v1}, {s4}, 0, 0, 0, 0, implicit $exec",
    "{v1} = DS_READ_ADDTID_B32 0, 0, implicit $m0, implicit $exec",
]
FROM_GFX11 = [
    "V_CMPX_EQ_U32_nosdst_e32 {v1}, {v1}, implicit-def $exec, implicit $exec",
    "{v1} = V_PERMLANE64_B32 {v1}, implicit $exec",
    "V_NOP_e32 implicit $exec",
]
SPECIAL = {
    "gfx950": ["{v1}, {v1_} = V_PERMLANE16_SWAP_B32_e32 {v1=}, {v1_=}, implicit $exec"],
    "gfx1030": [
        "GLOBAL_ATOMIC_FMIN {v2}, {v1}, 0, 0, implicit $exec",
        "S_DENORM_MODE 0, implicit-def $mode, implicit $mode",
    ]
    * 4,
}
ELEMENT_BITS = {"F64": 64, "F32": 32, "XF32": 32, "F16": 16, "BF16": 16}


def mfma_templates(target):
    """One for each dense MFMA of the target but the mixed-format ones, from the rows of the op table."""
    sets = {"gfx90a": "CDNA|GFX90A", "gfx942": "CDNA|GFX94S|GFX942", "gfx950": "CDNA|GFX94S|GFX950"}[target]
    for row in (paths.ROOT / "emu/isa/ops/matrix.def").read_text().split("OP(")[1:]:
        shape = re.search(r"MATRIX\((\d+), (\d+), (\d+), (\d+), (\w+), \w+, (\w+), DENSE", row)
        if shape and re.search(sets, row) and shape[5] != "F8F6F4":
            m, n, k, blocks = map(int, shape.groups()[:4])
            inputs = m * k * blocks * ELEMENT_BITS.get(shape[5], 8) // 2048
            result = m * n * blocks * ELEMENT_BITS.get(shape[6], 32) // 2048
            name = re.findall(r"v_mfma\w+", row)[-1].upper()  # LLVM's own name is gfx90a's, where there is one
            if k * ELEMENT_BITS.get(shape[5], 8) * m // 2048 != 4 or shape[5] == "I8":
                name = re.sub(r"(X\d+)_(XF32|I8)$", r"\1\2" if inputs < 4 else r"\1_\2", name)
            yield f"{{v{result}}} = {name}_vgprcd_e64 {{v{inputs}_}}, {{v{inputs}_}}, {{v{result}}}, 0, 0, 0, {MODE}"


def templates(target, wave_size, random):
    if target.startswith("gfx9"):
        return EVERYWHERE + CDNA + SPECIAL.get(target, []) + 3 * random.sample(list(mfma_templates(target)), 2)
    if target == "gfx1030":
        return EVERYWHERE + SPECIAL[target]
    if wave_size == 64:
        return EVERYWHERE + FROM_GFX11 + 4 * [EVERYWHERE[2], "$exec = S_MOV_B64 -1"]
    inputs, suffix = (4, "_w32_twoaddr") if target == "gfx1201" else (8, "_twoaddr_w32")
    sources = f"8, {{v{inputs}_}}, 8, {{v{inputs}_}}, 8, {{v8=}}"
    wmma = f"{{v8}} = V_WMMA_F32_16X16X16_F16{suffix} {sources}, 0, 0, implicit $exec"
    return EVERYWHERE + FROM_GFX11 + 2 * [wmma]


def fill(template, target, wave_size, random):
    last = {}

    def register(match):
        file, width, key = match[1], int(match[2]), match[1] + match[2] + match[3]
        if not match[4]:
            first = random.choice((0, 0, 1, 2)) * (4 if file == "s" and width > 2 else min(width, 2))
            last[key] = "$" + "_".join(f"{file}gpr{index}" for index in range(first, first + width))
        return last[key]

    template = template.replace("{m}", f"{{s{wave_size // 32}}}").replace("{gfx12}", "_VBUFFER" * (target == "gfx1201"))
    return re.sub(r"\{([vs])(\d+)(_?)(=?)\}", register, template)


def sequences(target, wave_size, count, random):
    pools = (random.sample(pool := templates(target, wave_size, random), len(pool) // 3) for _ in range(count))
    return [[fill(random.choice(pool), target, wave_size, random) for _ in range(12)] for pool in pools]


def module(functions):
    body = "---\nname: f{}\nbody: |\n  bb.0:\n    {}\n    S_ENDPGM 0\n...\n"
    kernels = "".join(f"  define amdgpu_kernel void @f{index}() {{ ret void }}\n" for index in range(len(functions)))
    return f"--- |\n{kernels}...\n" + "".join(body.format(i, "\n    ".join(code)) for i, code in enumerate(functions))


def llc(target, wave_size, source, *flags):
    command = ["llc-22", f"-mtriple={llvm.TRIPLE}", f"-mcpu={target}", f"-mattr=+wavefrontsize{wave_size}", "-x=mir"]
    source = source.replace("$vcc_lo", "$vcc")  # llc does not read back what it prints for wave32
    done = subprocess.run([*command, *flags, "-o", "-"], input=source, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:2000]
    return done.stdout


def machine_code(target, wave_size, source):
    """Each function's bytes, with no pass run over it."""
    listing = llc(target, wave_size, source, "-start-after=branch-relaxation", "-show-mc-encoding")
    encodings = (re.findall(r"encoding: \[(.*)\]", text) for text in re.split(r"\nf\d+:", listing)[1:])
    return [bytes.fromhex("".join(parts).replace("0x", "").replace(",", "")) for parts in encodings]
