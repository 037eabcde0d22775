#include "plan/cone.h"

#include "graph/analysis.h"
#include "graph/upstream.h"
#include "plan/costs.h"

namespace treadle {
namespace {

// Keeps fusion linear in the size of the graph.
constexpr int kMostVisits = 64;
// A branch that is mispredicted every other time costs a fraction of this.
constexpr int kLeastSkippedCost = 50;

bool is_much_smaller(Value a, Value b) { return a.type().size() < b.type().size() / 8; }

}  // namespace

Cones::Cones(const Graph& graph, const std::vector<Form>& forms) : forms_(forms), uses_(count_uses(graph)) {
  for (const Node* node : graph.nodes()) {
    int64_t largest = 0;
    for (Value operand : node->operands) largest = std::max(largest, source_sizes_[operand.id()]);
    for (Value result : node->results()) source_sizes_.push_back(is_fusible(result) ? largest : result.type().size());
  }
}

void Cones::walk(Value root, int most_visits, FunctionRef<bool(Value, bool)> visit) const {
  int visits = 0;
  walk_upstream(std::array{root}, [&](Value value, int seen) {
    return visit(value, visits++ < most_visits && (value == root || seen == uses_[value.id()]));
  });
}

Cone Cones::exclusive(Value value, const kernel::Machine& machine) const {
  Cone cone;
  const auto size = static_cast<double>(value.type().size());
  walk(value, kMostVisits, [&](Value next, bool is_private) {
    if (splat_of(next)) return false;
    const bool is_broadcast =
        is_much_smaller(next, value) || (next->is<op::Broadcast>() && is_much_smaller(next->operands[0], value));
    // Short reductions take several elements for each of theirs, and short broadcasts share one among several.
    const Value counted = next->is<op::Reduce>() ? next->operands[0] : next;
    const double share = std::min(static_cast<double>(counted.type().size()) / size, double{costs::kUnrolledReduction});
    const bool is_computed = is_private && !is_broadcast && is_fusible(next);
    cone.cost += is_computed ? share * costs::of(*next.node) : 1;
    if (!is_computed && source_sizes_[next.id()] >= value.type().size() / 8)
      cone.traffic += costs::traffic(value, machine);
    return is_computed;
  });
  return cone;
}

std::optional<Values> Cones::inputs_of_costly_side(Value side, const Schedule& schedule) const {
  if (uses_[side.id()] > 1) return std::nullopt;
  Values inputs;
  int cost = 0;
  walk(side, costs::kLargestKernel, [&](Value next, bool is_private) {
    const bool is_skippable = is_private && next->is<op::Elementwise, op::While>() && !next->is(ScalarOp::Select) &&
                              schedule.home(next) == Home::Inline;
    if (is_skippable)
      cost += costs::of(*next.node);
    else
      inputs.push_back(next);
    return is_skippable;
  });
  return cost >= kLeastSkippedCost ? std::optional(inputs) : std::nullopt;
}

Values Cones::nearby(Value value) const {
  Values found{value};
  for (size_t i = 0; i < found.size(); ++i) {
    if (!is_fusible(found[i])) continue;
    for (Value operand : found[i]->operands) {
      if (found.size() == kMostVisits) return found;
      const bool is_broadcast =
          operand->is<op::Broadcast>() && operand->operands[0].type().size() < operand.type().size();
      if (!is_broadcast && !is_much_smaller(operand, value) && !splat_of(operand) &&
          std::ranges::count(found, operand) == 0)
        found.push_back(operand);
    }
  }
  return found;
}

}  // namespace treadle
