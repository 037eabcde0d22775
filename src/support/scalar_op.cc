#include "support/scalar_op.h"

#include <algorithm>
#include <array>

namespace treadle {
namespace {

using enum ScalarOp;
constexpr ResultRule kSame = ResultRule::Same;

constexpr ScalarOpInfo kScalarOps[] = {
    {Add, "add", 2, kAnyValue, kSame, 1},
    {Subtract, "subtract", 2, kNumber, kSame, 1},
    {Multiply, "multiply", 2, kAnyValue, kSame, 1},
    {Divide, "divide", 2, kNumber, kSame, 8},
    {Remainder, "remainder", 2, kInteger | kFloat, kSame, 30},
    {Maximum, "maximum", 2, kAnyValue, kSame, 2},
    {Minimum, "minimum", 2, kAnyValue, kSame, 2},
    {Power, "power", 2, kNumber, kSame, 80},
    {Atan2, "atan2", 2, kInexact, kSame, 45},
    {MultiplyAdd, "multiply_add", 3, kFloat, kSame, 1},
    {And, "and", 2, kBool | kInteger, kSame, 1},
    {Or, "or", 2, kBool | kInteger, kSame, 1},
    {Xor, "xor", 2, kBool | kInteger, kSame, 1},
    {Not, "not", 1, kBool | kInteger, kSame, 1},
    {ShiftLeft, "shift_left", 2, kInteger, kSame, 1},
    {ShiftRightArithmetic, "shift_right_arithmetic", 2, kInteger, kSame, 1},
    {ShiftRightLogical, "shift_right_logical", 2, kInteger, kSame, 1},
    {Popcount, "popcnt", 1, kInteger, kSame, 4},
    {CountLeadingZeros, "count_leading_zeros", 1, kInteger, kSame, 4},
    {Negate, "negate", 1, kNumber, kSame, 1},
    {Abs, "abs", 1, kNumber, ResultRule::Part, 1},
    {Sign, "sign", 1, kNumber, kSame, 3},
    {Floor, "floor", 1, kFloat, kSame, 1},
    {Ceil, "ceil", 1, kFloat, kSame, 1},
    {RoundAwayFromZero, "round_nearest_afz", 1, kFloat, kSame, 4},
    {RoundToEven, "round_nearest_even", 1, kFloat, kSame, 1},
    {IsFinite, "is_finite", 1, kFloat, ResultRule::Bool, 2},
    {Sqrt, "sqrt", 1, kInexact, kSame, 10},
    {Rsqrt, "rsqrt", 1, kInexact, kSame, 16},
    {Cbrt, "cbrt", 1, kInexact, kSame, 40},
    {Exp, "exponential", 1, kInexact, kSame, 18},
    {Exp2, "exp2", 1, kInexact, kSame, 18},
    {Expm1, "exponential_minus_one", 1, kInexact, kSame, 25},
    {Log, "log", 1, kInexact, kSame, 28},
    {Log2, "log2", 1, kInexact, kSame, 30},
    {Log1p, "log_plus_one", 1, kInexact, kSame, 35},
    {Logistic, "logistic", 1, kInexact, kSame, 30},
    {Sin, "sine", 1, kInexact, kSame, 30},
    {Cos, "cosine", 1, kInexact, kSame, 30},
    {Tan, "tan", 1, kInexact, kSame, 45},
    {Tanh, "tanh", 1, kInexact, kSame, 32},
    {Erf, "erf", 1, kFloat, kSame, 40},
    {Equal, "equal", 2, kAnyValue, ResultRule::Bool, 1},
    {NotEqual, "not_equal", 2, kAnyValue, ResultRule::Bool, 1},
    {Less, "less", 2, kAnyValue, ResultRule::Bool, 1},
    {LessEqual, "less_equal", 2, kAnyValue, ResultRule::Bool, 1},
    {Select, "select", 3, kAnyValue, kSame, 1},
    {Convert, "convert", 1, kAnyValue, ResultRule::Given, 1},
    {Bitcast, "bitcast", 1, kAnyValue, ResultRule::Given, 0},
    {Complex, "complex", 2, kFloat, ResultRule::Complex, 0},
    {Real, "real", 1, kInexact, ResultRule::Part, 0},
    {Imag, "imag", 1, kInexact, ResultRule::Part, 0},
};

}  // namespace

std::span<const ScalarOpInfo> scalar_ops() { return kScalarOps; }

bool is_commutative(ScalarOp op) {
  return std::ranges::count(std::array{Add, Multiply, Maximum, Minimum, And, Or, Xor, Equal, NotEqual}, op) > 0;
}

bool is_comparison(ScalarOp op) { return op == Equal || op == NotEqual || op == Less || op == LessEqual; }

}  // namespace treadle
