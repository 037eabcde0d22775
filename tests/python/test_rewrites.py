"""Rewrites of default arithmetic keep its special values and its accuracy."""

import jax
import numpy as np
import pytest
from jax import lax


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [0.5, -0.5, 1.5, -1.5, 2, 3, -1])
def test_constant_powers(dtype, exponent):
    power = jax.jit(lambda x: lax.pow(x, dtype(exponent)))
    special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -4, 4], dtype)
    with np.errstate(all="ignore"):
        expected = np.power(special, np.full_like(special, exponent))
    np.testing.assert_array_equal(power(special), expected)

    x = np.exp(np.random.default_rng(0).uniform(-20, 20, 100_000)).astype(dtype)
    exact = x.astype(np.longdouble) ** exponent
    assert (np.abs(np.asarray(power(x)) - exact) / np.spacing(exact.astype(dtype))).max() < 2
