"""CHLO's functions against mpmath, within the bounds that docs/input-formats.md gives."""

import mpmath as mp
import numpy as np
import pytest

MLIR_TYPES = {"float32": "f32", "float64": "f64", "complex64": "complex<f32>", "complex128": "complex<f64>"}
RANDOM = np.random.default_rng(0)


def spread(low, high):
    """Evenly over the exponents."""
    return np.exp(RANDOM.uniform(np.log(low), np.log(high), 200))


def signed(*parts):
    x = np.concatenate(parts)
    return x * RANDOM.choice([-1, 1], x.size)


INSIDE_UNIT = signed(spread(1e-30, 1), spread(0.1, 1), 1 - spread(1e-7, 0.5))
POSITIVE = np.concatenate([spread(1e-30, 1e30), spread(0.1, 30), 1 + signed(spread(1e-6, 0.5))])
FUNCTIONS = {
    "asin": (mp.asin, INSIDE_UNIT),
    "acos": (mp.acos, INSIDE_UNIT),
    "atan": (mp.atan, signed(POSITIVE)),
    "sinh": (mp.sinh, signed(spread(1e-30, 88), spread(0.1, 88))),
    "cosh": (mp.cosh, signed(spread(1e-30, 88), spread(0.1, 88))),
    "asinh": (mp.asinh, signed(POSITIVE)),
    "acosh": (mp.acosh, 1 + POSITIVE),
    "atanh": (mp.atanh, INSIDE_UNIT),
    "erfc": (mp.erfc, signed(spread(1e-30, 9), spread(0.1, 9))),
    "erf_inv": (mp.erfinv, INSIDE_UNIT),
    "bessel_i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), signed(POSITIVE)),
    "lgamma": (mp.loggamma, POSITIVE),
    "digamma": (mp.digamma, POSITIVE),
}


def apply(cli, name, *arrays):
    type_ = f"tensor<{arrays[0].size}x{MLIR_TYPES[arrays[0].dtype.name]}>"
    names = [f"%x{i}" for i in range(len(arrays))]
    program = f"""func.func @main({", ".join(f"{x}: {type_}" for x in names)}) -> {type_} {{
      %0 = chlo.{name} {", ".join(names)} : {", ".join([type_] * len(arrays))} -> {type_}
      return %0 : {type_}
    }}"""
    return cli.evaluate(program, *arrays, flags=["--strict"])[0]


def worst_ulps(cli, name, reference, *arrays):
    """For complex numbers, in ulps of the magnitude."""
    results = apply(cli, name, *arrays)
    with mp.workdps(90):
        exact = [reference(*map(mp.mpmathify, point)) for point in zip(*(x.tolist() for x in arrays))]
        ulp = lambda x: float(np.spacing(results.real.dtype.type(abs(x))))
        errors = [float(abs(result - wanted)) / ulp(wanted) for result, wanted in zip(results.tolist(), exact)]
    return np.max(errors)


@pytest.mark.parametrize(("dtype", "ulps"), [(np.float32, 0.51), (np.float64, 6)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_real_accuracy(cli, name, dtype, ulps):
    reference, x = FUNCTIONS[name]
    assert worst_ulps(cli, name, reference, x.astype(dtype)) <= ulps


@pytest.mark.parametrize(("dtype", "ulps"), [(np.complex64, 0.71), (np.complex128, 6)])
@pytest.mark.parametrize("name", ["asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"])
def test_complex_accuracy(cli, name, dtype, ulps):
    z = FUNCTIONS["sinh"][1] + 1j * np.roll(FUNCTIONS["cosh"][1], 100)
    assert worst_ulps(cli, name, FUNCTIONS[name][0], z.astype(dtype)) <= ulps


def test_zeta_and_polygamma(cli):
    q = np.geomspace(0.01, 100, 40)
    assert worst_ulps(cli, "zeta", mp.zeta, np.resize([1.25, 2, 3.5, 17], 40), q) <= 6
    assert worst_ulps(cli, "polygamma", lambda n, x: mp.polygamma(int(n), x), np.resize([0.0, 1, 2, 7], 40), q) <= 6


@pytest.mark.parametrize(("name", "reference"), [("lgamma", lambda x: mp.loggamma(x).real), ("digamma", mp.digamma)])
def test_reflection(cli, name, reference):
    x = -np.geomspace(1.1e-20, 1001.1, 100)
    np.testing.assert_allclose(apply(cli, name, x), [float(reference(point)) for point in x], rtol=1e-14, atol=1e-14)


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("sinh", [-0.0, 710, -np.inf], [-0.0, np.sinh(710), -np.inf]),
        ("asinh", [-0.0, 1e300, -np.inf], [-0.0, np.arcsinh(1e300), -np.inf]),
        ("acosh", [1, 0.5, -1e300, np.inf], [0, np.nan, np.nan, np.inf]),
        ("atanh", [1, -1, 2], [np.inf, -np.inf, np.nan]),
        ("erfc", [np.inf, -np.inf, 30], [0, 2, 0]),
        ("erf_inv", [1, -1, 1.5, 0], [np.inf, -np.inf, np.nan, 0]),
        ("bessel_i1e", [0, np.inf], [0, 0]),
        ("lgamma", [0, -3, 1, 2, np.inf, -np.inf], [np.inf, np.inf, 0, 0, np.inf, np.inf]),
        ("digamma", [0, -3, np.inf], [np.nan, np.nan, np.inf]),
    ],
)
def test_special_values(cli, name, x, expected):
    np.testing.assert_allclose(apply(cli, name, np.array([*x, np.nan])), [*expected, np.nan], rtol=1e-15)


def test_next_after(cli):
    values = np.array([0, -0.0, 1e-45, -1e-45, 1, -1, 3.4028235e38, np.inf, np.nan], np.float32)
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(apply(cli, "next_after", a, b), np.nextafter(a, b))
