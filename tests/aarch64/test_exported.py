"""Libraries exported for AArch64, under qemu-user, against XLA. `make test-aarch64` sets up what they need."""

import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

import treadle

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((67, 93)).astype(np.float32)
N = RANDOM.integers(-1000, 1000, (67, 93), np.int32)
EDGES = np.array([0, -0.0, 1.5, -2.5, 448, 465, 65520, 3e9, -3e9, 1e-7, np.inf, -np.inf, np.nan], np.float32)
NARROW = jnp.float16, jnp.bfloat16, jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.int8, jnp.int32, jnp.uint32
MATH = jnp.exp, jnp.sin, jnp.tanh, lax.erf, jnp.round, jnp.floor, lambda x: jnp.log(x * x), lambda x: jnp.fmod(x, 0.75)


def diffuse(x, steps):
    return lax.fori_loop(0, steps, lambda _, x: (jnp.roll(x, 1, 0) + jnp.pad(x[:, 1:], ((0, 0), (0, 1)))) / 2, x)


def factor(x):
    """A batch, since there is no LAPACK under the emulator."""
    matrices = x.reshape(-1, 9, 9)
    return jnp.linalg.cholesky(matrices @ matrices.mT + 9 * jnp.eye(9, dtype=x.dtype))


CASES = {
    "math": (lambda x: [f(y) for f in MATH for y in (x, x.astype(float))], X),
    "conversions": (lambda x: [x.astype(kind) for kind in NARROW] + [jnp.maximum(x, 1), jnp.sign(x)], EDGES),
    "integers": (lambda n: [n // 7, n % n.T[:1].T, n << (n & 7), lax.clz(n), jnp.cumsum(n, 1), n.astype("b") * 3], N),
    "reductions": (lambda x: [x.sum(0), x.max(1), x.argmin(1), jax.nn.softmax(x), (x > 0).any(0), x.T + 1], X),
    "products": (lambda x, n: [x @ x.T, x.astype(float).T @ x, x @ x[0], n @ n.T], X, N),
    "convolution": (lambda x: lax.conv(x.reshape(1, 3, 31, 67), x[:8, :27].reshape(8, 3, 3, 3), (1, 2), "SAME"), X),
    "indexing": (lambda x, n: [x[n[:, 0] % 67], jnp.zeros(50).at[n % 50].add(x), x[::-1, ::3]], X, N),
    "routines": (lambda x: [jnp.sort(x), lax.top_k(x, 5), jnp.fft.rfft(x), factor(x[:64, :81])], X),
    "control": (
        lambda x, i: lax.switch(i - 4, [jnp.abs, lambda x: diffuse(x, i), jnp.cos, jnp.exp, jnp.sin], x),
        X,
        np.int32(5),
    ),
    "random": (lambda seed: jax.random.bits(jax.random.key(seed), (1001,)), np.int32(3)),
    "threads": (lambda x: jnp.tanh(x[:, :, None] * x[0]).sum(0), X),
}


def run_emulated(folder, arguments, like):
    link = ["--target=aarch64-linux-gnu", "-fuse-ld=lld-22", "libf.so", "-Wl,-rpath,$ORIGIN", "-o", "main"]
    subprocess.run(["clang-22", Path(__file__).with_name("main.c"), *link], cwd=folder, check=True)
    sizes = [str(array.nbytes) for array in [*arguments, *like]]
    command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", folder / "main", str(len(arguments)), *sizes]
    done = subprocess.run(command, input=b"".join(array.tobytes() for array in arguments), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    offsets = np.cumsum([0] + [array.nbytes for array in like])
    return [np.frombuffer(done.stdout, a.dtype, a.size, at).reshape(a.shape) for a, at in zip(like, offsets)]


@pytest.mark.parametrize("name", CASES)
def test_results_agree(tmp_path, name):
    function, *arguments = CASES[name]
    treadle.export(function, *arguments, path=tmp_path / "libf.so", cpu="aarch64")
    expected = [np.asarray(leaf) for leaf in jax.tree.leaves(jax.jit(function)(*arguments))]
    for got, want in zip(run_emulated(tmp_path, arguments, expected), expected):
        if jnp.issubdtype(want.dtype, jnp.inexact) and name != "conversions":
            assert_allclose(got, want, atol=100 * np.finfo(want.dtype).eps * np.abs(want).max(), rtol=0)
        else:
            assert_array_equal(got.tolist(), want.tolist())
