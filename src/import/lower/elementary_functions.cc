// The inverse trigonometric and the hyperbolic functions. The complex forms follow Kahan, "Branch Cuts for Complex
// Elementary Functions": square roots carry the sign of zero across the cuts.
#include <cmath>
#include <numbers>

#include "import/lower/special_functions.h"

namespace treadle::lower::special {
namespace {

constexpr double kSquareOverflows = 1e150;
constexpr double kExpOverflows = 700;

bool is_complex(const Expr& x) { return is(x.element(), kComplex); }
Expr times_i(const Expr& z) { return complex(-imag(z), real(z)); }
Expr over_i(const Expr& z) { return complex(imag(z), -real(z)); }

Expr with_sign_of(const Expr& source, const Expr& magnitude) {
  return select(source.bitcast(ElementType::S64) < 0, -magnitude, magnitude);
}

struct Parts {
  Expr re, im;
};

Parts square_root(const Expr& re, const Expr& im) {
  const Expr root = sqrt(complex(re, im));
  return {real(root), imag(root)};
}

// exp(a) / 2, which is finite a little beyond where exp(a) is.
Expr half_exp(const Expr& a) {
  const Expr root = exp(0.5 * a);
  return (0.5 * root) * root;
}

// Keeps a zero factor from making NaN of an infinite one.
Expr scaled(const Expr& large, const Expr& factor) { return select(factor == 0, factor * sign(large), large * factor); }

Expr complex_atanh(const Expr& z) {
  const Expr x = abs(real(z));
  const Expr y = imag(z);
  const Expr size = abs(z);
  const Expr distance_squared = (1 - x) * (1 - x) + y * y;
  // Next to the pole at 1, that square underflows.
  const Expr near_pole = 0.5 * (std::numbers::ln2 - log(abs(complex(1 - x, y))));
  Expr re = select(distance_squared < 1 / kSquareOverflows, near_pole, 0.25 * log1p(4 * x / distance_squared));
  re = select(size > kSquareOverflows, select(size == INFINITY, 0, x / size / size), re);
  const Expr im = select(size > kSquareOverflows, with_sign_of(y, y.constant(std::numbers::pi / 2)),
                         0.5 * atan2(2 * y, (1 - x) * (1 + x) - y * y));
  return complex(with_sign_of(real(z), re), im);
}

}  // namespace

Expr asin(const Expr& x) {
  if (!is_complex(x)) return atan2(x, sqrt((1 - x) * (1 + x)));
  const Parts below = square_root(1 - real(x), -imag(x));
  const Parts above = square_root(1 + real(x), imag(x));
  return complex(atan2(real(x), below.re * above.re - below.im * above.im),
                 asinh(below.re * above.im - below.im * above.re));
}

Expr acos(const Expr& x) {
  if (!is_complex(x)) return atan2(sqrt((1 - x) * (1 + x)), x);
  const Parts below = square_root(1 - real(x), -imag(x));
  const Parts above = square_root(1 + real(x), imag(x));
  return complex(2 * atan2(below.re, above.re), asinh(above.re * below.im - above.im * below.re));
}

Expr atan(const Expr& x) { return is_complex(x) ? over_i(complex_atanh(times_i(x))) : atan2(x, 1); }

Expr sinh(const Expr& x) {
  if (is_complex(x)) return complex(sinh(real(x)) * cos(imag(x)), scaled(cosh(real(x)), sin(imag(x))));
  const Expr a = abs(x);
  const Expr grown = expm1(a);
  return with_sign_of(x, select(a > kExpOverflows, half_exp(a), 0.5 * (grown + grown / (grown + 1))));
}

Expr cosh(const Expr& x) {
  if (is_complex(x)) return complex(cosh(real(x)) * cos(imag(x)), scaled(sinh(real(x)), sin(imag(x))));
  const Expr a = abs(x);
  const Expr grown = exp(a);
  return select(a > kExpOverflows, half_exp(a), 0.5 * (grown + 1 / grown));
}

Expr asinh(const Expr& x) {
  if (is_complex(x)) return over_i(asin(times_i(x)));
  const Expr a = abs(x);
  const Expr moderate = log1p(a + a * a / (1 + sqrt(1 + a * a)));
  return with_sign_of(x, select(a > kSquareOverflows, log(a) + std::numbers::ln2, moderate));
}

Expr acosh(const Expr& x) {
  if (is_complex(x)) {
    const Parts below = square_root(real(x) - 1, imag(x));
    const Parts above = square_root(real(x) + 1, imag(x));
    return complex(asinh(below.re * above.re + below.im * above.im), 2 * atan2(below.im, above.re));
  }
  const Expr excess = x - 1;
  const Expr moderate = log1p(excess + sqrt(excess * (x + 1)));
  return select(x < 1, NAN, select(x > kSquareOverflows, log(x) + std::numbers::ln2, moderate));
}

Expr atanh(const Expr& x) { return is_complex(x) ? complex_atanh(x) : 0.5 * (log1p(x) - log1p(-x)); }

}  // namespace treadle::lower::special
