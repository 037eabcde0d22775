#include "kernel/math/floats.h"

#include <cmath>
#include <numbers>

namespace treadle::kernel::math {
namespace {

using enum ElementType;

ElementType float_of_width(Value bits) { return bit_width(bits.element()) == 32 ? F32 : F64; }

// Halves whose products with each other are exact, or all but exact.
Sum halves(Value x) {
  const Value high = from_bits(bits_of(x) & -(int64_t{1} << (mantissa_bits(x) / 2 + 1)));
  return {high, x - high};
}

// Estrin's scheme, whose latency is logarithmic.
Value estrin(Value x, std::span<const double> coefficients) {
  Values terms;
  for (const double coefficient : coefficients) terms.push_back(like(x, coefficient));
  for (Value power = x; terms.size() > 1; power = power * power) {
    Values pairs;
    for (size_t i = 0; i < terms.size(); i += 2)
      pairs.push_back(i + 1 < terms.size() ? mad(terms[i + 1], power, terms[i]) : terms[i]);
    terms = std::move(pairs);
  }
  return terms[0];
}

}  // namespace

Value bits_of(Value x) { return bitcast(x, x.element() == F32 ? S32 : S64); }

Value from_bits(Value bits) { return bitcast(bits, float_of_width(bits)); }

// Before AVX-512 there is no vector conversion from 64-bit integers.
Value small_integer_to_float(Value bits) { return convert(convert(bits, S32), float_of_width(bits)); }

Value residual(Value a, Value b, Value c) {
  if (a.builder->machine().has_fma) return fma(a, b, c);
  if (a.element() == F32) return convert(convert(a, F64) * convert(b, F64) + convert(c, F64), F32);
  const Sum x = halves(a);
  const Sum y = halves(b);
  const Value product = a * b;
  return (product + c) + ((((x.high * y.high - product) + x.high * y.low) + x.low * y.high) + x.low * y.low);
}

// The constant term is added last, so that the largest term is rounded once.
Value polynomial(Value x, const Constants& coefficients) {
  const std::span<const double> terms = coefficients.of(x);
  return mad(estrin(x, terms.subspan(1)), x, terms[0]);
}

Whole nearest_whole(Value x, double factor) {
  const double shifter = std::ldexp(1.5, mantissa_bits(x));  // Adding it rounds away every bit below the units.
  const Value shifted = factor == 1 ? x + shifter : mad(x, factor, shifter);
  return {shifted - shifter, bits_of(shifted)};
}

Decomposed decompose(Value x, bool may_be_subnormal) {
  const int shift = mantissa_bits(x);
  if (may_be_subnormal) {
    const Value is_subnormal = x < std::ldexp(1.0, 1 - exponent_bias(x));
    const auto [mantissa, exponent] = decompose(select(is_subnormal, x * std::ldexp(1.0, shift), x), false);
    return {mantissa, select(is_subnormal, exponent - shift, exponent)};
  }
  const Value lowest = bits_of(like(x, std::numbers::sqrt2 / 2));
  const Value offset = bits_of(x) - lowest;
  return {from_bits((offset & mantissa_mask(x)) + lowest), offset >> shift};
}

}  // namespace treadle::kernel::math
