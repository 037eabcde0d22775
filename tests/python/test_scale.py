"""Very long programs and very large arrays."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

LENGTH = 100_000
X = np.arange(8, dtype=np.float32)


def long_program(steps):
    """LENGTH ops, each on the result of the one before, `{}`."""
    lines = [f"%v{i + 1} = stablehlo.{steps[i % len(steps)].format(f'%v{i}')} : tensor<8xf32>" for i in range(LENGTH)]
    header = (
        "func.func @main(%v0: tensor<8xf32>) -> tensor<8xf32> {\n%one = stablehlo.constant dense<1.0> : tensor<8xf32>"
    )
    return "\n".join([header, *lines, f"return %v{LENGTH} : tensor<8xf32>", "}"])


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["add {}, %one", "floor {}"], X + LENGTH // 2),
        (["add {}, %v0", "maximum {}, %v0"], X * (1 + LENGTH // 2)),
        (["reverse {}, dims = [0]", "add {}, %one"], X + LENGTH // 2),
    ],
    ids=["chain", "one_value_with_many_users", "chain_with_movement"],
)
def test_no_pass_recurses_on_depth_or_is_quadratic(cli, steps, expected):
    np.testing.assert_array_equal(cli.evaluate(long_program(steps), X, flags=[])[0], expected)


@pytest.mark.skipif("TREADLE_LARGE_TESTS" not in os.environ, reason="needs 5 GB; `make test-full` runs it")
def test_an_array_of_more_than_2_31_elements():
    size = 2**31 + 1000
    x = jax.jit(lambda: (jnp.arange(size, dtype=np.int64) % 251).astype(np.uint8))()
    whole, rest = divmod(size, 251)
    assert jax.jit(lambda x: x.sum(dtype=np.int64))(x) == whole * sum(range(251)) + sum(range(rest))
    positions = np.array([0, 2**31 - 1, 2**31, size - 1])
    np.testing.assert_array_equal(jax.jit(lambda x, i: x[i])(x, positions), positions % 251)
    np.testing.assert_array_equal(np.asarray(jax.jit(jnp.flip)(x))[positions], (size - 1 - positions) % 251)
