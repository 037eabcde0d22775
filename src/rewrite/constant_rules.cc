// Empty arrays, splats and small constants. Nothing here does work in proportion to a large array.
#include "graph/analysis.h"
#include "interp/interpreter.h"
#include "rewrite/rules.h"

namespace treadle {
namespace {

constexpr int64_t kLargestFolded = 16;

bool is_empty(Value value) { return value.type().size() == 0; }

Rewritten empty_result(const Match& match) {
  const Node& node = match.node;
  if (node.is<op::While, op::Case, op::CustomCall, op::Barrier, op::RandomBits>() || match.type().size() != 0)
    return {};
  if (node.is<op::Broadcast>() && match.operand(0).rank() == 0 && splat_of(match.operand(0))) return {};
  Values results;
  for (const TensorType& type : node.types) results.push_back(match.builder.zeros(type));
  return results;
}

Rewritten empty_operand(const Match& match) {
  const Node& node = match.node;
  if (node.operands.empty()) return {};
  const std::span<const Value> operands = node.operands;
  if (node.is<op::Dot, op::Gather, op::Convolution>() && is_empty(operands[0]))
    return match.builder.zeros(match.type());
  if (node.is<op::DynamicUpdateSlice>() && is_empty(operands[1])) return operands[0];
  if (node.is<op::Scatter>() && is_empty(operands.back()))
    return Values(operands.begin(), operands.begin() + std::ssize(node.types));
  if (node.is<op::Pad>() && is_empty(operands[0])) return match.builder.broadcast(operands[1], match.type().dims);
  if (!node.is<op::Reduce>() || !is_empty(operands[0])) return {};
  Values results;
  for (Value initial : operands.last(node.types.size()))
    results.push_back(match.builder.broadcast(initial, match.type().dims));
  return results;
}

Rewritten constant_is_splat(const op::Constant& constant, const Match& match) {
  const TensorType& type = match.type();
  if (type.rank() == 0 || type.size() > kLargestFolded) return {};
  const std::span<const std::byte> bytes(constant.value.data(), type.bytes());
  const int64_t width = byte_width(type.element);
  if (!std::ranges::equal(bytes.subspan(width), bytes.first(bytes.size() - width))) return {};
  return match.builder.broadcast(match.builder.constant(constant.value.viewed_as({type.element, {}})), type.dims);
}

Rewritten moved_splat(const Match& match) {
  if (!match.node.is<op::Reshape, op::Transpose, op::Slice, op::Reverse, op::Shift, op::Windows, op::DynamicSlice,
                     op::Gather>())
    return {};
  Value source = match.operand(0);
  if (source->is<op::Broadcast>()) source = source->operands[0];
  const bool is_canonical = match.node.is<op::Reshape>() && source == match.operand(0) && !splat_of(source);
  return source.rank() == 0 && !is_canonical ? match.builder.broadcast(source, match.type().dims) : Value();
}

Rewritten fold(const Match& match) {
  const Node& node = match.node;
  const bool is_foldable = node.is<op::Elementwise, op::Reshape, op::Transpose, op::Slice, op::Reverse, op::Concatenate,
                                   op::Pad, op::Shift, op::Reduce>();
  const auto is_small_constant = [](Value value) {
    return (value->is<op::Constant, op::Iota>() || splat_of(value)) && value.type().size() <= kLargestFolded;
  };
  if (!is_foldable || match.type().size() > kLargestFolded || !std::ranges::all_of(node.operands, is_small_constant))
    return {};

  Builder scratch(node.location);
  Values operands;
  for (Value operand : node.operands) {
    const Values inputs = operand->is<op::Broadcast>() ? Values{scratch.constant(*splat_of(operand))} : Values();
    operands.push_back(scratch.add(operand->operation, inputs));
  }
  Values results;
  for (Tensor& folded : interpret(*scratch.finish(scratch.add(node.operation, operands, node.regions)), {}))
    results.push_back(match.builder.constant(std::move(folded)));
  return results;
}

constexpr Rule kRules[] = {
    {"empty-result", empty_result},
    {"empty-operand", empty_operand},
    {"constant-is-splat", on<op::Constant, constant_is_splat>},
    {"moved-splat", moved_splat},
    {"fold", fold},
};

}  // namespace

std::span<const Rule> constant_rules() { return kRules; }

}  // namespace treadle
