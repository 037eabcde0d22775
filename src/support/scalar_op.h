// The elementwise operations, with StableHLO's meaning, defined once for the graph, the interpreter and the kernels.
// Where StableHLO leaves a result open we follow XLA: x / 0 has all bits set, x % 0 is x, MIN / -1 is MIN, an
// oversized shift gives zero or the sign, and a float converts to an integer by saturating, NaN to 0.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "support/element_type.h"

namespace treadle {

// clang-format off
enum class ScalarOp : uint8_t {
  Add, Subtract, Multiply, Divide, Remainder, Maximum, Minimum, Power, Atan2,
  MultiplyAdd,  // a * b + c with one rounding.
  And, Or, Xor, Not, ShiftLeft, ShiftRightArithmetic, ShiftRightLogical, Popcount, CountLeadingZeros,
  Negate, Abs, Sign, Floor, Ceil, RoundAwayFromZero, RoundToEven, IsFinite,
  Sqrt, Rsqrt, Cbrt, Exp, Exp2, Expm1, Log, Log2, Log1p, Logistic, Sin, Cos, Tan, Tanh, Erf,
  Equal, NotEqual, Less, LessEqual,  // IEEE comparisons; complex numbers order by real part, then imaginary.
  Select, Convert,
  Bitcast,  // Between types of one width.
  Complex, Real, Imag,
};
// clang-format on

enum class ResultRule : uint8_t {
  Same,     // As the last operand.
  Bool,     //
  Part,     // The real type of the operand.
  Complex,  // The complex type made of the operands.
  Given,    // Named by the op.
};

struct ScalarOpInfo {
  ScalarOp op;
  std::string_view name;
  int arity;
  int accepts;  // The TypeClass flags of the operands; a select's predicate aside.
  ResultRule result;
  int cost;  // In vector additions, roughly.
};

std::span<const ScalarOpInfo> scalar_ops();
inline const ScalarOpInfo& info(ScalarOp op) { return scalar_ops()[static_cast<int>(op)]; }

bool is_commutative(ScalarOp op);
bool is_comparison(ScalarOp op);

}  // namespace treadle
