#include <bit>
#include <cmath>
#include <numbers>

#include "kernel/math/coefficients.h"
#include "kernel/math/functions.h"

namespace treadle::kernel::math {
namespace {

using enum ElementType;

// An angle as whole quarter turns, of which only the low bits count, and a rest of up to an eighth of a turn.
struct Angle {
  Value quarters;
  Sum rest;
};

// Cody and Waite's reduction: subtracts a multiple of pi / 2, one part of it after the other.
Angle reduce_moderate(Value a) {
  const std::span<const double> half_pi = kHalfPi.of(a);
  const Whole n = nearest_whole(a, 2 / std::numbers::pi);
  const Value first = residual(n.number, like(a, -half_pi[0]), a);
  const Value high = first - n.number * half_pi[1];
  const Value low = residual(n.number, like(a, -half_pi[1]), first - high);
  return {n.low_bits, {high, mad(n.number, -half_pi[2], low)}};
}

double moderate_limit(Value a) { return a.element() == F32 ? 0x1p17 : 0x1p40; }

constexpr int kDigitBits = 24;

// The digits of a's significand, lowest first, as F64.
Values significand_digits(Value a) {
  const Value significand = (bits_of(a) & mantissa_mask(a)) | (mantissa_mask(a) + 1);
  Values digits;
  for (int shift = 0; shift <= mantissa_bits(a); shift += kDigitBits)
    digits.push_back(convert(convert((significand >> shift) & ((1 << kDigitBits) - 1), S32), F64));
  return digits;
}

// Payne and Hanek's reduction, as a long multiplication of a by 2 / pi in F64. It starts at the first column that is
// not a multiple of 4 and takes out the whole part after each, so sums are exact for as long as they cancel.
Angle reduce_large(Value a) {
  Builder& builder = *a.builder;
  const int columns = a.element() == F32 ? 5 : 7;  // Enough for the closest that any number comes to a quarter turn.
  std::vector<uint64_t> table;
  for (const double digit : kTwoOverPiDigits) table.push_back(std::bit_cast<uint64_t>(digit));
  table.resize(std::min<size_t>(table.size(), exponent_bias(a) / kDigitBits + columns + 3));

  const Values digits = significand_digits(a);
  const Value field = convert(bits_of(max(a, moderate_limit(a))) >> mantissa_bits(a), S32);
  const Value exponent = field - (exponent_bias(a) + mantissa_bits(a));
  const Value first_column = (exponent + (kDigitBits - 2)) / kDigitBits;
  const Value first_weight = from_bits(convert(exponent - first_column * kDigitBits + 1023, S64) << 52);

  const Value zero = builder.splat(builder.real(F64, 0), a.lanes());
  const Local weight = builder.local(first_weight);
  const Local high = builder.local(zero);
  const Local low = builder.local(zero);
  const Local quarters = builder.local(builder.splat(builder.integer(S64, 0), a.lanes()));
  builder.for_range(builder.integer(S32, 0), builder.integer(S32, columns), 1, [&](Value step) {
    Value column;
    for (int64_t i = 0; i < std::ssize(digits); ++i) {
      const Value digit = builder.read(F64, {builder.table(table), first_column + step, i});
      column = column ? mad(digits[i], digit, column) : digits[i] * digit;
    }
    const Value scale = weight.get();
    const Sum sum = exact_sum(high.get(), column * scale);
    const Whole whole = nearest_whole(sum.high, 1);
    high.set(sum.high - whole.number);
    if (a.element() == F64) low.set(low.get() + sum.low);
    quarters.set(quarters.get() + whole.low_bits);
    weight.set(scale * std::ldexp(1.0, -kDigitBits));
  });

  const Value fraction = high.get();
  const std::span<const double> half_pi = kHalfPi.of(fraction);
  const Value rest = convert(fraction * half_pi[0], a.element());
  const Value rest_low = residual(fraction, like(fraction, half_pi[0]), -convert(rest, F64));
  const Sum angle = a.element() == F64
                        ? exact_sum(rest, mad(low.get(), half_pi[0], mad(fraction, half_pi[1], rest_low)))
                        : Sum{rest, convert(rest_low, F32)};
  const Value nan_if_infinite = a * 0;
  return {convert(quarters.get(), bits_of(a).element()), {angle.high + nan_if_infinite, angle.low}};
}

// `a` is not negative.
Angle reduce(Value a) {
  const auto as_values = [](const Angle& angle) { return Values{angle.quarters, angle.rest.high, angle.rest.low}; };
  const Values angle = a.builder->if_any(a > moderate_limit(a), as_values(reduce_moderate(a)),
                                         [&] { return as_values(reduce_large(a)); });
  return {angle[0], {angle[1], angle[2]}};
}

// -1 where the top bit of `signs` is set, and else 1. Multiplying by it keeps a scalar out of the integer registers.
Value unit_with_sign(Value signs) { return flip_sign(like(from_bits(signs), 1), signs); }

Value is_odd(Value quarters) { return not_equal(quarters & 1, 0); }

// The sine of an angle, negated where the top bit of `signs` is set.
Value sine(const Angle& angle, Value signs) {
  const auto [r, low] = angle.rest;
  const Value square = r * r;
  const Value sin_r = r + mad(square * r, polynomial(square, kSin), low);
  const Value cos_r = mad(square, polynomial(square, kCos), 1);
  const Value half_turns = angle.quarters << (bit_width(r.element()) - 2);
  return select(is_odd(angle.quarters), cos_r, sin_r) * unit_with_sign(half_turns ^ signs);
}

}  // namespace

Value sin(Value x) { return sine(reduce(abs(x)), bits_of(x)); }

Value cos(Value x) {
  const Angle angle = reduce(abs(x));
  return sine({angle.quarters + 1, angle.rest}, like(angle.quarters, 0));
}

Value tan(Value x) {
  const Angle angle = reduce(abs(x));
  const auto [r, low] = angle.rest;
  const Value square = r * r;
  const Sum tangent = exact_sum(r, mad(square * r, polynomial(square, kTan), mad(low, square, low)));
  // In odd quarters the result is -1 / tangent, with a Newton step that takes in the low part.
  const Value inverse = -1 / tangent.high;
  const Value error = mad(inverse, tangent.low, residual(inverse, tangent.high, like(x, 1)));
  return select(is_odd(angle.quarters), mad(inverse, error, inverse), tangent.high) * unit_with_sign(bits_of(x));
}

// 0, 1 or 2 quarter turns, plus or minus the arctangent of a ratio of at most 1.
Value atan2(Value y, Value x) {
  const Value across = abs(x);
  const Value up = abs(y);
  const Value is_steep = up > across;
  const Value is_left = bits_of(x) < 0;
  const Value quotient = select(is_steep, across, up) / select(is_steep, up, across);
  const Value ratio = select(equal(across, up), select(up > 0, like(x, 1), 0), quotient);  // Also 0 / 0 and inf / inf.
  const Value t = select(is_steep ^ is_left, -ratio, ratio);
  const Value quarters = select(is_steep, 1, select(is_left, like(x, 2), 0));
  const std::span<const double> half_pi = kHalfPi.of(x);
  const Value tail = mad(t * t * t, polynomial(t * t, kAtan), quarters * half_pi[1]);
  return copy_sign(mad(quarters, half_pi[0], t) + tail, y);
}

}  // namespace treadle::kernel::math
