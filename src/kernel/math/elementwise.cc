#include "kernel/math/elementwise.h"

#include <cmath>

#include "kernel/math/conversion.h"
#include "kernel/math/floats.h"
#include "kernel/math/functions.h"
#include "support/error.h"

namespace treadle::kernel {
namespace {

using enum ScalarOp;

// The functions that are one instruction on unpacked numbers, unless a class of types says otherwise below.
constexpr std::pair<ScalarOp, Op> kInstructions[] = {
    {Add, Op::Add},
    {Subtract, Op::Subtract},
    {Multiply, Op::Multiply},
    {Divide, Op::Divide},
    {Maximum, Op::Max},
    {Minimum, Op::Min},
    {MultiplyAdd, Op::MultiplyAdd},
    {And, Op::And},
    {Or, Op::Or},
    {Xor, Op::Xor},
    {Negate, Op::Negate},
    {Abs, Op::Abs},
    {Floor, Op::Floor},
    {Ceil, Op::Ceil},
    {RoundToEven, Op::RoundToEven},
    {Sqrt, Op::Sqrt},
    {Equal, Op::Equal},
    {NotEqual, Op::NotEqual},
    {Less, Op::Less},
    {LessEqual, Op::LessEqual},
};

Value instruction(ScalarOp function, const Values& operands) {
  for (const auto& [known, op] : kInstructions)
    if (known == function) return operands[0].builder->apply(op, operands);
  throw CompilerBug("{} is not defined on {}", info(function).name, operands[0].element());
}

Value on_booleans(ScalarOp function, const Values& operands) {
  const Value a = operands.front();
  const Value b = operands.back();
  switch (function) {
    case Add:
    case Maximum: return a | b;
    case Multiply:
    case Minimum: return a & b;
    case Not: return ~a;
    case Equal: return ~(a ^ b);
    case NotEqual: return a ^ b;
    case Less: return ~a & b;
    case LessEqual: return ~a | b;
    default: return instruction(function, operands);
  }
}

// 1 in place of a divisor that would trap.
Value safe_divisor(Value a, Value b) {
  Value traps = equal(b, 0);
  if (is(a.element(), kSigned)) traps = traps | (equal(b, -1) & equal(a, uint64_t{1} << (bit_width(a.element()) - 1)));
  return select(traps, 1, b);
}

// Processors have no vector division of integers, but floats of twice the width give the exact quotient.
Value divide(Op op, Value a, Value b) {
  const int width = bit_width(a.element());
  if (width == 64 || std::max(a.lanes(), b.lanes()) == 1 || b.builder->as_constant(b)) return apply(op, a, b);
  const ElementType wide = width == 32 ? ElementType::F64 : ElementType::F32;
  const Value quotient = convert(convert(a, wide) / convert(b, wide), a.element());
  return op == Op::Divide ? quotient : a - quotient * b;
}

// Square and multiply, for as long as some lane has exponent bits left.
Value integer_power(Value base, Value exponent) {
  Builder& builder = *base.builder;
  const int lanes = std::max(base.lanes(), exponent.lanes());
  const bool is_signed = is(base.element(), kSigned);
  const Local power = builder.local(builder.splat(like(base, 1), lanes));
  const Local square = builder.local(base);
  const Local bits = builder.local(is_signed ? select(exponent < 0, exponent & 1, exponent) : exponent);
  builder.loop([&] {
    const Value factor = square.get();
    const Value rest = bits.get();
    power.set(power.get() * select(equal(rest & 1, 0), 1, factor));
    square.set(factor * factor);
    bits.set(rest >> 1);
    builder.break_if(~builder.any(rest > 1));
  });
  if (!is_signed) return power.get();
  return select((exponent < 0) & not_equal(base, 1) & not_equal(base, -1), 0, power.get());
}

// The functions that see bits rather than numbers.
Value on_bits(ScalarOp function, ElementType type, Value stored_a, Value stored_b) {
  const int width = bit_width(type);
  const int held_width = bit_width(stored_a.element());
  const Value bits = bitcast(stored_a, integer_type(held_width, false));
  const Value amount = bitcast(stored_b, bits.element());
  switch (function) {
    case ShiftLeft: return select(amount < width, bits << amount, 0);
    case ShiftRightLogical: return select(amount < width, bits >> amount, 0);
    case ShiftRightArithmetic: {
      const Value number =
          math::unpack(bitcast(bits, register_type(integer_type(width, true))), integer_type(width, true));
      return number >> bitcast(min(amount, width - 1), number.element());
    }
    case Popcount: return apply(Op::Popcount, bits);
    case CountLeadingZeros: return apply(Op::CountLeadingZeros, bits) - (held_width - width);
    default: return {};
  }
}

Value on_integers(ScalarOp function, const Values& operands) {
  const Value a = operands.front();
  const Value b = operands.back();
  const bool is_signed = is(a.element(), kSigned);
  switch (function) {
    case Divide: return select(equal(b, 0), -1, divide(Op::Divide, a, safe_divisor(a, b)));
    case Remainder: return select(equal(b, 0), a, divide(Op::Remainder, a, safe_divisor(a, b)));
    case Power: return integer_power(a, b);
    case Not: return ~a;
    case Abs: return is_signed ? apply(Op::Abs, a) : a;
    case Sign: return min(is_signed ? max(a, -1) : a, 1);
    default: return instruction(function, operands);
  }
}

Value on_floats(ScalarOp function, const Values& operands, bool strict) {
  const Value a = operands.front();
  const Value b = operands.back();
  switch (function) {
    case Remainder: return math::fmod(a, b, strict);
    case Maximum: return math::maximum(a, b);
    case Minimum: return math::minimum(a, b);
    case Power: return math::pow(a, b, strict);
    case Atan2: return math::atan2(a, b);
    case Sign: return math::copy_sign(select(math::abs(a) > 0, 1, a), a);
    case RoundAwayFromZero: {
      const double just_under_half = 0.5 - std::ldexp(0.25, -math::mantissa_bits(a));
      return apply(Op::Truncate, a + math::copy_sign(like(a, just_under_half), a));
    }
    case IsFinite: return math::abs(a) < math::kInfinity;
    case Rsqrt: return 1 / apply(Op::Sqrt, a);
    case Cbrt: return math::cbrt(a);
    case Exp: return math::exp(a);
    case Exp2: return math::exp2(a);
    case Expm1: return math::expm1(a);
    case Log: return math::log(a, strict);
    case Log2: return math::log2(a, strict);
    case Log1p: return math::log1p(a);
    case Logistic: return math::logistic(a);
    case Sin: return math::sin(a);
    case Cos: return math::cos(a);
    case Tan: return math::tan(a);
    case Tanh: return math::tanh(a);
    case Erf: return math::erf(a);
    case Real: return a;
    case Imag: return like(a, 0);
    default: return instruction(function, operands);
  }
}

}  // namespace

Value emit_elementwise(ScalarOp function, ElementType operand_type, ElementType result_type, const Values& operands,
                       bool strict) {
  if (function == Select) return select(operands[0], operands[1], operands[2]);
  if (function == Bitcast) return bitcast(operands[0], register_type(result_type));
  if (function == Convert) return math::convert_element(operands[0], operand_type, result_type);
  if (operand_type == ElementType::Bool) return on_booleans(function, operands);
  if (is(operand_type, kInteger))
    if (const Value bits = on_bits(function, operand_type, operands.front(), operands.back()))
      return math::pack(bitcast(bits, register_type(result_type)), result_type);

  const bool has_subnormals = strict || operands[0].builder->machine().gpu != nullptr;
  Values numbers;
  for (const Value operand : operands) numbers.push_back(math::unpack(operand, operand_type));
  return math::pack(
      is(operand_type, kFloat) ? on_floats(function, numbers, has_subnormals) : on_integers(function, numbers),
      result_type);
}

}  // namespace treadle::kernel
