// CHLO's functions, as formulas in f64 and c128.
#pragma once

#include "graph/formula.h"

namespace treadle::lower::special {

using formula::Array;

// Of real or complex numbers.
Array asin(Array x);
Array acos(Array x);
Array atan(Array x);
Array sinh(Array x);
Array cosh(Array x);
Array asinh(Array x);
Array acosh(Array x);
Array atanh(Array x);

// Of real numbers. A series stops at the relative error `tolerance`.
Array erfc(Array x, double tolerance);
Array erf_inv(Array x, double tolerance);
Array bessel_i1e(Array x, double tolerance);
Array lgamma(Array x, double tolerance);
Array digamma(Array x, double tolerance);
Array polygamma(Array n, Array x, double tolerance);
// Hurwitz's: the sum of (q + k)^-s over k from 0.
Array zeta(Array s, Array q);

}  // namespace treadle::lower::special
