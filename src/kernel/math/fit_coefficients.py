"""Derives the constants of the vector math functions and prints them as coefficients.h.

    python fit_coefficients.py | clang-format-22 > coefficients.h

Each polynomial is the shortest whose minimax error, as a share of the final result, is within its tolerance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, groupby
from typing import Any

from mpmath import mp

mp.dps = 60
Real = Any  # mpmath has no type annotations.
GRID_POINTS = 400


@dataclass(frozen=True)
class Format:
    precision: int
    exponent_bits: int
    largest_logarithm: float
    erf_is_one: float


FORMATS = (Format(24, 8, 89, 4), Format(53, 11, 710, 6))


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    interval: tuple[Real, Real]
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]  # Turns an error of the polynomial into a relative error of the result.
    tolerance: float = 0.2  # In units of 2^-precision.


def odd_fit(name: str, function: Callable[[Real], Real], spelling: str, limit: Real) -> Fit:
    def ratio(z: Real) -> Real:
        return function(mp.sqrt(z)) / mp.sqrt(z)

    meaning = f"{spelling}(x) = x + x^3 P(x^2) for |x| <= {float(limit):.3}"
    return Fit(name, meaning, (0, limit**2), lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z))


def fits(form: Format) -> list[Fit]:
    def exp_tail(r: Real) -> Real:
        return (mp.expm1(r) - r) / r**2

    def log_tail(z: Real) -> Real:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    def erf_ratio(z: Real) -> Real:
        return mp.erf(mp.sqrt(z)) / mp.sqrt(z)

    exp_range = (-0.347, 0.347)
    log_range = (0, 0.02944)
    eighth_turn = mp.mpf(0.795)  # A little more, since the quadrant comes from a rounded product.
    return [
        Fit("kExp", "exp(r) = 1 + r + r^2 P(r) for |r| <= log(2) / 2", exp_range, exp_tail,
            lambda r: r**2 / mp.exp(r)),
        Fit("kExpm1", "The same, with the error relative to exp(r) - 1", exp_range, exp_tail,
            lambda r: r**2 / abs(mp.expm1(r))),
        Fit("kLog", "log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2) for |s| <= 0.172", log_range, log_tail, lambda z: z / 2),
        Fit("kPreciseLog", "The same as 2 s + 2/3 s^3 + s^5 P(s^2), precise enough to be an exponent", log_range,
            lambda z: (log_tail(z) - mp.mpf(2) / 3) / z, lambda z: z**2 / 2 * form.largest_logarithm),
        odd_fit("kTanh", mp.tanh, "tanh", mp.mpf(0.625)),
        odd_fit("kSin", mp.sin, "sin", eighth_turn),
        Fit("kCos", "cos(x) = 1 + x^2 P(x^2) for |x| <= 0.795", (0, eighth_turn**2),
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z / mp.cos(mp.sqrt(z))),
        odd_fit("kTan", mp.tan, "tan", eighth_turn),
        odd_fit("kAtan", mp.atan, "atan", mp.mpf(1)),
        Fit("kErf", "erf(x) = x + x P(x^2) for |x| <= 1", (0, 1), lambda z: erf_ratio(z) - 1,
            lambda z: 1 / erf_ratio(z)),
        Fit("kErfcRoot", "erf(x) = 1 - P(x - 1)^4 from 1 to kErfIsOne", (0, form.erf_is_one - 1),
            lambda t: mp.erfc(t + 1) ** 0.25, lambda t: 4 * mp.erfc(t + 1) ** 0.75),
    ]  # fmt: skip


def remez(samples: list[tuple[Real, Real, Real]], terms: int) -> tuple[list[Real], Real]:
    """The minimax coefficients over (point, target, weight) samples, lowest first, and their error."""
    reference = [(2 * i + 1) * len(samples) // (2 * terms + 2) for i in range(terms + 1)]
    for _ in range(20):
        chosen = [samples[i] for i in reference]
        rows = [[x**k for k in range(terms)] + [(-1) ** i / weight] for i, (x, _, weight) in enumerate(chosen)]
        *coefficients, level = mp.lu_solve(rows, [target for _, target, _ in chosen])
        errors = [(mp.polyval(coefficients[::-1], x) - target) * weight for x, target, weight in samples]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.02 * abs(level):
            break
        signs = [error > 0 for error in errors]
        reference = [max(run, key=sizes.__getitem__) for _, run in groupby(range(len(samples)), signs.__getitem__)]
        while len(reference) > terms + 1:
            reference.pop(0 if sizes[reference[0]] < sizes[reference[-1]] else -1)
    return coefficients, max(sizes)


def polynomial(fit: Fit, form: Format) -> list[Real]:
    low, high = fit.interval
    points = [low + (high - low) * mp.sin(mp.pi * (i + 0.3) / (2 * GRID_POINTS)) ** 2 for i in range(GRID_POINTS)]
    samples = [(x, fit.target(x), fit.weight(x)) for x in points]
    attempts = (remez(samples, terms) for terms in count(2))
    best = next(coefficients for coefficients, error in attempts if error < fit.tolerance * 2.0**-form.precision)
    return [rounded(coefficient, form.precision) for coefficient in best]


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def parts(value: Real, widths: list[int]) -> list[Real]:
    result: list[Real] = []
    for bits in widths:
        result.append(rounded(value - sum(result), bits))
    return result


def declare(name: str, meaning: str, per_format: list[list[Real]]) -> None:
    lists = ("{" + ", ".join(repr(float(value)) for value in values) + "}" for values in per_format)
    print(f"\n// {meaning}.\ninline constexpr Constants {name}{{{', '.join(lists)}}};")


def main() -> None:
    print("// Written by fit_coefficients.py. Polynomials start with their constant term.\n#pragma once\n")
    print('#include "kernel/math/floats.h"\n\nnamespace treadle::kernel::math {')
    print("// NOLINTBEGIN(modernize-use-std-numbers)")
    for versions in zip(*map(fits, FORMATS), strict=True):
        declare(versions[0].name, versions[0].meaning, list(map(polynomial, versions, FORMATS)))
    declare("kErfIsOne", "Where erf has long rounded to 1", [[form.erf_is_one] for form in FORMATS])
    declare("kLn2", "A sum whose first part times any exponent is exact",
            [parts(mp.ln2, [form.precision - form.exponent_bits, form.precision]) for form in FORMATS])  # fmt: skip
    declare("kHalfPi", "A sum", [parts(mp.pi / 2, [form.precision] * 3) for form in FORMATS])
    declare("kTwoThirds", "A sum", [parts(mp.mpf(2) / 3, [form.precision] * 2) for form in FORMATS])
    declare("kLog2e", "A sum", [parts(1 / mp.ln2, [form.precision] * 2) for form in FORMATS])
    with mp.workprec(1400):
        digits = [int(mp.ldexp(2 / mp.pi, 24 * i)) % 2**24 for i in range(52)]
    print("\n// 2 / pi in base 2^24, starting with its whole part.")
    print(f"inline constexpr int kTwoOverPiDigits[] = {{{', '.join(f'0x{digit:06x}' for digit in digits)}}};")
    print("\n// NOLINTEND(modernize-use-std-numbers)\n}  // namespace treadle::kernel::math")


if __name__ == "__main__":
    main()
