"""Each example, unchanged, prints the same numbers on Treadle as on XLA. Run with `make test-examples`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

# Relative. Training amplifies rounding, and a Markov chain agrees only up to its sampling error.
TOLERANCES = {
    "optax_regression": 1e-3,
    "flax_convnet": 1e-3,
    "equinox_sequence_model": 1e-3,
    "diffrax_odes": 1e-5,
    "numpyro_nuts": 3e-3,
}


def printed_numbers(name, platform):
    command = [sys.executable, Path(__file__).with_name(f"{name}.py")]
    output = subprocess.check_output(command, env=os.environ | {"JAX_PLATFORMS": platform}, text=True)
    return [float(number) for number in re.findall(r"-?\d+\.\d+(?:e[-+]\d+)?", output)]


@pytest.mark.parametrize("name", TOLERANCES)
def test_agrees_with_xla(name):
    expected = printed_numbers(name, "cpu")
    assert len(expected) >= 3
    assert_allclose(printed_numbers(name, "treadle"), expected, rtol=TOLERANCES[name])
