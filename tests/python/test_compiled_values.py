"""Values of compiled code against NumPy, in corners that the random programs do not reach."""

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


@pytest.mark.parametrize("axis", [0, 1])
def test_a_reducer_may_loop_and_branch(axis):
    def gcd(a, b):
        ordered = lax.cond(a < b, lambda: (b, a), lambda: (a, b))
        return lax.while_loop(lambda s: s[1] != 0, lambda s: (s[1], lax.rem(*s)), ordered)[0]

    x = np.random.default_rng(0).integers(1, 9, (37, 21)) * np.outer(np.arange(1, 38), np.arange(1, 22))
    np.testing.assert_array_equal(lax.reduce(x, np.int64(0), gcd, (axis,)), np.gcd.reduce(x, axis))


@pytest.mark.parametrize("kind", ["scalars", "rows", "sharded"])
def test_a_batched_loop_ends_where_its_test_could_round_both_ways(python, kind):
    # vmap puts the test in the body too, where its squares have other readers and so are not fused into the sum.
    script = f"""
import jax, numpy as np
from jax import lax
def one(a, b):
    inside = lambda s: ((s[0] * s[0] + s[1] * s[1] < 4) & (s[2] < 5)).any()
    step = lambda s: (s[0] * s[0] - s[1] * s[1] + a, 2 * s[0] * s[1] + b, s[2] + 1)
    return lax.while_loop(inside, step, (a, b, 0))[2]
angles = np.linspace(0, 6, 4000)[:, None].repeat(20, 1) if "{kind}" == "rows" else np.linspace(0, 6, 4000)
points = [(2 * f(angles)).astype(np.float32) for f in (np.cos, np.sin)]
if "{kind}" == "sharded":
    points = jax.device_put(points, jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "x"), jax.P("x")))
trips = np.asarray(jax.jit(jax.vmap(one))(*points))
print(trips.min(), trips.max())
"""
    assert python(script) in ("0 1", "0 2", "0 3", "0 4", "0 5")
