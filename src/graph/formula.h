// Graph values that know their builder, so that expansions can be written as formulas. A C++ number stands for a
// constant of the other operand's element type, and operands of rank 0 are broadcast.
#pragma once

#include "graph/builder.h"

namespace treadle::formula {

struct Array : Value {
  Array(Builder& builder, Value value) : Value(value), builder(&builder) {}

  Array with(Value value) const { return {*builder, value}; }
  Array like(Array other) const { return other; }
  Array like(std::floating_point auto number) const { return with(builder->scalar(element(), number)); }
  Array like(std::integral auto number) const { return with(builder->integer(element(), number)); }
  Array as(ElementType type) const { return with(builder->convert(*this, type)); }
  Array bitcast(ElementType type) const { return with(builder->bitcast(*this, type)); }

  Builder* builder;
};

template <typename... Ts>
concept Operands = ((std::same_as<Ts, Array> || std::is_arithmetic_v<Ts>) && ...) && (std::same_as<Ts, Array> || ...);

Array first_array(auto first, auto... rest) {
  if constexpr (std::same_as<decltype(first), Array>)
    return first;
  else
    return first_array(rest...);
}

Array call(ScalarOp function, auto... operands) {
  const Array model = first_array(operands...);
  return model.with(model.builder->apply(function, {model.like(operands)...}));
}

Array select(Array condition, auto if_true, auto if_false) {
  const Array model = first_array(if_true, if_false);
  return model.with(model.builder->select(condition, model.like(if_true), model.like(if_false)));
}

// clang-format off
template <typename A, typename B> requires Operands<A, B> Array operator+(A a, B b) { return call(ScalarOp::Add, a, b); }
template <typename A, typename B> requires Operands<A, B> Array operator-(A a, B b) { return call(ScalarOp::Subtract, a, b); }
template <typename A, typename B> requires Operands<A, B> Array operator*(A a, B b) { return call(ScalarOp::Multiply, a, b); }
template <typename A, typename B> requires Operands<A, B> Array operator/(A a, B b) { return call(ScalarOp::Divide, a, b); }
template <typename A, typename B> requires Operands<A, B> Array operator&(A a, B b) { return call(ScalarOp::And, a, b); }
template <typename A, typename B> requires Operands<A, B> Array operator|(A a, B b) { return call(ScalarOp::Or, a, b); }
template <typename A, typename B> requires Operands<A, B> Array operator^(A a, B b) { return call(ScalarOp::Xor, a, b); }
template <typename A, typename B> requires Operands<A, B> Array operator<<(A a, B b) { return call(ScalarOp::ShiftLeft, a, b); }
template <typename A, typename B> requires Operands<A, B> Array operator>>(A a, B b) { return call(ScalarOp::ShiftRightLogical, a, b); }
template <typename A, typename B> requires Operands<A, B> Array operator<(A a, B b) { return call(ScalarOp::Less, a, b); }
template <typename A, typename B> requires Operands<A, B> Array operator>(A a, B b) { return call(ScalarOp::Less, b, a); }
template <typename A, typename B> requires Operands<A, B> Array operator<=(A a, B b) { return call(ScalarOp::LessEqual, a, b); }
template <typename A, typename B> requires Operands<A, B> Array operator>=(A a, B b) { return call(ScalarOp::LessEqual, b, a); }
template <typename A, typename B> requires Operands<A, B> Array equal(A a, B b) { return call(ScalarOp::Equal, a, b); }
template <typename A, typename B> requires Operands<A, B> Array not_equal(A a, B b) { return call(ScalarOp::NotEqual, a, b); }
template <typename A, typename B> requires Operands<A, B> Array atan2(A y, B x) { return call(ScalarOp::Atan2, y, x); }
// clang-format on

inline Array operator-(Array a) { return call(ScalarOp::Negate, a); }
inline Array operator~(Array a) { return call(ScalarOp::Not, a); }
inline Array abs(Array a) { return call(ScalarOp::Abs, a); }
inline Array sign(Array a) { return call(ScalarOp::Sign, a); }
inline Array floor(Array a) { return call(ScalarOp::Floor, a); }
inline Array round(Array a) { return call(ScalarOp::RoundToEven, a); }
inline Array sqrt(Array a) { return call(ScalarOp::Sqrt, a); }
inline Array exp(Array a) { return call(ScalarOp::Exp, a); }
inline Array expm1(Array a) { return call(ScalarOp::Expm1, a); }
inline Array log(Array a) { return call(ScalarOp::Log, a); }
inline Array log1p(Array a) { return call(ScalarOp::Log1p, a); }
inline Array sin(Array a) { return call(ScalarOp::Sin, a); }
inline Array cos(Array a) { return call(ScalarOp::Cos, a); }
inline Array real(Array a) { return call(ScalarOp::Real, a); }
inline Array imag(Array a) { return call(ScalarOp::Imag, a); }
inline Array pow(Array a, Array b) { return call(ScalarOp::Power, a, b); }
inline Array complex(Array real, Array imag) { return call(ScalarOp::Complex, real, imag); }

}  // namespace treadle::formula
