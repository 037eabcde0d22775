"""Reads Python's capsules, in which jaxlib passes C pointers."""

import ctypes
from typing import Any

name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def address(capsule: Any) -> int:
    """Zero for None."""
    return 0 if capsule is None else int(_pointer(capsule, name(capsule)))
