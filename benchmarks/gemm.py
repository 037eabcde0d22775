#!/usr/bin/env python3
"""Prints the best GFLOP/s of matrix products on Treadle, on XLA:CPU and in NumPy's BLAS.

For the figures of one core, run it under `taskset -c 0`. Small products are timed inside a loop, as each of them takes
less than a call from Python.
"""

import time
from functools import partial

import jax
import numpy as np
from jax import lax

jax.config.update("jax_platforms", "treadle,cpu")
jax.config.update("jax_enable_x64", True)

SQUARES = [(np.float32, n, n, n) for n in (64, 256, 1024)] + [(np.float64, 512, 512, 512)]
OTHERS = [(np.float32, *shape) for shape in ((128, 784, 784), (24, 2048, 2048), (1, 2048, 2048), (4096, 32, 32))]
FLOPS_PER_CALL = 2e8


def best_seconds(action, budget=0.5):
    times = []
    while len(times) < 5 or sum(times) < budget:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    time.sleep(0.2)  # Lets one side's threads stop spinning before the next side starts.
    return min(times)


@partial(jax.jit, static_argnums=2)
def in_jax(a, b, repeats):
    return lax.fori_loop(0, repeats, lambda _, a: a @ b, a)


def in_numpy(a, b, repeats):
    for _ in range(repeats):
        a = a @ b


def gflops(dtype, m, n, k):
    random = np.random.default_rng(0)
    a = random.standard_normal((m, k)).astype(dtype)
    b = np.linalg.qr(random.standard_normal((k, n)))[0].astype(dtype, order="C")  # Keeps the powers in range.
    repeats = max(int(FLOPS_PER_CALL / (2 * m * n * k)), 2)

    def on(backend):
        operands = jax.device_put((a, b), jax.devices(backend)[0])
        return best_seconds(lambda: in_jax(*operands, repeats).block_until_ready())

    seconds = on("treadle"), on("cpu"), best_seconds(lambda: in_numpy(a, b, repeats))
    return [2e-9 * m * n * k * repeats / each for each in seconds]


if __name__ == "__main__":
    print(f"{'type, m x n x k':28}{'Treadle':>9}{'XLA':>9}{'NumPy':>9}")
    for dtype, *shape in SQUARES + OTHERS:
        name = f"{dtype.__name__} {' x '.join(map(str, shape))}"
        print(f"{name:28}" + "".join(f"{figure:9.0f}" for figure in gflops(dtype, *shape)), flush=True)
