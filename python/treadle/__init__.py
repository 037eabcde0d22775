"""Treadle, a tensor compiler and runtime. Run a JAX script on it with JAX_PLATFORMS=treadle."""

import importlib
from typing import TYPE_CHECKING, Any

from treadle._export import export
from treadle._library import COMMAND_PATH, LIBRARY_PATH, library, plugin_path
from treadle._report import Report, explain, profile

if TYPE_CHECKING:
    from treadle._cuda import cuda_call
    from treadle._triton import triton_call

__all__ = [
    "COMMAND_PATH",
    "LIBRARY_PATH",
    "Report",
    "__version__",
    "cuda_call",
    "explain",
    "export",
    "plugin_path",
    "profile",
    "triton_call",
]
__version__: str = library.treadle_version().decode()

# These import JAX, which the command line does not need, so they load when they are first used.
_MODULES = {"cuda_call": "treadle._cuda", "triton_call": "treadle._triton"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'treadle' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
