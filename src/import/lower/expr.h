// Elementwise formulas, written with operators.
#pragma once

#include "graph/builder.h"

namespace treadle::lower {

// A value in a graph under construction, or a number, which takes the element type of the values that it meets.
class Expr {
 public:
  Expr(Builder& builder, Value value) : builder_(&builder), value_(value) {}
  Expr(double number) : number_(number) {}

  Value value() const { return value_; }
  ElementType element() const { return value_.element(); }
  Expr to(ElementType element) const { return {*builder_, builder_->convert(value_, element)}; }
  Expr bitcast(ElementType element) const { return {*builder_, builder_->bitcast(value_, element)}; }
  // Constants of this one's element type.
  Expr constant(double number) const { return {*builder_, builder_->scalar(element(), number)}; }
  Expr constant_bits(uint64_t bits) const {
    return {*builder_, builder_->constant(Tensor::scalar_bits(element(), bits))};
  }

  // Numbers take the element type of the last value among the operands.
  friend Expr apply(ScalarOp function, std::initializer_list<Expr> operands);

 private:
  Builder* builder_ = nullptr;
  Value value_;
  double number_ = 0;
};

inline Expr apply(ScalarOp function, std::initializer_list<Expr> operands) {
  const Expr& model = *std::find_if(std::rbegin(operands), std::rend(operands), [](auto& x) { return x.builder_; });
  Values values;
  for (const Expr& x : operands) values.push_back(x.builder_ ? x.value_ : model.constant(x.number_).value_);
  return {*model.builder_, model.builder_->apply(function, std::move(values))};
}

inline Expr operator+(const Expr& a, const Expr& b) { return apply(ScalarOp::Add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return apply(ScalarOp::Subtract, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return apply(ScalarOp::Multiply, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return apply(ScalarOp::Divide, {a, b}); }
inline Expr operator&(const Expr& a, const Expr& b) { return apply(ScalarOp::And, {a, b}); }
inline Expr operator|(const Expr& a, const Expr& b) { return apply(ScalarOp::Or, {a, b}); }
inline Expr operator^(const Expr& a, const Expr& b) { return apply(ScalarOp::Xor, {a, b}); }
inline Expr operator<<(const Expr& a, const Expr& b) { return apply(ScalarOp::ShiftLeft, {a, b}); }
inline Expr operator>>(const Expr& a, const Expr& b) { return apply(ScalarOp::ShiftRightLogical, {a, b}); }
inline Expr operator==(const Expr& a, const Expr& b) { return apply(ScalarOp::Equal, {a, b}); }
inline Expr operator!=(const Expr& a, const Expr& b) { return apply(ScalarOp::NotEqual, {a, b}); }
inline Expr operator<(const Expr& a, const Expr& b) { return apply(ScalarOp::Less, {a, b}); }
inline Expr operator<=(const Expr& a, const Expr& b) { return apply(ScalarOp::LessEqual, {a, b}); }
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
inline Expr operator-(const Expr& x) { return apply(ScalarOp::Negate, {x}); }

inline Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  return apply(ScalarOp::Select, {condition, a, b});
}
inline Expr atan2(const Expr& y, const Expr& x) { return apply(ScalarOp::Atan2, {y, x}); }
inline Expr pow(const Expr& x, const Expr& y) { return apply(ScalarOp::Power, {x, y}); }
inline Expr complex(const Expr& real, const Expr& imag) { return apply(ScalarOp::Complex, {real, imag}); }
inline Expr real(const Expr& x) { return apply(ScalarOp::Real, {x}); }
inline Expr imag(const Expr& x) { return apply(ScalarOp::Imag, {x}); }
inline Expr abs(const Expr& x) { return apply(ScalarOp::Abs, {x}); }
inline Expr sign(const Expr& x) { return apply(ScalarOp::Sign, {x}); }
inline Expr floor(const Expr& x) { return apply(ScalarOp::Floor, {x}); }
inline Expr round(const Expr& x) { return apply(ScalarOp::RoundToEven, {x}); }
inline Expr sqrt(const Expr& x) { return apply(ScalarOp::Sqrt, {x}); }
inline Expr exp(const Expr& x) { return apply(ScalarOp::Exp, {x}); }
inline Expr expm1(const Expr& x) { return apply(ScalarOp::Expm1, {x}); }
inline Expr log(const Expr& x) { return apply(ScalarOp::Log, {x}); }
inline Expr log1p(const Expr& x) { return apply(ScalarOp::Log1p, {x}); }
inline Expr sin(const Expr& x) { return apply(ScalarOp::Sin, {x}); }
inline Expr cos(const Expr& x) { return apply(ScalarOp::Cos, {x}); }

}  // namespace treadle::lower
