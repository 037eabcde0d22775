"""Treadle, a tensor compiler and runtime. Run a JAX script on it with JAX_PLATFORMS=treadle."""

from treadle._export import export
from treadle._library import COMMAND_PATH, LIBRARY_PATH, library, plugin_path
from treadle._report import Report, explain, profile

__all__ = ["COMMAND_PATH", "LIBRARY_PATH", "Report", "__version__", "explain", "export", "plugin_path", "profile"]
__version__: str = library.treadle_version().decode()
