#include <set>

#include "graph/analysis.h"
#include "graph/pointwise_loops.h"
#include "graph/rebuild.h"
#include "rewrite/batched_loops.h"

namespace treadle {
namespace {

// Whether two values of different regions are the same function of the parameters.
bool are_alike(Value a, Value b) {
  const auto same_region = [](const Region& x, const Region& y) { return same_structure(*x, *y); };
  std::set<std::pair<int, int>> seen;
  for (std::vector<std::pair<Value, Value>> work{{a, b}}; !work.empty();) {
    const auto [x, y] = work.back();
    work.pop_back();
    if (!seen.emplace(x.id(), y.id()).second) continue;
    if (x.index != y.index || x->operation != y->operation || x->operands.size() != y->operands.size() ||
        x->has_side_effect || !std::ranges::equal(x->regions, y->regions, same_region))
      return false;
    for (size_t i = 0; i < x->operands.size(); ++i) work.emplace_back(x->operands[i], y->operands[i]);
  }
  return true;
}

// The array that says who is active, in each region.
struct Activity {
  Value tested, copy;
};

std::optional<Activity> find_activity(const Graph& condition, const Graph& body) {
  if (condition.has_side_effect()) return std::nullopt;
  for (size_t n = condition.nodes().size(); n-- > 0;) {
    if (!is_any(*condition.nodes()[n])) continue;
    const Value tested = without_reshapes(condition.nodes()[n]->operands[0]);
    if (tested->is<op::Parameter>() || tested->types.size() > 1) continue;
    for (const Node* node : body.nodes())
      if (node->types == tested->types && are_alike(node->result(), tested)) return Activity{tested, node->result()};
  }
  return std::nullopt;
}

bool can_round_differently(const Graph& condition) {
  return has_node(condition, [](const Node& node) {
    return (node.is(ScalarOp::Multiply) || node.is<op::Reduce, op::Cumulative, op::Dot>()) &&
           is(node.types[0].element, kFloat);
  });
}

// A copy of a region, in which `swap` sees what stands for one of its values and gives what is to be used instead.
Values copy_with(Builder& builder, const Graph& region, const Values& arguments, Value value,
                 FunctionRef<Value(Value)> swap) {
  return replay(region, arguments, [&](const Node& node, Values operands) {
    builder.set_location(node.location);
    const Values results = builder.add(node.operation, std::move(operands), node.regions);
    return &node == value.node ? Values{swap(results[0])} : results;
  });
}

// The results of the loop with a new first state, which says who is active. `stays_inactive` spells out that a member
// which has stopped does not start again; that is true only of a pointwise loop.
Values with_activity(Builder& outer, const Values& operands, const Graph& condition, const Graph& body,
                     const Activity& activity, bool stays_inactive) {
  const Location location = outer.location();
  const auto test = [&](Builder& builder, const Values& state) {
    Value tested;
    copy_with(builder, condition, state, activity.tested, [&](Value value) { return tested = value; });
    return tested;
  };
  const auto goes_on = [&](Builder& builder, const Values& parameters) {
    const Values state(parameters.begin() + 1, parameters.end());
    return copy_with(builder, condition, state, activity.tested, [&](Value) { return parameters[0]; });
  };
  const auto step = [&](Builder& builder, const Values& parameters) {
    const Value is_active = parameters[0];
    Values state(parameters.begin() + 1, parameters.end());
    Values next = copy_with(builder, body, state, activity.copy, [&](Value) { return is_active; });
    std::ranges::copy(next, state.begin());
    const Value will_be_active = test(builder, state);
    next.insert(next.begin(), stays_inactive ? builder.select(is_active, will_be_active, is_active) : will_be_active);
    return next;
  };
  Values carried = operands;
  carried.insert(carried.begin(), test(outer, operands));
  const std::vector<TensorType> types = types_of(carried);
  outer.set_location(location);
  const Values results =
      outer.add(op::While{}, carried, {make_region(location, types, goes_on), make_region(location, types, step)});
  return {results.begin() + 1, results.end()};
}

std::optional<Values> carry(Builder& builder, const Node& loop, const Values& operands,
                            const std::vector<Region>& regions) {
  if (!loop.is<op::While>() || loop.types.empty()) return std::nullopt;
  const Graph &condition = *regions[0], &body = *regions[1];
  const std::optional<Activity> activity = find_activity(condition, body);
  if (!activity) return std::nullopt;
  if (!loop.has_side_effect) {  // A trial with one would stay in the graph.
    Values results = with_activity(builder, operands, condition, body, *activity, true);
    if (is_pointwise_loop(*results[0].node)) return results;
  }
  if (!can_round_differently(condition)) return std::nullopt;
  return with_activity(builder, operands, condition, body, *activity, false);
}

}  // namespace

Region carry_conditions(const Region& graph) {
  const auto recomputes = [](const Node& node) {
    return node.is<op::While>() && find_activity(*node.regions[0], *node.regions[1]).has_value();
  };
  return has_node(*graph, recomputes) ? rebuild(*graph, carry) : graph;
}

}  // namespace treadle
