// Complex functions in real arithmetic. They avoid overflow and cancellation in intermediate values, and keep C's
// branch cuts and signs of zero.
#include "rewrite/complex_math.h"

#include <cmath>
#include <numbers>

namespace treadle::formula {
namespace {

using enum ScalarOp;

Array fma(Array a, auto b, auto c) { return call(MultiplyAdd, a, b, c); }
Array is_infinite(Array x) { return equal(abs(x), INFINITY); }

Array copy_sign(Array magnitude, Array sign) {
  const Array bits = sign.with(sign.builder->bitcast(sign, integer_type(bit_width(sign.element()), true)));
  return select(bits < 0, -abs(magnitude), abs(magnitude));
}

// A factor of zero wins even over infinity, as it does in the limit.
Array times_unless_zero(Array factor, Array other) {
  return factor * select(equal(factor, 0), copy_sign(other.like(1), other), other);
}

Parts select(Array condition, const Parts& a, const Parts& b) {
  return {select(condition, a.re, b.re), select(condition, a.im, b.im)};
}

Parts constant(const Parts& model, double value) { return {model.re.like(value), model.re.like(0)}; }
Parts times_i(const Parts& z) { return {-z.im, z.re}; }
Parts over_i(const Parts& z) { return {z.im, -z.re}; }
Array is_real(const Parts& z, double value) { return equal(z.re, value) & equal(z.im, 0); }
Array less(ScalarOp last, const Parts& a, const Parts& b) {
  return (a.re < b.re) | (equal(a.re, b.re) & call(last, a.im, b.im));
}

Parts operator+(const Parts& a, const Parts& b) { return {a.re + b.re, a.im + b.im}; }
Parts operator-(const Parts& z) { return {-z.re, -z.im}; }
Parts operator*(const Parts& z, double factor) { return {z.re * factor, z.im * factor}; }
Parts operator*(const Parts& a, const Parts& b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

// Smith's method: both numbers are divided by the larger part of the divisor.
Parts operator/(const Parts& a, const Parts& b) {
  const Array is_steep = abs(b.re) < abs(b.im);
  const Parts top = select(is_steep, over_i(a), a);
  const Parts bottom = select(is_steep, over_i(b), b);
  // 0 / 0 and inf / inf must not spoil a result that is infinite or zero.
  const Array ratio = select(equal(abs(b.re), abs(b.im)), call(Sign, b.re) * call(Sign, b.im), bottom.im / bottom.re);
  const Array denominator = bottom.re + bottom.im * ratio;
  return {(top.re + top.im * ratio) / denominator, (top.im - top.re * ratio) / denominator};
}

// A number times an even power of two that keeps its squared magnitude in range.
class Scaled {
 public:
  explicit Scaled(const Parts& z)
      : larger(call(Maximum, abs(z.re), abs(z.im))),
        smaller(call(Minimum, abs(z.re), abs(z.im))),
        eighth_((info(z.re.element()).bias + 1) / 8),
        is_infinite_(is_infinite(z.re) | is_infinite(z.im)) {}

  // of(k), where the scale is 2^k.
  Array by_exponent(const std::function<double(int)>& of) const {
    return select(larger > std::ldexp(1.0, 3 * eighth_), of(-5 * eighth_),
                  select(larger < std::ldexp(1.0, -3 * eighth_), of(5 * eighth_), larger.like(of(0))));
  }
  Array scale_to_the(double power) const {
    return by_exponent([&](int k) { return std::exp2(k * power); });
  }
  Array norm() const {
    const Array scale = scale_to_the(1);
    const Array x = larger * scale;
    const Array y = smaller * scale;
    return select(is_infinite_, INFINITY, fma(x, x, y * y));
  }
  Array magnitude() const { return call(Sqrt, norm()); }

  Array larger, smaller;  // Of the parts' absolute values, not scaled.

 private:
  int eighth_;  // Of the largest exponent.
  Array is_infinite_;
};

Array magnitude(const Parts& z) {
  const Scaled scaled(z);
  return scaled.magnitude() * scaled.scale_to_the(-1);
}

Array angle(const Parts& z) { return call(Atan2, z.im, z.re); }

Parts sign(const Parts& z) {
  const Scaled scaled(z);
  const Array scale = scaled.scale_to_the(1);
  const Array length = scaled.magnitude();
  return select(is_real(z, 0), z, {z.re * scale / length, z.im * scale / length});
}

Parts sqrt(const Parts& z) {
  const Scaled scaled(z);
  const Array mean = (abs(z.re) * scaled.scale_to_the(1) + scaled.magnitude()) * 0.5;
  const Array larger = call(Sqrt, mean) * scaled.scale_to_the(-0.5);
  const Array smaller = select(equal(larger, 0), 0, abs(z.im) / (larger + larger));
  const Parts root = select(z.re < 0, Parts{smaller, larger}, {larger, smaller});
  return {select(is_infinite(z.im), INFINITY, root.re), select(is_infinite(z.im), z.im, copy_sign(root.im, z.im))};
}

Parts cbrt(const Parts& z) {
  const Array length = call(Cbrt, magnitude(z));
  const Array third = angle(z) / 3;
  return {length * call(Cos, third), times_unless_zero(call(Sin, third), length)};
}

// Beyond this, exp(x) is near overflow but its product with a sine or cosine may not be.
double large_exponent(Array x) { return info(x.element()).bias * std::numbers::ln2; }

Parts exp(const Parts& z) {
  const Array is_large = z.re > large_exponent(z.re);
  const Array first = call(Exp, select(is_large, z.re * 0.5, z.re));
  const Array second = select(is_large, first, 1);
  const Array im = select(equal(z.im, 0), z.im, first * call(Sin, z.im) * second);
  const Parts without_angle{first, select(z.re < 0, 0, im)};
  return select(is_infinite(z.re) & ~call(IsFinite, z.im), without_angle, {first * call(Cos, z.im) * second, im});
}

Parts expm1(const Parts& z) {
  const Parts whole = exp(z);
  const Array half_sine = call(Sin, z.im * 0.5);
  const Array near_zero = fma(call(Expm1, z.re), call(Cos, z.im), -2 * (half_sine * half_sine));
  // As in NumPy, an angle that is not finite gives NaN even where exp gives zero.
  return select(call(IsFinite, z.im), Parts{select(abs(z.re) < 1, near_zero, whole.re - 1), whole.im},
                {near_zero, near_zero});
}

Parts log(const Parts& z) {
  const Scaled scaled(z);
  const Array excess = fma(scaled.smaller, scaled.smaller, fma(scaled.larger, scaled.larger, -1));
  const Array unscale = scaled.by_exponent([](int k) { return -k * std::numbers::ln2; });
  return {select(abs(excess) < 0.5, call(Log1p, excess) * 0.5, call(Log, scaled.norm()) * 0.5 + unscale), angle(z)};
}

Parts log1p(const Parts& z) {
  const Parts plain = log({z.re + 1, z.im});
  const Array excess = fma(z.re, z.re, fma(z.im, z.im, z.re + z.re));
  return {select(abs(excess) < 0.5, call(Log1p, excess) * 0.5, plain.re), plain.im};
}

Parts power(const Parts& base, const Parts& exponent) {
  const Parts logarithm = log(base);
  const Parts general = exp({exponent.re * logarithm.re - exponent.im * logarithm.im,
                             exponent.re * logarithm.im + times_unless_zero(exponent.im, logarithm.re)});
  return select(is_real(exponent, 0) | is_real(base, 1), constant(base, 1),
                select(is_real(base, 0) & (exponent.re > 0), constant(base, 0), general));
}

// Beyond this, exp(-x) vanishes beside exp(x) at any precision.
constexpr double kOneSided = 20;

// (a cosh x, b sinh x)
Parts hyperbolic(Array x, Array a, Array b) {
  const Array is_large = abs(x) > kOneSided;
  const Array grown = call(Expm1, select(is_large, abs(x) * 0.5, abs(x)));
  const Array whole = grown + 1;
  const Array cosh = (whole + select(is_large, 0, 1 / whole)) * 0.5;
  const Array sinh = copy_sign((grown + select(is_large, 1, grown / whole)) * 0.5, x);
  const Array rest = select(is_large, whole, 1);
  return {times_unless_zero(times_unless_zero(a, cosh), rest), times_unless_zero(times_unless_zero(b, sinh), rest)};
}

Parts sin(const Parts& z) { return hyperbolic(z.im, call(Sin, z.re), call(Cos, z.re)); }
Parts cos(const Parts& z) { return hyperbolic(z.im, call(Cos, z.re), -call(Sin, z.re)); }

// Kahan's formula, from "Branch cuts for complex elementary functions".
Parts tanh(const Parts& z) {
  const Array tangent = call(Tan, z.im);
  const Array secant_squared = 1 + tangent * tangent;
  const auto [cosh, sinh] = hyperbolic(z.re, z.re.like(1), z.re.like(1));
  const Array denominator = 1 + secant_squared * sinh * sinh;
  const Array decay = select(is_infinite(z.re), copy_sign(z.re.like(0), tangent),
                             4 * tangent / secant_squared * call(Exp, -2 * abs(z.re)));
  // `decay * 0` passes on the NaN of an angle that is not finite.
  return select(abs(z.re) > kOneSided, Parts{call(Sign, z.re) + decay * 0, decay},
                {secant_squared * cosh * sinh / denominator, select(equal(z.im, 0), z.im, tangent / denominator)});
}

// The functions that are composed of many roundings.
Parts composite(ScalarOp function, const Parts& a, const Parts& b) {
  switch (function) {
    case Power: return power(a, b);
    case Atan2: return over_i(log((b + times_i(a)) / sqrt(b * b + a * a)));
    case Rsqrt: return constant(a, 1) / sqrt(a);
    case Cbrt: return cbrt(a);
    case Exp2: return exp(a * std::numbers::ln2);
    case Expm1: return expm1(a);
    case Log: return log(a);
    case Log2: return log(a) * std::numbers::log2e;
    case Log1p: return log1p(a);
    case Logistic: return constant(a, 1) / (constant(a, 1) + exp(-a));
    case Sin: return sin(a);
    case Cos: return cos(a);
    case Tan: return over_i(tanh(times_i(a)));
    case Tanh: return tanh(a);
    default: throw CompilerBug("{} is not defined on complex numbers", info(function).name);
  }
}

Parts with_complex_result(ScalarOp function, const Parts& a, const Parts& b) {
  const auto as = [](const Parts& z, ElementType part) { return Parts{z.re.as(part), z.im.as(part)}; };
  switch (function) {
    case Add: return a + b;
    case Subtract: return {a.re - b.re, a.im - b.im};
    case Multiply: return a * b;
    case Divide: return a / b;
    case Maximum: return select(less(LessEqual, b, a), a, b);
    case Minimum: return select(less(LessEqual, a, b), a, b);
    case Negate: return -a;
    case Sign: return sign(a);
    case Sqrt: return sqrt(a);
    case Exp: return exp(a);
    default: return as(composite(function, as(a, ElementType::F64), as(b, ElementType::F64)), a.re.element());
  }
}

}  // namespace

Values complex_function(ScalarOp function, const Parts& a, const Parts& b) {
  switch (function) {
    case Real: return {a.re};
    case Imag: return {a.im};
    case Abs: return {magnitude(a)};
    case Equal: return {equal(a.re, b.re) & equal(a.im, b.im)};
    case NotEqual: return {~(equal(a.re, b.re) & equal(a.im, b.im))};
    case Less:
    case LessEqual: return {less(function, a, b)};
    default: {
      const auto [re, im] = with_complex_result(function, a, b);
      return {re, im};
    }
  }
}

}  // namespace treadle::formula
