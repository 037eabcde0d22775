#include "rewrite/tuning.h"

#include "graph/analysis.h"
#include "graph/pointwise_loops.h"
#include "graph/rebuild.h"
#include "rewrite/partial_sorts.h"
#include "rewrite/products.h"

namespace treadle {
namespace {

using enum ScalarOp;

Value contract(Builder& builder, const Node& node, const Values& operands, const UseCounts& uses) {
  if (!is_native_float(node.types[0].element)) return {};
  for (int side : {0, 1}) {
    if (!node.operands[side]->is(Multiply) || uses(node.operands[side]) > 1) continue;
    Values terms{operands[side]->operands[0], operands[side]->operands[1], operands[1 - side]};
    Value& subtracted = terms[side == 0 ? 2 : 1];
    if (node.is(Subtract)) subtracted = builder.apply(Negate, {subtracted});
    return builder.apply(MultiplyAdd, terms);
  }
  return {};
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

struct Tuner {
  // Nothing if the node stays as it is.
  Rewritten tuned(Builder& builder, const Node& node, const Values& operands,
                  const std::vector<Region>& regions) const {
    const bool for_gpu = options.for_gpu;
    if (node.is<op::Barrier>()) return operands;
    if (node.is<op::CustomCall>()) return sorts.shortened(builder, node, operands);
    // Its lanes ask whether any of them is active, so that reduction is not for threads to share.
    if (node.is<op::While>() && is_pointwise_loop(node))
      return builder.add(node.operation, operands, {node.regions[0], regions[1]});
    if (node.is<op::While>() && !for_gpu) return transpose_invariant_matrices(builder, node, operands, regions);
    if (node.is<op::Scatter>() && !for_gpu) return share_scatter(builder, node, operands, regions[0], options);
    if (node.is<op::Transpose>() && node.operands[0]->is<op::Dot>() && uses(node.operands[0]) == 1)
      return exchange_operands(builder, *node.as<op::Transpose>(), operands[0]);
    if (options.strict) return {};

    if (const auto* dot = node.as<op::Dot>()) return tune_product(builder, *dot, node, operands, uses, for_gpu);
    if (node.is<op::Reduce>()) return reduce_in_shares(builder, node, operands, regions[0], for_gpu);
    if (node.is<op::Cumulative>() && for_gpu)
      return scan_in_shares(builder, *node.as<op::Cumulative>(), operands, regions[0]);
    if ((node.is(Add) || node.is(Subtract)) && options.has_fma) return contract(builder, node, operands, uses);
    return {};
  }

  const RewriteOptions& options;
  UseCounts uses;
  PartialSorts sorts;
};

}  // namespace

Region tune(const Graph& graph, const RewriteOptions& options) {
  const Tuner tuner{options, UseCounts(graph), PartialSorts(graph)};
  const auto replace = [&](Builder& builder, const Node& node, const Values& shared,
                           const std::vector<Region>& regions) {
    const Values operands = with_own_targets(builder, node, shared);
    const Rewritten tuned = tuner.tuned(builder, node, operands, regions);
    return tuned.values ? *tuned.values : builder.add(node.operation, operands, regions);
  };
  return rebuild(graph, replace);
}

}  // namespace treadle
