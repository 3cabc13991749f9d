"""Starts the companion. librocshim.so shows every Python that starts this folder in front of PYTHONPATH.

No Python may notice: this parses under any version, hands over to the `sitecustomize` that it hides, and leaves
only an import hook behind.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))

if sys.version_info >= (3, 10):  # noqa: UP036 - older interpreters come here too
    try:
        import _frozen_importlib
        import _frozen_importlib_external

        _parent = os.path.dirname(os.path.realpath(_here))  # a folder with a colon comes as /proc/self/fd/N
        _spec = _frozen_importlib_external.PathFinder.find_spec("rocshim_companion", [_parent])
        assert _spec and _spec.loader
        sys.modules[_spec.name] = _frozen_importlib.module_from_spec(_spec)
        _spec.loader.exec_module(sys.modules[_spec.name])
    except Exception:
        sys.modules.pop("rocshim_companion", None)

sys.path[:] = [_folder for _folder in sys.path if os.path.abspath(_folder) != _here]
_this = sys.modules.pop(__name__)
try:
    import sitecustomize  # noqa: F401
except ImportError as _error:
    sys.modules[__name__] = _this
    if getattr(_error, "name", __name__) != __name__:
        raise
