"""usage: patch_probe.py MODULE   Applies the companion's patch for MODULE to it, whole and damaged in each way.

It runs under the shim, needs no GPU, and imports nothing of the tests: the JAX rig runs it too.
"""

import contextlib
import importlib
import inspect
import io
import sys
import types

import rocshim_companion
from rocshim_companion import patching


class Spy(patching.Patch):
    """Notes what a patch wraps and expects."""

    wrapped, expected, changed = [], [], []

    def wrapper(self, original, handler, reads=()):
        self.wrapped.append((original, reads))
        return super().wrapper(original, handler, reads)

    def expect(self, owner, *attributes):
        self.expected.extend((owner, name.partition(".")[0]) for name in attributes)
        super().expect(owner, *attributes)

    def set(self, owner, key, value):
        self.changed.append((owner, key))
        super().set(owner, key, value)


def state(module):
    """Whatever a patch could have changed."""
    tables = [vars(module), *(patching._entries(owner) for owner, _ in Spy.changed)]
    if mlir := sys.modules.get("jax._src.interpreters.mlir"):
        tables.append(mlir._platform_specific_lowerings["rocm"])
    return [{key: id(value) for key, value in table.items()} for table in tables]


@contextlib.contextmanager
def replaced(owner, key, value=None):
    store = dict.__setitem__ if isinstance(owner, dict) else setattr
    before = patching._entries(owner)[key]
    store(owner, key, value) if value else (dict.__delitem__ if isinstance(owner, dict) else delattr)(owner, key)
    yield
    store(owner, key, before)


def check_steps_aside(name, module):
    before = state(module)
    with contextlib.redirect_stderr(io.StringIO()) as log:
        patching.apply(name, module)
    assert patching.took_hold[name] is False
    assert log.getvalue().count(f"left {module.__name__} unchanged") == 1
    assert state(module) == before


def check_forwards(name, original, reads):
    """Each parameter by keyword where that is allowed, and one that a later version might add."""
    parameters = inspect.signature(original).parameters.values()
    named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]

    def later_version(*args, **keywords):
        return later_version.__signature__.bind(*args, **keywords).arguments

    added = inspect.Parameter("added", inspect.Parameter.KEYWORD_ONLY, default=0)
    later_version.__signature__ = inspect.Signature([*named, added])
    given = {each.name: object() for each in [*named, added]}
    wrapper = patching.Patch(name, "").wrapper(later_version, lambda call: (call(), [call[n] for n in reads]), reads)
    assert wrapper(**given) == (given, [given[each] for each in reads])


def main(target):
    name = rocshim_companion.PATCHES.pop(target)
    module = importlib.import_module(target)
    install = importlib.import_module(f"rocshim_companion.{name}").install

    patching.took_hold[name] = True
    install(module, patch := Spy(name, target))
    patch.undo.close()
    for owner, key in Spy.changed:
        if callable(original := patching._entries(owner)[key]):
            assert any(original is wrapped for wrapped, _ in Spy.wrapped), f"{key} is replaced, not wrapped"
    for original, reads in Spy.wrapped:
        check_forwards(name, original, reads)

    check_steps_aside(name, types.ModuleType(target))
    for owner, key in {(id(owner), key): (owner, key) for owner, key in Spy.changed + Spy.expected}.values():
        if key in patching._entries(owner):
            with replaced(owner, key):
                check_steps_aside(name, module)
    for owner, key in Spy.changed:
        if any(reads for original, reads in Spy.wrapped if original is patching._entries(owner)[key]):
            with replaced(owner, key, lambda renamed: None):
                check_steps_aside(name, module)

    before = state(module)
    patching.apply(name, module)
    assert patching.took_hold[name] is True
    print("changed" if state(module) != before else "not needed")


if __name__ == "__main__":
    main(sys.argv[1])
