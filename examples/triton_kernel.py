"""Calls a Triton kernel from JAX, with or without a GPU: JAX_PLATFORMS=treadle python examples/triton_kernel.py"""

import jax
import jax.numpy as jnp
import triton
import triton.language as tl

import treadle


@triton.jit
def rms_norm_kernel(x, weights, out, columns, WIDTH: tl.constexpr):
    at = tl.arange(0, WIDTH)
    row = tl.program_id(0) * columns + at
    values = tl.load(x + row, mask=at < columns, other=0.0)
    scale = tl.rsqrt(tl.sum(values * values) / columns + 1e-6)
    tl.store(out + row, values * scale * tl.load(weights + at, mask=at < columns), mask=at < columns)


def rms_norm(x, weights):
    rows, columns = x.shape
    width = triton.next_power_of_2(columns)
    return treadle.triton_call(x, weights, kernel=rms_norm_kernel, grid=rows, out_shape=x, columns=columns, WIDTH=width)


x = jax.random.normal(jax.random.key(0), (4, 50, 300))
weights = jnp.linspace(0.5, 1.5, 300)
from_kernel = jax.jit(jax.vmap(rms_norm, in_axes=(0, None)))(x, weights)
expected = x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6) * weights
print(f"largest difference from jax.numpy: {jnp.abs(from_kernel - expected).max():.1e}")
