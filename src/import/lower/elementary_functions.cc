// The inverse trigonometric and the hyperbolic functions. The complex forms follow Kahan, "Branch Cuts for Complex
// Elementary Functions": square roots carry the sign of zero across the cuts.
#include <cmath>
#include <numbers>

#include "import/lower/special_functions.h"

namespace treadle::lower::special {
namespace {

constexpr double kSquareOverflows = 1e150;
constexpr double kExpOverflows = 700;

bool is_complex(Array x) { return is(x.element(), kComplex); }
Array times_i(Array z) { return complex(-imag(z), real(z)); }
Array over_i(Array z) { return complex(imag(z), -real(z)); }

Array with_sign_of(Array source, Array magnitude) {
  return select(source.bitcast(ElementType::S64) < 0, -magnitude, magnitude);
}

struct Parts {
  Array re, im;
};

Parts square_root(Array re, Array im) {
  const Array root = sqrt(complex(re, im));
  return {real(root), imag(root)};
}

// exp(a) / 2, which is finite a little beyond where exp(a) is.
Array half_exp(Array a) {
  const Array root = exp(0.5 * a);
  return (0.5 * root) * root;
}

// Keeps a zero factor from making NaN of an infinite one.
Array scaled(Array large, Array factor) { return select(equal(factor, 0), factor * sign(large), large * factor); }

Array complex_atanh(Array z) {
  const Array x = abs(real(z));
  const Array y = imag(z);
  const Array size = abs(z);
  const Array distance_squared = (1 - x) * (1 - x) + y * y;
  // Next to the pole at 1, that square underflows.
  const Array near_pole = 0.5 * (std::numbers::ln2 - log(abs(complex(1 - x, y))));
  Array re = select(distance_squared < 1 / kSquareOverflows, near_pole, 0.25 * log1p(4 * x / distance_squared));
  re = select(size > kSquareOverflows, select(equal(size, INFINITY), 0, x / size / size), re);
  const Array im = select(size > kSquareOverflows, with_sign_of(y, y.like(std::numbers::pi / 2)),
                          0.5 * atan2(2 * y, (1 - x) * (1 + x) - y * y));
  return complex(with_sign_of(real(z), re), im);
}

}  // namespace

Array asin(Array x) {
  if (!is_complex(x)) return atan2(x, sqrt((1 - x) * (1 + x)));
  const Parts below = square_root(1 - real(x), -imag(x));
  const Parts above = square_root(1 + real(x), imag(x));
  return complex(atan2(real(x), below.re * above.re - below.im * above.im),
                 asinh(below.re * above.im - below.im * above.re));
}

Array acos(Array x) {
  if (!is_complex(x)) return atan2(sqrt((1 - x) * (1 + x)), x);
  const Parts below = square_root(1 - real(x), -imag(x));
  const Parts above = square_root(1 + real(x), imag(x));
  return complex(2 * atan2(below.re, above.re), asinh(above.re * below.im - above.im * below.re));
}

Array atan(Array x) { return is_complex(x) ? over_i(complex_atanh(times_i(x))) : atan2(x, 1); }

Array sinh(Array x) {
  if (is_complex(x)) return complex(sinh(real(x)) * cos(imag(x)), scaled(cosh(real(x)), sin(imag(x))));
  const Array a = abs(x);
  const Array grown = expm1(a);
  return with_sign_of(x, select(a > kExpOverflows, half_exp(a), 0.5 * (grown + grown / (grown + 1))));
}

Array cosh(Array x) {
  if (is_complex(x)) return complex(cosh(real(x)) * cos(imag(x)), scaled(sinh(real(x)), sin(imag(x))));
  const Array a = abs(x);
  const Array grown = exp(a);
  return select(a > kExpOverflows, half_exp(a), 0.5 * (grown + 1 / grown));
}

Array asinh(Array x) {
  if (is_complex(x)) return over_i(asin(times_i(x)));
  const Array a = abs(x);
  const Array moderate = log1p(a + a * a / (1 + sqrt(1 + a * a)));
  return with_sign_of(x, select(a > kSquareOverflows, log(a) + std::numbers::ln2, moderate));
}

Array acosh(Array x) {
  if (is_complex(x)) {
    const Parts below = square_root(real(x) - 1, imag(x));
    const Parts above = square_root(real(x) + 1, imag(x));
    return complex(asinh(below.re * above.re + below.im * above.im), 2 * atan2(below.im, above.re));
  }
  const Array excess = x - 1;
  const Array moderate = log1p(excess + sqrt(excess * (x + 1)));
  return select(x < 1, NAN, select(x > kSquareOverflows, log(x) + std::numbers::ln2, moderate));
}

Array atanh(Array x) { return is_complex(x) ? complex_atanh(x) : 0.5 * (log1p(x) - log1p(-x)); }

}  // namespace treadle::lower::special
