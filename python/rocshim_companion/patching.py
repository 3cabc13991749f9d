"""Applies a patch whole or not at all, and remembers which.

A patch is a module with `install(target, patch)`. It changes its target only through `patch`, so that any exception
puts everything back:

    def install(module, patch):
        patch.expect(module, "tl.uint32")

        @patch.wrap(module.TritonSemantic, "dot", reads=["input_precision"])
        def dot(call):
            return call(input_precision="ieee") if call["input_precision"] == "tf32" else call()
"""

import contextlib
import functools
import importlib
import inspect
import operator
import re
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from . import shim

# Library: the module that holds its version, and the first known version and the last (major, minor).
KNOWN_VERSIONS: dict[str, tuple[str, tuple[int, ...], tuple[int, int]]] = {
    "cupy": ("cupy", (13, 0), (14, 2)),
    "jax": ("jax.version", (0, 7), (0, 12)),
    "mosaic": ("jax.version", (0, 9, 1), (0, 11)),
    "pyopencl": ("pyopencl", (2024, 1), (2026, 99)),
    "torch": ("torch", (2, 8), (2, 14)),
    "triton": ("triton", (3, 6), (3, 9)),
    "pytest": ("_pytest", (7, 0), (9, 99)),
}

# By the patch's name, such as "triton.tf32". One whose target has not been imported is not here.
took_hold: dict[str, bool] = {}


class Call:
    """One call of a wrapped function. `call[NAME]` is an argument, however it was passed. `call()` runs the original
    with all of them as they were passed, and `call(NAME=VALUE)` with that one changed.

    A handler that misses a name has met another version of its target, and its patch steps aside. That holds only while
    the call can still end as it would without us: not once it is emulated or changed, or the original has raised.
    """

    def __init__(self, original: Callable[..., Any], signature: inspect.Signature, args: Any, keywords: Any) -> None:
        self.original, self.bound = original, signature.bind(*args, **keywords)
        self.args, self.keywords = args, keywords
        self.unpatched: Callable[[], Any] | None = functools.partial(original, *args, **keywords)

    def __getitem__(self, name: str) -> Any:
        return self.bound.arguments.get(name, self.bound.signature.parameters[name].default)

    def emulates(self, emulation: str) -> None:
        """Counts it. An error from here on is the caller's to see: the original may be silently wrong."""
        shim.count(emulation)
        self.unpatched = None

    def __call__(self, /, **changes: Any) -> Any:
        is_as_without_us, self.unpatched = self.unpatched and not changes, None
        args, parameters = list(self.args), self.bound.signature.parameters.values()
        positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        for index, name in enumerate(positional[: len(args)]):
            args[index] = changes.pop(name, args[index])
        result = self.original(*args, **{**self.keywords, **changes})
        self.unpatched = (lambda: result) if is_as_without_us else None
        return result


Handler = Callable[[Call], Any]


class Patch:
    def __init__(self, name: str, target: str) -> None:
        self.name, self.target = name, target
        self.undo = contextlib.ExitStack()

    def step_aside(self, error: Exception) -> None:
        if took_hold.get(self.name, True):
            shim.warn(f"the companion left {self.target} unchanged: {error!r}")
        took_hold[self.name] = False
        self.undo.close()

    def expect(self, owner: object, *attributes: str) -> None:
        """Names, dotted or not, that the patch will use only later."""
        operator.attrgetter(*attributes)(owner)

    def set(self, owner: Any, key: Any, value: object) -> None:
        """Replaces an item of a dictionary, or an attribute that a module or class has itself."""
        store = operator.setitem if isinstance(owner, dict) else setattr
        before = _entries(owner)[key]
        store(owner, key, value)
        self.undo.callback(store, owner, key, before)

    def wrapper(self, original: Callable[..., Any], handler: Handler, reads: Sequence[str] = ()) -> Callable[..., Any]:
        """A function with the signature of `original`, which must have the parameters that `handler` reads by name."""
        signature = inspect.signature(original)
        if missing := [name for name in reads if name not in signature.parameters]:
            raise TypeError(f"{getattr(original, '__name__', original)} has no parameter '{missing[0]}'")

        @functools.wraps(original)
        def forward(*args: Any, **keywords: Any) -> Any:
            try:
                call = Call(original, signature, args, keywords)
            except TypeError:
                call = None  # the original says best what is wrong with its arguments
            if call and took_hold[self.name]:
                try:
                    return handler(call)
                except (AttributeError, ImportError) as error:
                    if not call.unpatched:
                        raise
                    self.step_aside(error)
                return call.unpatched()
            return original(*args, **keywords)

        return forward

    def wrap(self, owner: Any, key: Any, reads: Sequence[str] = ()) -> Callable[[Handler], None]:
        """Decorates the handler that takes the calls of a function, a method, or a rule in a dictionary."""
        original = _entries(owner)[key]
        if isinstance(owner, type) and isinstance(original, (staticmethod, classmethod)):
            raise TypeError(f"{owner.__name__}.{key} is not a plain method")
        return lambda handler: self.set(owner, key, self.wrapper(original, handler, reads))


def _entries(owner: Any) -> Any:
    return owner if isinstance(owner, dict) else vars(owner)


def version(library: str, parts: int = 2) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", _version_text(library))[:parts]))


def _version_text(library: str) -> str:
    return str(getattr(sys.modules.get(KNOWN_VERSIONS[library][0]), "__version__", "of no version"))


@functools.cache
def is_known(library: str) -> bool:
    _, first, last = KNOWN_VERSIONS[library]
    if first <= version(library, len(first)) and version(library) <= last:
        return True
    if library == "mosaic":  # Pallas always imports it, and JAX itself refuses to use it on ROCm
        return False
    known = " to ".join(".".join(map(str, bound)) for bound in (first, last))
    shim.warn(f"{library} {_version_text(library)} is not a version that the companion knows ({known}): left unchanged")
    return False


def _may_use_rocm(library: str) -> bool:
    if library == "cupy":
        return bool(getattr(sys.modules.get("cupy_backends.cuda.api.runtime"), "is_hip", False))
    return library != "torch" or bool(getattr(sys.modules.get("torch.version"), "hip", None))


def apply(name: str, module: ModuleType) -> None:
    library = name.partition(".")[0]
    took_hold[name] = shim.is_loaded() and _may_use_rocm(library) and is_known(library)
    if not took_hold[name]:
        return
    patch = Patch(name, module.__name__)
    try:
        importlib.import_module(f".{name}", __package__).install(module, patch)
    except Exception as error:
        patch.step_aside(error)
