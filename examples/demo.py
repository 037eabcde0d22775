"""Runs two ordinary JAX programs on Treadle and on XLA, side by side in one process.

A script of your own needs none of this ceremony: run it with JAX_PLATFORMS=treadle.
"""

import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_platforms", "treadle,cpu")


def diffuse(heat):
    """200 steps of the heat equation on a torus."""

    def step(_, u):
        around = sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1))
        return u + 0.2 * (around - 4 * u)

    return lax.fori_loop(0, 200, step, heat)


def swing(start):
    """20,000 steps of a damped pendulum."""

    def step(state, _):
        angle, speed = state
        speed -= 1e-3 * (jnp.sin(angle) + 0.1 * speed)
        return jnp.stack([angle + 1e-3 * speed, speed]), angle

    return lax.scan(step, start, length=20_000)[1]


def timed(action):
    start = time.perf_counter()
    result = jax.block_until_ready(action())
    return 1e3 * (time.perf_counter() - start), result


def measure(function, argument, backend):
    """Milliseconds to compile and to run, and the result."""
    argument = jax.device_put(argument, jax.devices(backend)[0])
    jax.block_until_ready(argument + 1)  # Each back end starts up on its first program.
    compile_time, compiled = timed(jax.jit(function).lower(argument).compile)
    runs = [timed(lambda: compiled(argument)) for _ in range(7)]
    return compile_time, statistics.median(run_time for run_time, _ in runs), np.asarray(runs[0][1])


def main():
    heat = np.random.default_rng(0).random((512, 512), np.float32)
    print(f"{'':10}{'compile, ms':>20}{'run, ms':>20}\n{'':10}" + f"{'XLA':>10}{'Treadle':>10}" * 2)
    for function, argument in (diffuse, heat), (swing, np.float32([2, 0])):
        xla, ours = (measure(function, argument, backend) for backend in ("cpu", "treadle"))
        np.testing.assert_allclose(ours[2], xla[2], atol=1e-3)
        print(f"{function.__name__:10}{xla[0]:10.1f}{ours[0]:10.1f}{xla[1]:10.2f}{ours[1]:10.2f}")
    print("The results agree.")


if __name__ == "__main__":
    main()
