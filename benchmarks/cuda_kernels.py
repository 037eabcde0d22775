#!/usr/bin/env python3
"""Times CUDA stencils on Treadle's CPU target, beside the same stencils in jax.numpy on Treadle, in ms."""

import os
import timeit

import numpy as np

os.environ["JAX_PLATFORMS"] = "treadle"

import jax

import treadle

ROUNDS = 40

# Each leaves the edge of its array as it is.
SOURCE = """
__global__ void heat_2d(const float* u, float* out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * N + x;
  if (x >= N || y >= N) return;
  float next = u[i];
  if (x > 0 && x < N - 1 && y > 0 && y < N - 1) next += 0.1f * (u[i - N] + u[i + N] + u[i - 1] + u[i + 1] - 4 * u[i]);
  out[i] = next;
}

__global__ void heat_2d_tiled(const float* u, float* out) {
  __shared__ float tile[10][34];
  int tx = threadIdx.x + 1, ty = threadIdx.y + 1;
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, i = y * N + x;
  tile[ty][tx] = u[i];
  if (tx == 1 && x > 0) tile[ty][0] = u[i - 1];
  if (tx == 32 && x < N - 1) tile[ty][33] = u[i + 1];
  if (ty == 1 && y > 0) tile[0][tx] = u[i - N];
  if (ty == 8 && y < N - 1) tile[9][tx] = u[i + N];
  __syncthreads();
  float next = tile[ty][tx];
  if (x > 0 && x < N - 1 && y > 0 && y < N - 1)
    next += 0.1f * (tile[ty - 1][tx] + tile[ty + 1][tx] + tile[ty][tx - 1] + tile[ty][tx + 1] - 4 * next);
  out[i] = next;
}

__global__ void heat_3d(const float* u, float* out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z;
  int i = (z * N + y) * N + x;
  float next = u[i];
  if (x > 0 && x < N - 1 && y > 0 && y < N - 1 && z > 0 && z < N - 1)
    next += 0.1f * (u[i - N * N] + u[i + N * N] + u[i - N] + u[i + N] + u[i - 1] + u[i + 1] - 6 * u[i]);
  out[i] = next;
}
"""

# The kernel, the size along each axis, and the block.
CASES = [
    ("heat_2d", 2048, (32, 8)),
    ("heat_2d", 2000, (16, 16)),
    ("heat_2d", 2048, (256, 1)),
    ("heat_2d", 512, (32, 8)),
    ("heat_2d_tiled", 2048, (32, 8)),
    ("heat_3d", 192, (64, 4, 1)),
]


def heat(u):
    inner = (slice(1, -1),) * u.ndim
    sides = slice(None, -2), slice(2, None)
    around = sum(u[(*inner[:axis], side, *inner[axis + 1 :])] for axis in range(u.ndim) for side in sides)
    return u.at[inner].add(0.1 * (around - 2 * u.ndim * u[inner]))


def milliseconds(function, *args):
    return 1e3 * timeit.timeit(lambda: jax.block_until_ready(function(*args)), number=1)


def measure(name, size, block):
    u = jax.device_put(np.random.default_rng(0).standard_normal((size,) * len(block), np.float32))
    grid = [-(-size // threads) for threads in block]
    kernel = treadle.cuda_call(SOURCE, name, grid=grid, block=block, out_shape=u, flags=[f"-DN={size}"])
    sides = jax.jit(kernel), jax.jit(heat)
    np.testing.assert_allclose(sides[0](u), sides[1](u), atol=1e-5)
    best = np.min([[milliseconds(side, u) for side in sides] for _ in range(ROUNDS)], axis=0)
    return *best, best[0] / best[1]


def main():
    print(f"{'':40}{'CUDA kernel':>15}{'jax.numpy':>15}{'ratio':>15}")
    for name, size, block in CASES:
        label = f"{name} {size}, blocks {'x'.join(map(str, block))}"
        print(f"{label:40}" + "".join(f"{figure:15.2f}" for figure in measure(name, size, block)))


if __name__ == "__main__":
    main()
