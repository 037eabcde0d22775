#!/usr/bin/env python3
"""Times Triton kernels on Treadle's CPU target, beside jax.numpy on Treadle and Triton's own interpreter, in ms."""

import os
import subprocess
import sys
import timeit
from functools import partial

import numpy as np

os.environ["JAX_PLATFORMS"] = "treadle"

import jax
import jax.numpy as jnp
import triton
import triton.language as tl
from triton.runtime.interpreter import GridExecutor

import treadle

ROUNDS = 100


@triton.jit
def softmax(x, out, columns, WIDTH: tl.constexpr):
    at = tl.arange(0, WIDTH)
    row = tl.program_id(0) * columns + at
    values = tl.load(x + row, at < columns, -float("inf"))
    weights = tl.exp(values - tl.max(values, 0))
    tl.store(out + row, weights / tl.sum(weights, 0), at < columns)


@triton.jit
def matmul(a, b, out, size: tl.constexpr, TILE: tl.constexpr, STEP: tl.constexpr):
    i = tl.program_id(1) * TILE + tl.arange(0, TILE)[:, None]
    j = tl.program_id(0) * TILE + tl.arange(0, TILE)[None, :]
    k = tl.arange(0, STEP)
    left, right = a + i * size + k[None, :], b + k[:, None] * size + j
    total = tl.zeros((TILE, TILE), tl.float32)
    for done in range(0, size, STEP):
        rows = tl.load(left, (i < size) & (k[None, :] < size - done), 0.0)
        columns = tl.load(right, (k[:, None] < size - done) & (j < size), 0.0)
        total = tl.dot(rows, columns, total, input_precision="ieee")
        left += STEP
        right += STEP * size
    tl.store(out + i * size + j, total, (i < size) & (j < size))


def softmax_case(rows, columns):
    constants = {"columns": columns, "WIDTH": triton.next_power_of_2(columns)}
    return f"softmax {rows}x{columns}", softmax, (rows,), constants, [(rows, columns)], jax.nn.softmax


def matmul_case(size, tile, step):
    grid, constants = (triton.cdiv(size, tile),) * 2, {"size": size, "TILE": tile, "STEP": step}
    return f"matmul {size}, tiles {tile}x{tile}x{step}", matmul, grid, constants, [(size, size)] * 2, jnp.matmul


CASES = [softmax_case(1024, 1024), softmax_case(1024, 781), matmul_case(512, 64, 32), matmul_case(1000, 128, 64)]


class HostArray:
    """What Triton's interpreter asks of a torch tensor."""

    def __init__(self, array):
        self.dtype, self.data_ptr = array.dtype, lambda: array.ctypes.data


class OnHost(GridExecutor):
    """Triton's interpreter, without its copies from and to a GPU."""

    def _init_args_hst(self, args, kwargs):
        return args, kwargs

    def _restore_args_dev(self, *_):
        pass


def milliseconds(function, *args, **keywords):
    return 1e3 * timeit.timeit(lambda: jax.block_until_ready(function(*args, **keywords)), number=1)


def make_inputs(shapes):
    return [np.random.default_rng(i).standard_normal(shape, np.float32) for i, shape in enumerate(shapes)]


def check(out, expected):
    np.testing.assert_allclose(out, expected, atol=1e-5 * expected.max())


def time_interpreter(kernel, grid, constants, shapes, plain):
    arrays = make_inputs(shapes)
    out = np.empty_like(arrays[0])
    time = milliseconds(OnHost(kernel.rewrite(), kernel.arg_names, grid), *map(HostArray, [*arrays, out]), **constants)
    check(out, plain(*arrays))
    return time


def time_treadle(kernel, grid, constants, shapes, plain):
    arrays = jax.device_put(make_inputs(shapes))
    call = partial(treadle.triton_call, kernel=kernel, grid=grid, out_shape=arrays[0], **constants)
    sides = jax.jit(call), jax.jit(plain)
    check(*(side(*arrays) for side in sides))
    return np.min([[milliseconds(side, *arrays) for side in sides] for _ in range(ROUNDS)], axis=0)


def main():
    # Triton chooses between its interpreter and its compiler when it is imported, so each gets a process.
    if os.environ.get("TRITON_INTERPRET"):
        print(*(time_interpreter(*case) for _, *case in CASES))
        return
    interpreted = subprocess.check_output([sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"})
    print(f"{'':32}{'Triton kernel':>15}{'jax.numpy':>15}{'ratio':>15}{'interpreter':>15}")
    for (name, *case), slow in zip(CASES, interpreted.split()):
        kernel, plain = time_treadle(*case)
        print(f"{name:32}" + "".join(f"{figure:15.2f}" for figure in (kernel, plain, kernel / plain, float(slow))))


if __name__ == "__main__":
    main()
