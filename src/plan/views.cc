#include "plan/views.h"

namespace treadle {
namespace {

View view_of(Value operand, Point at, ElementType accumulator, Sources& sources) {
  View view{operand, flatten(at, operand.dims()), variables_of(at)};
  for (Value value = operand;;) {
    const ElementType from = value->operands.empty() ? accumulator : value->operands[0].element();
    const bool widens = value->is(ScalarOp::Convert) && value.element() == accumulator &&
                        (is(from, kFloat) ? bit_width(from) < bit_width(accumulator) : byte_width(from) == 1);
    if (!widens && !only_renames_positions(*value.node)) return view;
    Sources next = sources_of(*value.node, at);
    value = next.data[0].value;
    at = std::move(next.data[0].at);
    const Index position = flatten(at, value.dims());
    if (position.nonlinear_variables() != 0) return view;
    view = {value, position, view.variables};
    std::ranges::move(next.indices, std::back_inserter(sources.indices));
  }
}

// Whether the lhs is a batch of large matrices that are summed down their columns. Tiles then follow those rows and not
// the result's, and threads share the batch.
bool sums_down_large_lhs(const Node& node) {
  constexpr int64_t kLeastMatrices = 4, kBytesWorthOneThread = 64 << 20;
  const op::Dot& dot = *node.as<op::Dot>();
  const TensorType& lhs = node.operands[0].type();
  const int64_t batch = lhs.rank() - 2;
  return batch > 0 && dot.lhs_batch == sequence(batch) && dot.lhs_contracting == Dims{batch} &&
         (product(pick(lhs.dims, dot.lhs_batch)) >= kLeastMatrices || lhs.bytes() >= kBytesWorthOneThread) &&
         lhs.size() >= node.types[0].size();
}

}  // namespace

void find_views(Step& contraction, Sources& sources) {
  const Node& node = *contraction.node;
  const op::Dot& dot = *node.as<op::Dot>();
  const Dims dims = joined(node.types[0].dims, pick(node.operands[0].dims(), dot.lhs_contracting));
  Dims order = sequence(std::ssize(dims));
  if (sums_down_large_lhs(node)) std::rotate(order.begin() + std::ssize(dot.lhs_batch), order.end() - 1, order.end());
  const Point in_order = every_point(pick(dims, order));
  Point all;
  for (int64_t place : inverse_permutation(order)) all.push_back(in_order[place]);
  const Point in_result(all.begin(), all.begin() + node.types[0].rank());
  contraction.target = {node.result(), flatten(in_result, node.types[0].dims), variables_of(in_result)};
  contraction.nest.domain = without_unit_dims(pick(dims, order));
  contraction.nest.sequential = variables_of(all) & ~variables_of(in_result);

  size_t next_free = dot.lhs_batch.size();
  const auto add_view = [&](Value operand, const Dims& batch, const Dims& contracting) {
    Point at(operand.rank());
    for (size_t i = 0; i < batch.size(); ++i) at[batch[i]] = all[i];
    for (int64_t d : other_dims(operand.rank(), batch, contracting)) at[d] = all[next_free++];
    for (size_t i = 0; i < contracting.size(); ++i) at[contracting[i]] = all[node.types[0].rank() + i];
    contraction.views.push_back(view_of(operand, std::move(at), dot.result, sources));
  };
  add_view(node.operands[0], dot.lhs_batch, dot.lhs_contracting);
  add_view(node.operands[1], dot.rhs_batch, dot.rhs_contracting);
  for (Value columns : std::span(node.operands).subspan(2)) {
    const Point row(all.begin(), all.begin() + columns.rank());
    contraction.views.push_back({without_reshapes(columns), flatten(row, columns.dims()), variables_of(row)});
  }
}

}  // namespace treadle
