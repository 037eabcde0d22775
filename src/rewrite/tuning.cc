#include "rewrite/tuning.h"

#include "graph/analysis.h"
#include "graph/rebuild.h"
#include "rewrite/partial_sorts.h"
#include "rewrite/products.h"

namespace treadle {
namespace {

using enum ScalarOp;

// A reduction with fewer results than this has too few to share among threads, if its input is long.
constexpr int64_t kFewResults = 16, kFewColumns = 128, kLongInput = 1 << 16;
constexpr int64_t kLeastShares = 16, kShareLength = 4096;
// A GPU gives a result at most one block, and wants this many; or where neighbouring threads take columns, more.
constexpr int64_t kGpuResults = 1024, kGpuColumns = 1 << 15, kGpuShareLength = 2048;
constexpr int64_t kBandRows = 32, kLeastBandedBytes = 1 << 20;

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

// The inputs with dim `d` cut into shares of `most` or somewhat fewer, and what is left over if no length divides it.
std::pair<Values, Values> cut_into_shares(Builder& builder, std::span<const Value> inputs, int64_t d, int64_t most) {
  Dims dims = inputs[0].dims();
  const int64_t extent = dims[d];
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

// How long the shares of a reduction along dim `d` should be, if it is better done in shares.
std::optional<int64_t> share_length(const Node& node, int64_t d, bool keeps_last, bool for_gpu) {
  const TensorType& input = node.operands[0].type();
  const int64_t extent = input.dims[d], row = row_major_strides(input.dims)[d], results = node.types[0].size();
  if (input.size() < kLongInput) return std::nullopt;
  if (for_gpu) {
    const int64_t shares =
        std::min(ceil_div(keeps_last ? kGpuColumns : kGpuResults, results), input.size() / results / kGpuShareLength);
    return shares > 1 ? std::optional(ceil_div(extent, std::min(shares, extent))) : std::nullopt;
  }
  if (results < (keeps_last ? kFewColumns : kFewResults))
    return std::clamp<int64_t>(kShareLength / row, 1, extent / kLeastShares);
  // Sums down long columns go a band at a time, in few enough rows for the prefetcher to follow.
  const bool is_down_columns = results == row && extent >= 4 * kBandRows && input.bytes() > kLeastBandedBytes;
  return is_down_columns ? std::optional(kBandRows) : std::nullopt;
}

std::optional<Values> reduce_in_two_stages(Builder& builder, const Node& node, const Values& operands,
                                           const Region& region, bool for_gpu) {
  Dims dims = node.as<op::Reduce>()->dims;
  std::ranges::sort(dims);
  const Value input = operands[0];
  const auto cut = std::ranges::find_if(dims, [&](int64_t d) { return input.dims()[d] >= kLeastShares; });
  const auto length =
      cut == dims.end() ? std::nullopt : share_length(node, *cut, dims.back() != input.rank() - 1, for_gpu);
  if (!length) return std::nullopt;

  const size_t count = node.types.size();
  Values initial(operands.end() - static_cast<int64_t>(count), operands.end()), neutral = initial;
  if (const auto element = neutral_element(*region)) neutral[0] = builder.constant(*element);
  const auto reduce = [&](Values arrays, const Values& from, const Dims& along) {
    arrays.insert(arrays.end(), from.begin(), from.end());
    return builder.add(op::Reduce{along}, arrays, {region});
  };
  const auto [shares, rest] = cut_into_shares(builder, std::span(operands).first(count), *cut, *length);
  Dims within = dims;
  for (int64_t& d : within) d += d >= *cut ? 1 : 0;
  Values totals = reduce(reduce(shares, neutral, within), initial, {*cut - (cut - dims.begin())});
  if (rest.empty()) return totals;
  std::ranges::copy(reduce(rest, neutral, dims), std::back_inserter(totals));
  return builder.map(*region, totals);
}

Value tune_product(Builder& builder, const op::Dot& dot, const Node& node, const Values& operands,
                   const UseCounts& uses, bool for_gpu) {
  const bool is_only_reader = uses(node.operands[0]) == 1 && uses(without_reshapes(node.operands[0])) == 1;
  const Value normalised =
      is_only_reader && operands.size() == 2 ? normalise_afterwards(builder, dot, operands) : Value();
  if (normalised) return normalised;
  return for_gpu ? split_depth(builder, dot, operands) : with_computed_matrix_first(builder, dot, operands);
}

// Each op that overwrites a broadcast or a slice gets its own, which costs no more than a copy of a shared one.
Values with_own_targets(Builder& builder, const Node& node, Values operands) {
  if (!node.is<op::While, op::DynamicUpdateSlice, op::Scatter>()) return operands;
  for (Value& operand : std::span(operands).first(node.types.size()))
    if (operand->is<op::Broadcast, op::Slice>()) operand = builder.add(operand->operation, operand->operands);
  return operands;
}

}  // namespace

Region tune(const Graph& graph, const RewriteOptions& options) {
  const UseCounts uses(graph);
  const PartialSorts sorts(graph);
  return rebuild(graph,
                 [&](Builder& builder, const Node& node, const Values& shared, const std::vector<Region>& regions) {
                   const Values operands = with_own_targets(builder, node, shared);
                   std::optional<Values> tuned;
                   if (node.is<op::While>() && !options.for_gpu)
                     tuned = transpose_invariant_matrices(builder, node, operands, regions);
                   if (node.is<op::Barrier>()) tuned = operands;
                   if (node.is<op::CustomCall>()) tuned = sorts.shortened(builder, node, operands);
                   if (node.is<op::Scatter>() && !options.for_gpu)
                     tuned = share_scatter(builder, node, operands, regions[0], options);
                   if (const auto* transpose = node.as<op::Transpose>();
                       transpose && node.operands[0]->is<op::Dot>() && uses(node.operands[0]) == 1)
                     tuned = Rewritten(exchange_operands(builder, *transpose, operands[0])).values;
                   if (!options.strict) {
                     if (const auto* dot = node.as<op::Dot>())
                       tuned = Rewritten(tune_product(builder, *dot, node, operands, uses, options.for_gpu)).values;
                     if (node.is<op::Reduce>())
                       tuned = reduce_in_two_stages(builder, node, operands, regions[0], options.for_gpu);
                     if (node.is<op::Cumulative>() && options.for_gpu)
                       tuned = scan_in_shares(builder, *node.as<op::Cumulative>(), operands, regions[0]);

                     if (options.has_fma && (node.is(Add) || node.is(Subtract)))
                       tuned = Rewritten(contract(builder, node, operands, uses)).values;
                   }
                   return tuned ? tuned : builder.add(node.operation, operands, regions);
                 });
}

}  // namespace treadle
