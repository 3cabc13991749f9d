"""The pytest plugin: lifts the skips that the shim makes needless, and reports which tests were emulated."""

from types import ModuleType


def install(config: ModuleType) -> None:
    # Neither PYTEST_PLUGINS nor an entry point: a Python that cannot import the companion would see those.
    config.default_plugins += (f"{__name__}.plugin",)  # type: ignore[attr-defined]
