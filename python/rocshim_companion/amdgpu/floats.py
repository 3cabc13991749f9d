"""Functions of floats, and the 8-bit floats of OCP, which most chips lack or have in another form."""

from .builder import Builder
from .values import Value, intrinsic_suffix

# LLVM has the first as instructions. The others come from ROCm's math library, which is the more exact.
INTRINSICS = "fabs copysign sqrt fma floor ceil trunc round roundeven minimum maximum minnum maxnum".split()  # noqa: SIM905
LIBRARY = """acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf erfc exp exp2 expm1 fmod log log10 log1p log2 pow
    rsqrt sin sinh tan tanh""".split()  # noqa: SIM905
LIBRARY_PREFIX = "__ocml_"

# The bits of the fraction, the exponent's bias, and the largest finite number.
BYTE_FORMATS = {"e4m3": (3, 7, 448.0), "e5m2": (2, 15, 57344.0), "e2m1": (1, 1, 6.0)}


def function(builder: Builder, name: str, *arguments: Value) -> Value:
    type = arguments[0].type
    if arguments[0].bits == 16 and name not in ("fabs", "copysign") and (name, type) != ("fma", "half"):
        return builder.resize(function(builder, name, *(builder.resize(each, "float") for each in arguments)), type)
    if name in INTRINSICS:
        return builder.intrinsic(name, *arguments)
    return builder.call(type, f"{LIBRARY_PREFIX}{name}_{intrinsic_suffix(type)}", *arguments)


def flushed(builder: Builder, value: Value) -> Value:
    """A subnormal becomes the zero of its sign."""
    bits = builder.as_integer(value)
    exponent = bits & (builder.number(value.type, float("inf")).known or 0)
    sign = bits & 1 << value.bits - 1
    return builder.bitcast(builder.select(builder.compare("eq", exponent, 0), sign, bits), value.type)


def to_byte(builder: Builder, value: Value, format: str) -> Value:
    """From a float: to the nearest, with ties to even, and to the largest finite number past that."""
    fraction, bias, largest = BYTE_FORMATS[format]
    dropped = 23 - fraction
    size = builder.intrinsic("minnum", builder.intrinsic("fabs", value), largest)
    bits = builder.as_integer(size)
    normal = (bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1 - (127 - bias << 23))) >> dropped
    # The last place of this number is the smallest subnormal, so adding it rounds.
    shifter = builder.number("float", 2.0 ** (dropped + 1 - bias))
    subnormal = builder.as_integer(builder.binary("fadd", size, shifter)) - builder.as_integer(shifter)
    byte = builder.select(builder.compare("olt", size, 2.0 ** (1 - bias)), subnormal, normal)
    byte |= (builder.as_integer(value) >> 24) & 0x80
    return builder.resize(builder.select(builder.compare("ord", value, value), byte, 0x7F), "i8")


def from_byte(builder: Builder, byte: Value, format: str) -> Value:
    """To a half, which is exact."""
    wide = builder.resize(byte, "i16")
    if format == "e5m2":
        return builder.bitcast(wide << 8, "half")
    fraction, bias, _ = BYTE_FORMATS[format]
    scaled_down = builder.bitcast((wide & 0x80) << 8 | (wide & 0x7F) << 10 - fraction, "half")
    is_number = builder.compare("ne", wide & 0x7F, 0x7F)
    return builder.select(is_number, builder.binary("fmul", scaled_down, 2.0 ** (15 - bias)), float("nan"))
