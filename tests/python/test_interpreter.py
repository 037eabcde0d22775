"""The reference interpreter judges the compiler, so XLA and ml_dtypes judge it."""

import pickle
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax


def interpreted(function, *arguments):
    return jax.jit(function, compiler_options={"treadle_target": "interpreter"})(*arguments)


def whole(*shape):
    """Small whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


def convolution(**options):
    return partial(
        lax.conv_general_dilated, window_strides=(2, 1), padding=((1, 2), (-1, 3)), lhs_dilation=(1, 2),
        rhs_dilation=(2, 1), dimension_numbers=("NHWC", "HWIO", "CNWH"), **options,
    )  # fmt: skip


def pool(x, operation, initial, **options):
    return lax.reduce_window(x, initial, operation, (2, 3), (2, 1), ((1, 0), (2, 1)), **options)


INDICES = np.array([[0, 9, -7], [2, 2, 1]])
INTEGERS = np.array([-128, -7, -1, 0, 1, 2, 8, 127], np.int8)
CASES = {
    "pad": (lambda x: lax.pad(x, np.float32(5), ((-2, 3, 1), (1, -3, 2))), whole(4, 5)),
    "gather": (jax.vmap(lambda x, i: x.at[i, 1:3].get(mode="clip")), whole(2, 4, 5), INDICES),
    "scatter": (jax.vmap(lambda x, i, u: x.at[:, i].add(u)), whole(2, 4, 5), INDICES, whole(2, 4, 3)),
    "dynamic_update": (lambda x, u, i: lax.dynamic_update_slice(x, u, i[0, 1:]), whole(4, 5), whole(2, 2), INDICES),
    "dot": (partial(jnp.einsum, "abcd,dceb->bae"), whole(2, 3, 4, 5), whole(5, 4, 6, 3)),
    "feature_groups": (convolution(feature_group_count=2), whole(2, 7, 5, 4), whole(3, 2, 2, 6)),
    "batch_groups": (convolution(batch_group_count=2), whole(4, 7, 5, 3), whole(3, 2, 3, 6)),
    "reduce_window": (lambda x: pool(x, lax.add, 0.0, base_dilation=(2, 1), window_dilation=(1, 2)), whole(5, 7)),
    "select_and_scatter": (jax.grad(lambda x: (pool(x, lax.max, -np.inf) ** 2).sum()), whole(6, 7)),
    "argmax": (partial(jnp.argmax, axis=0), whole(30, 4)),
    "stable_sort": (lambda x: jnp.argsort(x, axis=0, descending=True), whole(30, 4)),
    "to_integer": (lambda x: x.astype(np.int8), np.array([np.nan, -np.inf, -128.9, -0.9, 127.9, 1e9])),
}
for operation in (lax.div, lax.rem, lax.shift_left, lax.shift_right_arithmetic, lax.shift_right_logical):
    CASES[operation.__name__] = (operation, *np.meshgrid(INTEGERS, INTEGERS))
for algorithm in ("RNG_THREE_FRY", "RNG_PHILOX"):
    for dtype, shape in (("uint8", (3, 5, 1)), ("uint32", ()), ("uint32", (3, 4, 2)), ("uint64", (7,))):
        generate = partial(lax.rng_bit_generator, shape=shape, dtype=dtype, algorithm=lax.RandomAlgorithm[algorithm])
        state = np.array([0x0123456789ABCDEF, 2**64 - 2], np.uint64)  # The counter carries.
        CASES[f"{algorithm}-{dtype}-{len(shape)}"] = (generate, state)


def save_results(path):
    results = {name: jax.device_get(jax.jit(function)(*arguments)) for name, (function, *arguments) in CASES.items()}
    Path(path).write_bytes(pickle.dumps(results))


def test_ops_agree_with_xla(python, tmp_path):
    path = tmp_path / "results.pickle"
    python(f"import runpy; runpy.run_path({__file__!r})['save_results']({str(path)!r})", JAX_PLATFORMS="cpu")
    for name, expected in pickle.loads(path.read_bytes()).items():
        jax.tree.map(partial(np.testing.assert_array_equal, err_msg=name), interpreted(*CASES[name]), expected)


@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
def test_fourier_transforms_agree_with_numpy(kind):
    x = whole(2, 12, 7).astype(np.float64) + (0 if kind == "rfft" else 1j * whole(2, 12, 1))
    name = kind + "2"
    np.testing.assert_allclose(interpreted(getattr(jnp.fft, name), x), getattr(np.fft, name)(x), atol=1e-12)


@pytest.mark.parametrize(
    "name",
    ["float4_e2m1fn", "float8_e3m4", "float8_e4m3", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz",
     "float8_e5m2", "float8_e5m2fnuz", "bfloat16"],
)  # fmt: skip
def test_small_floats_agree_with_ml_dtypes(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    every = np.arange(2 ** ml_dtypes.finfo(dtype).bits).astype(f"u{dtype.itemsize}").view(dtype)
    with np.errstate(all="ignore"):
        decoded = every.astype(np.float32)
        numbers = np.unique(decoded[np.isfinite(decoded)])
        ties = np.append(numbers[:-1] + np.diff(numbers) / 2, numbers[-1] + np.diff(numbers)[-1] / 2)
        wide = np.concatenate([decoded, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        np.testing.assert_array_equal(interpreted(lambda x: x.astype(np.float32), every), decoded)
        rounded = np.asarray(interpreted(lambda x: x.astype(dtype), wide))
        np.testing.assert_array_equal(rounded.astype(np.float32), wide.astype(dtype).astype(np.float32))
