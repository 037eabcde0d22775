#include "rewrite/tuning.h"

#include "graph/analysis.h"
#include "graph/rebuild.h"

namespace treadle {
namespace {

using enum ScalarOp;

// A reduction with fewer results than this has too few to share among threads, if its input is long.
constexpr int64_t kFewResults = 16, kFewColumns = 128, kLongInput = 1 << 16;
constexpr int64_t kLeastShares = 16, kShareLength = 4096;

Value contract(Builder& builder, const Node& node, const Values& operands, const UseCounts& uses) {
  const ElementType element = node.types[0].element;
  if (element != ElementType::F32 && element != ElementType::F64) return {};
  for (int side : {0, 1}) {
    if (!node.operands[side]->is(Multiply) || uses(node.operands[side]) > 1) continue;
    Values terms{operands[side]->operands[0], operands[side]->operands[1], operands[1 - side]};
    Value& subtracted = terms[side == 0 ? 2 : 1];
    if (node.is(Subtract)) subtracted = builder.apply(Negate, {subtracted});
    return builder.apply(MultiplyAdd, terms);
  }
  return {};
}

// The inputs with dim `d` cut into shares, and what is left over if no share length divides it.
std::pair<Values, Values> cut_into_shares(Builder& builder, std::span<const Value> inputs, int64_t d) {
  Dims dims = inputs[0].dims();
  const int64_t extent = dims[d],
                most = std::clamp<int64_t>(kShareLength / row_major_strides(dims)[d], 1, extent / kLeastShares);
  int64_t length = most;
  while (length > most / 4 && extent % length != 0) --length;
  if (extent % length != 0) length = most;
  dims[d] = length;
  dims.insert(dims.begin() + d, extent / length);
  Values shares, rest;
  for (Value input : inputs) {
    shares.push_back(builder.reshape(builder.slice_along(input, d, 0, extent - extent % length), dims));
    if (extent % length != 0) rest.push_back(builder.slice_along(input, d, extent - extent % length, extent));
  }
  return {shares, rest};
}

std::optional<Values> reduce_in_two_stages(Builder& builder, const Node& node, const Values& operands,
                                           const Region& region) {
  Dims dims = node.as<op::Reduce>()->dims;
  std::ranges::sort(dims);
  const Value input = operands[0];
  const auto cut = std::ranges::find_if(dims, [&](int64_t d) { return input.dims()[d] >= kLeastShares; });
  const bool keeps_last = !dims.empty() && dims.back() != input.rank() - 1;
  if (cut == dims.end() || input.type().size() < kLongInput ||
      node.types[0].size() >= (keeps_last ? kFewColumns : kFewResults))
    return std::nullopt;

  const size_t count = node.types.size();
  Values initial(operands.end() - static_cast<int64_t>(count), operands.end()), neutral = initial;
  if (const auto element = neutral_element(*region)) neutral[0] = builder.constant(*element);
  const auto reduce = [&](Values arrays, const Values& from, const Dims& along) {
    arrays.insert(arrays.end(), from.begin(), from.end());
    return builder.add(op::Reduce{along}, arrays, {region});
  };
  const auto [shares, rest] = cut_into_shares(builder, std::span(operands).first(count), *cut);
  Dims within = dims;
  for (int64_t& d : within) d += d >= *cut ? 1 : 0;
  Values totals = reduce(reduce(shares, neutral, within), initial, {*cut - (cut - dims.begin())});
  if (rest.empty()) return totals;
  std::ranges::copy(reduce(rest, neutral, dims), std::back_inserter(totals));
  return builder.map(*region, totals);
}

// Many additions into a small array go into several copies of it, which threads fill side by side.
std::optional<Values> scatter_into_copies(Builder& builder, const Node& node, const Values& operands,
                                          const Region& region) {
  constexpr int64_t kCopies = 8;
  op::IndexingDims indexing = node.as<op::Scatter>()->indexing;
  const Value array = operands[0], indices = operands[1], updates = operands.back();
  const bool leads_both = indexing.index_vector_dim > 0 && std::ranges::count(indexing.window_dims, 0) == 0;
  if (binary_function(*region) != Add || !leads_both || !indexing.array_batch_dims.empty() ||
      updates.dims()[0] % kCopies != 0 ||
      updates.type().size() < std::max(kLongInput, 4 * kCopies * array.type().size()))
    return std::nullopt;

  for (Dims* dims : {&indexing.window_dims, &indexing.collapsed_dims, &indexing.index_map})
    for (int64_t& d : *dims) ++d;
  ++indexing.index_vector_dim;
  indexing.array_batch_dims = indexing.index_batch_dims = {0};
  const auto in_shares = [&](Value value) {
    Dims dims = joined(std::array{kCopies}, value.dims());
    dims[1] /= kCopies;
    return builder.reshape(value, dims);
  };
  const Value zero = builder.scalar(array.element(), -0.0),
              zeros = builder.broadcast(zero, joined(std::array{kCopies}, array.dims()));
  const Value copies =
      builder.add(op::Scatter{indexing, false, false}, {zeros, in_shares(indices), in_shares(updates)}, {region})[0];
  return Values{builder.apply(Add, {array, builder.reduce(copies, zero, Add, {0})})};
}

// Filling an array is cheaper than copying one, so each op that overwrites a broadcast gets its own.
Values with_own_broadcasts(Builder& builder, const Node& node, Values operands) {
  if (!node.is<op::While, op::DynamicUpdateSlice, op::Scatter>()) return operands;
  for (Value& operand : std::span(operands).first(node.types.size()))
    if (operand->is<op::Broadcast>()) operand = builder.add(operand->operation, operand->operands);
  return operands;
}

}  // namespace

Region tune(const Graph& graph, const RewriteOptions& options) {
  const UseCounts uses(graph);
  return rebuild(
      graph, [&](Builder& builder, const Node& node, const Values& operands, const std::vector<Region>& regions) {
        std::optional<Values> tuned;
        if (node.is<op::Barrier>()) tuned = operands;
        if (!options.strict) {
          if (node.is<op::Reduce>()) tuned = reduce_in_two_stages(builder, node, operands, regions[0]);
          if (node.is<op::Scatter>()) tuned = scatter_into_copies(builder, node, operands, regions[0]);
          if (options.has_fma && (node.is(Add) || node.is(Subtract)))
            tuned = Rewritten(contract(builder, node, operands, uses)).values;
        }
        return tuned ? tuned : builder.add(node.operation, with_own_broadcasts(builder, node, operands), regions);
      });
}

}  // namespace treadle
