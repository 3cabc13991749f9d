"""The pytest plugin: lifts the skips that the shim makes needless, and reports which tests were emulated."""

from types import ModuleType

from ..patching import Patch


def install(config: ModuleType, patch: Patch) -> None:
    # Neither PYTEST_PLUGINS nor an entry point: a Python that cannot import the companion would see those.
    patch.set(config, "default_plugins", (*config.default_plugins, f"{__name__}.plugin"))
