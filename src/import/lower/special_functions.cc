// The error, Bessel, gamma and zeta functions. Each is factored into its zeros and growth, which have exact formulas,
// and a smooth remainder, which scripts/fit_special_functions.py expands in Chebyshev polynomials.
#include "import/lower/special_functions.h"

#include <cmath>
#include <numbers>

#include "import/lower/special_function_series.h"

namespace treadle::lower::special {
namespace {

using std::numbers::pi;

// B(2), B(4), ...
constexpr double kBernoulli[] = {1.0 / 6,       -1.0 / 30,       1.0 / 42,       -1.0 / 30,
                                 5.0 / 66,      -691.0 / 2730,   7.0 / 6,        -3617.0 / 510,
                                 43867.0 / 798, -174611.0 / 330, 854513.0 / 138, -236364091.0 / 2730};
// From here on, the asymptotic series in those are accurate.
constexpr int kAsymptotic = 10;
constexpr int kStirlingTerms = 9;

// Clenshaw's recurrence.
Array evaluate(const Series& series, Array variable, double tolerance) {
  std::span<const double> terms = series.terms;
  while (std::abs(terms.back()) < tolerance * std::abs(terms.front())) terms = terms.first(terms.size() - 1);
  const Array twice = (variable - (series.low + series.high) / 2) * (4 / (series.high - series.low));
  Array next = twice.like(0);
  Array current = twice.like(terms.back());
  for (size_t k = terms.size() - 2; k > 0; --k) next = std::exchange(current, twice * current + (terms[k] - next));
  return terms[0] + (0.5 * twice * current - next);
}

// The sum of coefficient(k) * z^(k - 1) for k from 1.
Array stirling_sum(Array z, double (*coefficient)(double bernoulli, int k)) {
  Array sum = z.like(0);
  for (int k = kStirlingTerms; k > 0; --k) sum = sum * z + coefficient(kBernoulli[k - 1], k);
  return sum;
}

Array is_integer(Array x) { return equal(x, floor(x)); }

Array positive_lgamma(Array x, double tolerance) {
  const Array small = x < 1;
  const Array zeros = (x - 1) * select(small, x, x - 2);
  const Array log_x = log(x);
  const Array near = zeros * evaluate(kLogGamma, select(small, log1p(x), log_x), tolerance);
  const Array tail = stirling_sum(1 / (x * x), [](double b, int k) { return b / (2 * k * (2 * k - 1)); }) / x;
  const Array far = (x - 0.5) * (log_x - 1) + (tail + (std::log(2 * pi) - 1) / 2);
  return select(x >= kAsymptotic, far, select(small, near - log_x, near));
}

Array positive_digamma(Array x, double tolerance) {
  const Array small = x < 1;
  const Array from_root = select(small, x - (kDigammaRoot[0] - 1), x - kDigammaRoot[0]) - kDigammaRoot[1];
  const Array log_x = log(x);
  const Array near = from_root * evaluate(kDigamma, select(small, log1p(x), log_x), tolerance);
  const Array z = 1 / (x * x);
  const Array far = log_x - (0.5 / x + z * stirling_sum(z, [](double b, int k) { return b / (2 * k); }));
  return select(x >= kAsymptotic, far, select(small, near - 1 / x, near));
}

}  // namespace

Array erfc(Array x, double tolerance) {
  constexpr double kUnderflows = 28;
  const Array a = call(ScalarOp::Minimum, abs(x), kUnderflows);
  const Array scaled = evaluate(kErfc, a / (a + 4), tolerance) / (1 + 2 * a);
  const Array square = a * a;
  const Array square_error = call(ScalarOp::MultiplyAdd, a, a, -square);
  const Array tail = exp(-square) * (scaled - scaled * square_error);
  return select(x < 0, 2 - tail, tail);
}

Array erf_inv(Array x, double tolerance) {
  const Array w = -log((1 - x) * (1 + x));
  const Array root = sqrt(w + 3);
  return x * select(equal(abs(x), 1), INFINITY, root * evaluate(kInverseErf, 1 / root, tolerance));
}

Array bessel_i1e(Array x, double tolerance) {
  const Array a = abs(x);
  const Array scaled = evaluate(kBesselI1, a / (a + 8), tolerance);
  return select(equal(a, INFINITY), 0 * sign(x), x / (1 + a) / sqrt(1 + a) * scaled);
}

// For negative x, gamma(x) gamma(-x) = -pi / (x sin(pi x)).
Array lgamma(Array x, double tolerance) {
  const Array a = abs(x);
  const Array positive = positive_lgamma(a, tolerance);
  const Array reflected = log(pi / sin(pi * abs(a - round(a)))) - (log(a) + positive);
  return select((x <= 0) & is_integer(x), INFINITY, select(x < 0, reflected, positive));
}

// For negative x, digamma(x) = digamma(1 - x) - pi / tan(pi x).
Array digamma(Array x, double tolerance) {
  const Array positive = positive_digamma(select(x < 0, 1 - x, x), tolerance);
  const Array reflected = positive - pi / call(ScalarOp::Tan, pi * (x - round(x)));
  return select((x <= 0) & is_integer(x), NAN, select(x < 0, reflected, positive));
}

// The first terms one by one, and the rest by the Euler-Maclaurin formula.
Array zeta(Array s, Array q) {
  const Array a = q + kAsymptotic;
  const Array z = 1 / (a * a);
  Array correction = s.like(0);
  for (int k = std::size(kBernoulli); k > 0; --k)
    correction = kBernoulli[k - 1] / std::tgamma(2 * k + 1) + correction * z * (s + (2 * k - 1)) * (s + 2 * k);
  const Array power = pow(a, -s);
  Array sum = select(equal(power, 0), 0, power * (0.5 + s / a * correction)) + pow(a, 1 - s) / (s - 1);
  for (int k = kAsymptotic - 1; k >= 0; --k) sum = sum + pow(q + k, -s);

  const Array at_pole = select(is_integer(0.5 * s), s.like(INFINITY), NAN);
  sum = select((q <= 0) & is_integer(q), at_pole, sum);
  sum = select((s < 1) | ((q <= 0) & not_equal(s, floor(s))), NAN, sum);
  return select(equal(s, 1), INFINITY, sum);
}

Array polygamma(Array n, Array x, double tolerance) {
  const Array factorial = round(exp(positive_lgamma(n + 1, 0)));
  const Array higher = select(is_integer(0.5 * n), -factorial, factorial) * zeta(n + 1, x);
  return select((n < 0) | not_equal(n, floor(n)), NAN, select(equal(n, 0), digamma(x, tolerance), higher));
}

}  // namespace treadle::lower::special
