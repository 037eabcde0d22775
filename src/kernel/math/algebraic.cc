#include <cmath>

#include "kernel/math/floats.h"
#include "kernel/math/functions.h"

namespace treadle::kernel::math {
namespace {

using enum ElementType;

// Op::Min and Op::Max give their second operand for a NaN or a tie. So in the two orders they differ only where one
// is NaN, which a bitwise or keeps, or where the operands are zeros of both signs.
Value extreme(Op op, Value a, Value b) {
  if (a.builder->as_constant(a)) std::swap(a, b);
  if (const auto constant = b.builder->as_constant(b)) {
    const double bound = decode_float(b.element(), *constant);
    const bool is_max = op == Op::Max;
    if (bound == 0 && std::signbit(bound) != is_max) return select(is_max ? a <= b : a >= b, b, a);
    if (!std::isnan(bound)) return apply(op, b, a);
  }
  const Value one_way = bits_of(apply(op, a, b));
  const Value other_way = bits_of(apply(op, b, a));
  const Value either = from_bits(one_way | other_way);
  return op == Op::Min ? either : copy_sign(either, from_bits(one_way & other_way));
}

// Within 4% of 1 / cbrt(a): the top 32 bits of an encoding are nearly linear in the logarithm.
Value inverse_cbrt_estimate(Value a) {
  const int dropped = bit_width(a.element()) - 32;
  const double offset = std::ldexp((exponent_bias(a) - 0.0495) * 4 / 3, mantissa_bits(a) - dropped);
  const Value top = convert(convert(bits_of(a) >> dropped, S32), F32);
  return from_bits(convert(convert(mad(top, -1.0 / 3, offset), S32), bits_of(a).element()) << dropped);
}

}  // namespace

Value maximum(Value a, Value b) { return extreme(Op::Max, a, b); }

Value minimum(Value a, Value b) { return extreme(Op::Min, a, b); }

// Newton's method on the inverse root, which needs no division, and a last step on the root itself.
Value cbrt(Value x) {
  const Value is_small = abs(x) < 1;  // Scaling towards 1 keeps the residual clear of underflow and overflow.
  const Value a = abs(x) * select(is_small, like(x, 0x1p96), 0x1p-96);
  Value inverse = inverse_cbrt_estimate(a);
  for (int step = 0; step < (x.element() == F32 ? 2 : 3); ++step)
    inverse = mad(inverse * (-1.0 / 3), mad(a * inverse, inverse * inverse, -1), inverse);
  const Value rough = a * (inverse * inverse);
  const Value root = mad(residual(rough * rough, -rough, a), inverse * inverse * (1.0 / 3), rough);
  return select((a > 0) & (a < kInfinity), copy_sign(root * select(is_small, like(x, 0x1p-32), 0x1p32), x), x);
}

// Long division, with as many quotient bits a step as a float holds exactly. Most operands need one step.
Value fmod(Value x, Value y, bool strict) {
  Builder& builder = *x.builder;
  const Value divisor = abs(y);
  const Value unit_step = decompose(divisor, strict).mantissa * std::ldexp(1.0, 3 - mantissa_bits(x));
  const Local remainder = builder.local(builder.splat(abs(x), std::max(x.lanes(), y.lanes())));
  builder.loop([&] {
    const Value before = remainder.get();
    const Value step = max(unit_step * from_bits(bits_of(before) & exponent_mask(x)), divisor);
    // Scaled, so that no part of the product underflows or overflows. The quotient may have been rounded up.
    const Value scale = select(before < 1, like(x, 0x1p120), 0.5);
    const Value left = residual(-apply(Op::Truncate, before / step), step * scale, before * scale);
    const Value unscale = select(before < 1, like(x, 0x1p-120), 2);
    const Value after = select(before < divisor, before, select(left < 0, left + step * scale, left) * unscale);
    remainder.set(after);
    builder.break_if(~builder.any(after >= divisor));
  });
  return copy_sign(remainder.get(), x);
}

}  // namespace treadle::kernel::math
