#include "import/lower/known_integers.h"

#include <algorithm>

#include "import/limits.h"

namespace treadle::lower {
namespace {

using Operands = std::vector<const Dims*>;

bool could_be_sizes(const Node& node) {
  return node.is<op::Constant, op::Elementwise, op::Reshape, op::Broadcast, op::Concatenate, op::Slice>() &&
         is(node.types[0].element, kInteger | kBool) && node.types[0].size() <= int64_t{2} * limits::kRank;
}

// Arithmetic that would wrap around or divide by zero is left to run time.
bool fits(__int128 value, ElementType element) {
  const bool is_signed = is(element, kSigned);
  const __int128 limit = __int128{1} << std::min(63, bit_width(element) - (is_signed ? 1 : 0));
  return value < limit && value >= (is_signed ? -limit : 0);
}

std::optional<__int128> compute(const op::Elementwise& op, __int128 a, __int128 b, __int128 c) {
  using enum ScalarOp;
  switch (op.function) {
    case Add: return a + b;
    case Subtract: return a - b;
    case Multiply: return a * b;
    case Divide: return b == 0 ? std::nullopt : std::optional(a / b);
    case Remainder: return b == 0 ? std::nullopt : std::optional(a % b);
    case Maximum: return std::max(a, b);
    case Minimum: return std::min(a, b);
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case Not: return op.result == ElementType::Bool ? 1 - a : ~a;
    case Negate: return -a;
    case Abs: return std::max(a, -a);
    case Sign: return std::clamp<__int128>(a, -1, 1);
    case Equal: return a == b;
    case NotEqual: return a != b;
    case Less: return a < b;
    case LessEqual: return a <= b;
    case Select: return a ? b : c;
    case Convert: return a;
    default: return std::nullopt;
  }
}

std::optional<Dims> moved(const Node& node, const Operands& operands) {
  const TensorType& type = node.types[0];
  const Dims& first = *operands[0];
  if (node.is<op::Reshape>()) return first;
  if (node.is<op::Broadcast>() && first.size() == 1) return Dims(type.size(), first[0]);
  Dims result;
  if (const auto* slice = node.as<op::Slice>(); slice && type.rank() == 1) {
    for (int64_t i = 0; i < type.size(); ++i) result.push_back(first[slice->start[0] + i * slice->stride[0]]);
    return result;
  }
  if (const auto* concatenate = node.as<op::Concatenate>(); concatenate && concatenate->dim == 0) {
    for (const Dims* piece : operands) result.insert(result.end(), piece->begin(), piece->end());
    return result;
  }
  return std::nullopt;
}

}  // namespace

const std::optional<Dims>& KnownIntegers::of(Value value) {
  for (std::vector<const Node*> pending{value.node}; !pending.empty();) {
    const Node* node = pending.back();
    const size_t waiting = pending.size();
    if (!known_.contains(node) && could_be_sizes(*node))
      for (const Value operand : node->operands)
        if (!known_.contains(operand.node)) pending.push_back(operand.node);
    if (pending.size() > waiting) continue;
    if (!known_.contains(node)) known_.emplace(node, could_be_sizes(*node) ? evaluate(*node) : std::nullopt);
    pending.pop_back();
  }
  return known_.at(value.node);
}

std::optional<Dims> KnownIntegers::evaluate(const Node& node) const {
  Operands operands;
  for (const Value operand : node.operands) {
    const std::optional<Dims>& known = known_.at(operand.node);
    if (!known) return std::nullopt;
    operands.push_back(&*known);
  }
  if (!node.is<op::Constant, op::Elementwise>()) return moved(node, operands);

  Dims result;
  for (int64_t i = 0; i < node.types[0].size(); ++i) {
    const auto operand = [&](size_t position) { return position < operands.size() ? (*operands[position])[i] : 0; };
    const std::optional<__int128> element =
        node.is<op::Constant>() ? node.as<op::Constant>()->value.integer(i)
                                : compute(*node.as<op::Elementwise>(), operand(0), operand(1), operand(2));
    if (!element || !fits(*element, node.types[0].element)) return std::nullopt;
    result.push_back(static_cast<int64_t>(*element));
  }
  return result;
}

}  // namespace treadle::lower
