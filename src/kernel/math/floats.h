// What the math functions are made of. Each works on F32 and F64 alike, and never relies on contraction.
#pragma once

#include <initializer_list>
#include <limits>

#include "kernel/builder.h"

namespace treadle::kernel::math {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Numbers that depend on the precision.
struct Constants {
  std::initializer_list<double> f32, f64;

  std::span<const double> of(Value x) const { return x.element() == ElementType::F32 ? f32 : f64; }
};

inline int mantissa_bits(Value x) { return info(x.element()).mantissa_bits; }
inline int exponent_bias(Value x) { return info(x.element()).bias; }
inline int64_t mantissa_mask(Value x) { return (int64_t{1} << mantissa_bits(x)) - 1; }
inline int64_t exponent_mask(Value x) { return static_cast<int64_t>(encode_float(x.element(), kInfinity)); }
inline int64_t sign_mask(Value x) { return static_cast<int64_t>(encode_float(x.element(), -0.0)); }

// The encoding, as a signed integer, and back.
Value bits_of(Value x);
Value from_bits(Value bits);
// Any integer at the low end of `bits` as a float; it must fit in 32 bits.
Value small_integer_to_float(Value bits);

inline Value abs(Value x) { return apply(Op::Abs, x); }
inline Value is_nan(Value x) { return not_equal(x, x); }
inline Value copy_sign(Value magnitude, Value sign) { return apply(Op::CopySign, magnitude, sign); }
// NaN stays NaN.
inline Value clamp(Value x, double low, double high) { return min(high, max(low, x)); }
// Negated where the top bit of the integer `signs` is set.
inline Value flip_sign(Value x, Value signs) { return from_bits(bits_of(x) ^ (signs & sign_mask(x))); }

// a * b + c, in whichever way is fastest.
template <typename A, typename B, typename C>
Value mad(A a, B b, C c) {
  const Value model = first_value(a, b, c);
  return model.builder->machine().has_fma ? fma(a, b, c) : like(model, a) * b + c;
}
// a * b + c for finite numbers, where the product must not be rounded because c cancels its leading bits.
Value residual(Value a, Value b, Value c);
Value polynomial(Value x, const Constants& coefficients);

// An unevaluated sum, which has about twice the precision.
struct Sum {
  Value high, low;
};
// Exact if |a| >= |b| or a is 0.
inline Sum exact_sum(Value a, Value b) { return {a + b, (a - (a + b)) + b}; }
inline Sum exact_product(Value a, Value b) { return {a * b, residual(a, b, -(a * b))}; }

// A whole number as a float, and as the low bits of an integer whose high bits mean nothing.
struct Whole {
  Value number, low_bits;
};
// The one nearest to x * factor, which must be below a quarter of 2^precision.
Whole nearest_whole(Value x, double factor);

// x = mantissa * 2^exponent, for a positive finite x.
struct Decomposed {
  Value mantissa;
  Value exponent;  // An integer.
};
// The mantissa is between sqrt(1/2) and sqrt(2).
Decomposed decompose(Value x, bool may_be_subnormal);

}  // namespace treadle::kernel::math
