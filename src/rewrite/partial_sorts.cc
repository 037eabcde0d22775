#include "rewrite/partial_sorts.h"

#include "runtime/routines/routines.h"

namespace treadle {
namespace {

// A result of a sort, in which the sorted dim may have moved.
struct Sorted {
  const Node* sort = nullptr;
  int64_t dim = 0;
};

Sorted sorted_source(Value value) {
  if (const auto* transpose = value->as<op::Transpose>()) {
    const Sorted source = sorted_source(value->operands[0]);
    return source.sort ? Sorted{source.sort, inverse_permutation(transpose->permutation)[source.dim]} : source;
  }
  const auto* call = value->as<op::CustomCall>();
  return call && call->target == kSortTarget && value.rank() > 0 ? Sorted{value.node, value.rank() - 1} : Sorted();
}

// The first position that a node reads along `dim` of its first operand, and the one after the last.
std::pair<int64_t, int64_t> read_along(const Node& node, int64_t dim) {
  constexpr int64_t kMostIndices = 64;
  const int64_t extent = node.operands[0].dims()[dim];
  if (const auto* slice = node.as<op::Slice>()) return {slice->start[dim], slice->limit[dim]};
  const auto* gather = node.as<op::Gather>();
  const auto* indices = gather ? node.operands[1]->as<op::Constant>() : nullptr;
  if (!indices || gather->indexing.index_map != Dims{dim} || indices->value.type().size() > kMostIndices ||
      node.operands[1].element() == ElementType::U64)
    return {0, extent};
  const int64_t size = gather->slice_size[dim];
  std::pair<int64_t, int64_t> part{extent, 0};
  for (int64_t i = 0; i < indices->value.type().size(); ++i) {
    const int64_t start = std::clamp<int64_t>(indices->value.integer(i), 0, extent - size);
    part = {std::min(part.first, start), std::max(part.second, start + size)};
  }
  return part;
}

}  // namespace

op::CustomCall sort_call(int64_t keys, int64_t first, std::vector<TensorType> operands,
                         const std::vector<TensorType>& results) {
  const auto number = [](int64_t value) { return Tensor::scalar_bits(ElementType::S64, value); };
  return {kSortTarget,
          {{"keys", number(keys)}, {"first", number(first)}},
          std::move(operands),
          results,
          results,
          Dims(results.size(), -1)};
}

void PartialSorts::find(const Graph& graph) {
  const auto note = [&](Value value, const Node* reader) {
    const auto [sort, dim] = sorted_source(value);
    if (!sort) return;
    const auto [first, limit] =
        reader && reader->operands[0] == value ? read_along(*reader, dim) : std::pair(int64_t{0}, value.dims()[dim]);
    Part& part = parts_[sort];
    part = {std::min(part.first, first), std::max(part.limit, limit)};
  };
  for (const Node* node : graph.nodes()) {
    if (node->is<op::Transpose>()) continue;
    for (Value operand : node->operands) note(operand, node);
    for (const Region& region : node->regions)
      if (node->is<op::While, op::Case>()) find(*region);
  }
  for (Value result : graph.results()) note(result, nullptr);
}

std::optional<Values> PartialSorts::shortened(Builder& builder, const Node& node, const Values& operands) const {
  const auto found = parts_.find(&node);
  if (found == parts_.end()) return std::nullopt;
  const auto [first, limit] = found->second;
  const op::CustomCall& call = *node.as<op::CustomCall>();
  const int64_t length = node.types[0].dims.back();
  // Complex arrays have become pairs, which the call still declares as they were.
  if (limit <= first || limit - first == length || call.declared_results != node.types || call.attributes.size() != 2)
    return std::nullopt;

  std::vector<TensorType> types = node.types;
  for (TensorType& type : types) type.dims.back() = limit - first;
  const op::CustomCall partial =
      sort_call(CallSite{.attributes = call.attributes}.integer("keys"), first, call.declared_operands, types);
  Dims low(types[0].rank()), high(types[0].rank());
  low.back() = first;
  high.back() = length - limit;
  Values results = builder.add(partial, operands, {});
  for (Value& result : results) result = builder.pad(result, builder.scalar(result.element(), 0), low, high);
  return results;
}

}  // namespace treadle
