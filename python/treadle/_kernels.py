"""Puts a user's kernel into a JAX program, as the custom call that support/user_kernel.h describes."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import source_info_util

Sizes = int | Sequence[int]

# So that an error names the line that called the kernel.
source_info_util.register_exclusion(os.path.dirname(__file__) + os.sep)


def launch_sizes(sizes: Sizes) -> np.ndarray:
    return np.array([operator.index(size) for size in np.atleast_1d(sizes)], np.int64)


def shape_of(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)  # type: ignore[no-untyped-call]


def call_kernel(
    target: str,
    arrays: Sequence[Any],
    out_shape: Any,
    input_output_aliases: Mapping[int, int],
    zeroed_outputs: bool,
    **attributes: Any,
) -> Any:
    """The kernel gets `arrays`, and then each output that is not one of them. Under vmap it is launched in a loop."""
    outputs, structure = jax.tree.flatten(out_shape)
    outputs = [shape_of(output) for output in outputs]
    operands, aliases = list(arrays), dict(input_output_aliases)
    for position, output in enumerate(outputs):
        if zeroed_outputs and position not in aliases.values():
            aliases[len(operands)] = position
            operands.append(jnp.zeros(output.shape, output.dtype))
    call = jax.ffi.ffi_call(target, outputs, input_output_aliases=aliases, vmap_method="sequential")
    return jax.tree.unflatten(structure, call(*operands, **attributes))
