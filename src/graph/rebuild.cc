#include "graph/rebuild.h"

#include <algorithm>
#include <unordered_map>

namespace treadle {
namespace {

class Rebuilder {
 public:
  explicit Rebuilder(const Replacement& replace) : replace_(replace) {}

  Region run(const Graph& graph) {
    Builder builder;
    return builder.finish(
        replay(graph, builder.parameters(types_of(graph.parameters())), [&](const Node& node, Values operands) {
          builder.set_location(node.location);
          return visit(builder, node, std::move(operands));
        }));
  }

 private:
  Values visit(Builder& builder, const Node& node, Values operands) {
    std::vector<Region> regions;
    for (const Region& region : node.regions) {
      if (!done_.contains(region.get())) done_.emplace(region.get(), run(*region));
      regions.push_back(done_.at(region.get()));
    }
    std::optional<Values> results = replace_(builder, node, operands, regions);
    if (!results) return builder.add(node.operation, std::move(operands), std::move(regions));
    if (results->size() != node.types.size())
      throw CompilerBug(node.location, "{} has {} results, but its replacement has {}", name_of(node.operation),
                        node.types.size(), results->size());
    return *std::move(results);
  }

  const Replacement& replace_;
  std::unordered_map<const Graph*, Region> done_;  // Regions that nodes share stay shared.
};

}  // namespace

Values replay(const Graph& graph, const Values& arguments, FunctionRef<Values(const Node&, Values)> visit) {
  Values by_id(graph.value_count());
  const auto looked_up = [&](Values values) {
    for (Value& value : values) value = by_id[value.id()];
    return values;
  };
  for (const Node* node : graph.nodes()) {
    if (const auto* parameter = node->as<op::Parameter>())
      by_id[node->first_value_id] = arguments.at(parameter->position);
    else
      std::ranges::copy(visit(*node, looked_up(node->operands)), by_id.begin() + node->first_value_id);
  }
  return looked_up(graph.results());
}

Region rebuild(const Graph& graph, const Replacement& replace) { return Rebuilder(replace).run(graph); }

}  // namespace treadle
