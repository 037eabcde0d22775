"""The native library. Its exports are in src/library/exports.cc."""

import ctypes
from pathlib import Path

LIBRARY_PATH = Path(__file__).resolve().with_name("libtreadle.so")
"""The compiler and the runtime."""

COMMAND_PATH = LIBRARY_PATH.with_name("bin") / "treadle"
"""The `treadle` command."""

library = ctypes.CDLL(str(LIBRARY_PATH))
library.treadle_version.restype = ctypes.c_char_p
library.treadle_leave_job.restype = None
library.treadle_register_ffi_handler.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p]
library.treadle_register_ffi_type.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
library.treadle_register_python_callback.argtypes = [ctypes.c_char_p, ctypes.c_void_p]


def plugin_path() -> str:
    """The PJRT plugin, for any framework that loads one. Its folder also has the C API's headers."""
    return str(LIBRARY_PATH)
