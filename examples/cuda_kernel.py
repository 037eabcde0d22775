"""Calls a CUDA kernel from JAX, with or without a GPU: JAX_PLATFORMS=treadle python examples/cuda_kernel.py"""

import jax
import jax.numpy as jnp

import treadle

SOURCE = """
// One block for each row.
__global__ void log_sum_exp(const float* x, int columns, float* out) {
  __shared__ float of_warp[4];
  float sum = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) sum += expf(x[blockIdx.x * columns + i]);
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = logf(of_warp[0] + of_warp[1] + of_warp[2] + of_warp[3]);
}
"""


def log_sum_exp(x):
    rows, columns = x.shape
    out = jax.ShapeDtypeStruct((rows,), x.dtype)
    return treadle.cuda_call(SOURCE, "log_sum_exp", grid=rows, block=128, out_shape=out)(x, columns)


x = jax.random.normal(jax.random.key(0), (4, 50, 300), jnp.float32)
from_kernel = jax.jit(jax.vmap(log_sum_exp))(x)
print(f"largest difference from jax.nn: {jnp.abs(from_kernel - jax.nn.logsumexp(x, axis=-1)).max():.1e}")
