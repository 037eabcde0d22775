// The identities that Builder applies to integers and booleans. Floats are the business of the graph's rules.
#include "kernel/builder.h"

namespace treadle::kernel {
namespace {

// Constants are extended to 64 bits as their type says, so T is int64_t or uint64_t.
template <typename T>
std::optional<uint64_t> evaluate(Op op, T a, T b) {
  const auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  switch (op) {
    case Op::Add: return x + y;
    case Op::Subtract: return x - y;
    case Op::Multiply: return x * y;
    case Op::Divide: return b > 0 ? std::optional<uint64_t>(a / b) : std::nullopt;
    case Op::Remainder: return b > 0 ? std::optional<uint64_t>(a % b) : std::nullopt;
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::And: return x & y;
    case Op::Or: return x | y;
    case Op::Xor: return x ^ y;
    case Op::ShiftLeft: return x << (y % 64);
    case Op::ShiftRight: return a >> (y % 64);
    default: return std::nullopt;
  }
}

template <typename T>
std::optional<bool> compare(Op op, T a, T b) {
  switch (op) {
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Less: return a < b;
    case Op::LessEqual: return a <= b;
    default: return std::nullopt;
  }
}

// op(value, constant), or nothing.
Value with_constant(Op op, Value value, int64_t constant) {
  const bool all_ones = constant == value.builder->as_constant(like(value, -1));
  switch (op) {
    case Op::Add:
    case Op::Subtract:
    case Op::Xor:
    case Op::ShiftLeft:
    case Op::ShiftRight: return constant == 0 ? value : Value();
    case Op::Multiply:
      if (constant == 0) return like(value, 0);
      [[fallthrough]];
    case Op::Divide: return constant == 1 ? value : Value();
    case Op::And:
    case Op::Or:
      if (constant != 0 && !all_ones) return {};
      return all_ones == (op == Op::And) ? value : like(value, constant);
    default: return {};
  }
}

bool commutes(Op op) { return op == Op::Add || op == Op::Multiply || op == Op::And || op == Op::Or || op == Op::Xor; }

}  // namespace

Value Builder::fold(Op op, const Values& operands) {
  if (op == Op::Select) {
    if (const auto condition = as_constant(operands[0])) return operands[*condition ? 1 : 2];
    return operands[1].id == operands[2].id ? operands[1] : Value();
  }
  const ElementType element = operands[0].element();
  if (operands.size() != 2 || is(element, kFloat)) return {};
  const auto a = as_constant(operands[0]), b = as_constant(operands[1]);
  if (a && b) {
    const bool is_signed = is(element, kSigned);
    if (const auto truth = is_signed ? compare(op, *a, *b) : compare<uint64_t>(op, *a, *b)) return boolean(*truth);
    const auto bits = is_signed ? evaluate(op, *a, *b) : evaluate<uint64_t>(op, *a, *b);
    return bits ? constant_bits(element, *bits) : Value();
  }
  if ((op == Op::And || op == Op::Or) && operands[0].id == operands[1].id) return operands[0];
  if (b) return with_constant(op, operands[0], *b);
  return a && commutes(op) ? with_constant(op, operands[1], *a) : Value();
}

}  // namespace treadle::kernel
