"""The packages that choose their tiles by the LDS size, and so are shown the real one."""

from types import FrameType

# vLLM and SGLang carry copies of flash-linear-attention.
CHOOSERS = {"fla", "pyopencl", "sglang", "torch", "vllm"}


def is_chooser(caller: FrameType) -> bool:
    """What a package offers for testing asks in order to skip."""
    package, *inner = str(caller.f_globals.get("__name__")).split(".")
    return package in CHOOSERS and not {"test", "tests", "testing"}.intersection(inner)
