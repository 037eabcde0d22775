#include "plan/cone.h"

#include "graph/analysis.h"
#include "plan/costs.h"

namespace treadle {
namespace {

// Keeps fusion linear in the size of the graph.
constexpr int kMostVisits = 64;

bool is_much_smaller(Value a, Value b) { return a.type().size() < b.type().size() / 8; }

}  // namespace

Cones::Cones(const Graph& graph, const std::vector<Form>& forms) : forms_(forms), uses_(count_uses(graph)) {}

Cone Cones::exclusive(Value value) const {
  struct Reached {
    Value value;
    int uses = 0;
    int64_t repeats = 1;
  };
  Cone cone;
  std::map<int, Reached, std::greater<>> frontier{{value.id(), {value, uses_[value.id()]}}};
  for (int visits = 0; !frontier.empty(); ++visits) {
    auto [next, uses, repeats] = frontier.extract(frontier.begin()).mapped();
    if (splat_of(next)) continue;
    const bool is_broadcast =
        is_much_smaller(next, value) || (next->is<op::Broadcast>() && is_much_smaller(next->operands[0], value));
    if (is_broadcast || !is_fusible(next) || uses < uses_[next.id()] || visits > kMostVisits) {
      cone.cost += static_cast<int>(repeats);
      if (!is_broadcast) cone.traffic += costs::traffic(value);
      continue;
    }
    if (next->is<op::Reduce>()) repeats = std::min<int64_t>(repeats * product(reduced_extents(*next.node)), 1000);
    cone.cost += static_cast<int>(repeats) * costs::of(*next.node);
    for (Value operand : next->operands) {
      Reached& reached = frontier.try_emplace(operand.id(), Reached{operand}).first->second;
      ++reached.uses;
      reached.repeats = std::max(reached.repeats, repeats);
    }
  }
  return cone;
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
