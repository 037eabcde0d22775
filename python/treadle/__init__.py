"""Treadle, a tensor compiler and runtime. Run a JAX script on it with JAX_PLATFORMS=treadle."""

from treadle._library import COMMAND_PATH, LIBRARY_PATH, library

__all__ = ["COMMAND_PATH", "LIBRARY_PATH", "__version__"]
__version__: str = library.treadle_version().decode()
