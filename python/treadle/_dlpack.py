"""The `copy` argument of `from_dlpack`, which jaxlib does not pass on to a plugin.

The plugin shares a tensor's memory if it is row-major and aligned to its elements, and copies it otherwise. That is
the meaning of `copy=None`, and the other two are built on it here.
"""

import ctypes
from typing import Any

import jax.numpy as jnp
from jaxlib import _jax

from treadle import _capsule

# Where DLPack keeps a DLTensor in each kind of capsule, and the two parts of the data's address in a DLTensor.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_ADDRESS_OFFSETS = 0, 40


def honour_copy_argument() -> None:
    original = _jax.dlpack_managed_tensor_to_buffer

    def to_array(capsule: Any, device: Any, stream: Any, copy: bool | None = None, *rest: Any) -> Any:
        source = _data_address(capsule)
        array = original(capsule, device, stream, None, *rest)
        if copy is None or array.size == 0 or copy == (array.unsafe_buffer_pointer() != source):
            return array
        if copy:
            return jnp.array(array, copy=True).block_until_ready()
        raise ValueError(
            "Specified input which requires a copy, since it is not row-major or not aligned to its elements. "
            "Pass copy=None or copy=True."
        )

    _jax.dlpack_managed_tensor_to_buffer = to_array


def _data_address(capsule: Any) -> int | None:
    offset = _TENSOR_OFFSETS.get(_capsule.name(capsule))
    if offset is None:
        return None  # jaxlib says what is wrong with it.
    tensor = _capsule.address(capsule) + offset
    return sum(ctypes.c_uint64.from_address(tensor + field).value for field in _ADDRESS_OFFSETS)
