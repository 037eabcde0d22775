// CHLO's functions, as formulas in f64 and c128.
#pragma once

#include "import/lower/expr.h"

namespace treadle::lower::special {

// Of real or complex numbers.
Expr asin(const Expr& x);
Expr acos(const Expr& x);
Expr atan(const Expr& x);
Expr sinh(const Expr& x);
Expr cosh(const Expr& x);
Expr asinh(const Expr& x);
Expr acosh(const Expr& x);
Expr atanh(const Expr& x);

// Of real numbers. A series stops at the relative error `tolerance`.
Expr erfc(const Expr& x, double tolerance);
Expr erf_inv(const Expr& x, double tolerance);
Expr bessel_i1e(const Expr& x, double tolerance);
Expr lgamma(const Expr& x, double tolerance);
Expr digamma(const Expr& x, double tolerance);
Expr polygamma(const Expr& n, const Expr& x, double tolerance);
// Hurwitz's: the sum of (q + k)^-s over k from 0.
Expr zeta(const Expr& s, const Expr& q);

}  // namespace treadle::lower::special
