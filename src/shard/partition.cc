#include "shard/partition.h"

#include <algorithm>
#include <utility>

#include "shard/alignment.h"
#include "shard/demand.h"
#include "shard/propagation.h"
#include "shard/share.h"
#include "shard/transfer.h"

namespace treadle {
namespace shard {
namespace {

// Builds the local form of one graph. A copy is made just before its first reader.
class Emitter {
 public:
  Emitter(const ShardedGraph& graph, const Placement& placement, std::vector<Gathering>& gatherings)
      : builder(placement), graph_(graph), gatherings_(gatherings), locals_(graph.values.size()) {}

  Values parameters() {
    Values values;
    for (const Value whole : graph_.graph->parameters())
      values.push_back(builder.parameter({whole.element(), graph_[whole].home.local_dims()}));
    return values;
  }

  Values run(const Values& arguments, const std::vector<Layout>& layouts) {
    for (const Node* node : graph_.graph->nodes()) {
      builder.set_location(node->location);
      reader_ = name_of(node->operation);
      if (node->types.empty()) {
        emit(*node, {}, arguments);
        continue;
      }
      for (const Layout& layout : graph_[node->result()].made) {
        const Values results = emit(*node, layout, arguments);
        for (const Value result : node->results()) locals_[result.id()].made.push_back(results[result.index]);
      }
    }
    reader_ = "return";
    Values results;
    for (const Value whole : graph_.graph->results()) {
      builder.set_location(whole->location);
      results.push_back(fetch(whole, layouts[results.size()]));
    }
    return results;
  }

  LocalBuilder builder;

 private:
  struct Locals {
    Values made, copies;
  };

  Values emit(const Node& node, const Layout& layout, const Values& arguments) {
    if (const auto* parameter = node.as<op::Parameter>()) return {arguments[parameter->position]};
    if (!hands_on(node)) return compute(node, layout);
    Values operands;
    for (const Value operand : node.operands)
      operands.push_back(fetch(operand, entry_layout(graph_, node, operands.size())));
    std::vector<Region> regions;
    for (const ShardedGraph& region : graph_.regions[node.id]) {
      Emitter inner(region, builder.placement, gatherings_);
      regions.push_back(
          inner.builder.finish(inner.run(inner.parameters(), exit_layouts(graph_, node, regions.size()))));
    }
    return builder.add(node.operation, std::move(operands), std::move(regions));
  }

  Values compute(const Node& node, const Layout& layout) {
    return compute_share(builder, graph_, node, layout,
                         [&](Value value, const Layout& needed) { return fetch(value, needed); });
  }

  Value fetch(Value value, const Layout& needed) {
    if (needed.is_empty()) return builder.zeros({value.element(), needed.local_dims()});
    if (is_remade(*value.node)) return compute(*value.node, needed)[0];
    const std::vector<Layout>&made = graph_[value].made, &copies = graph_[value].copies;
    Locals& locals = locals_[value.id()];
    if (const std::optional<size_t> part = holder_of(made, needed))
      return transfer(builder, {locals.made[*part], made[*part], value.dims()}, needed);

    const Layout layout = needed.in_terms_of(made.at(0));
    const std::optional<size_t> holder = holder_of(copies, layout);
    if (!holder)
      throw CompilerBug(builder.location(), "{} reads a part of {} that it did not ask for", reader_, value.type());
    locals.copies.resize(copies.size());
    Value& copy = locals.copies[*holder];
    if (!copy) copy = transfer(builder, {locals.made[0], made[0], value.dims()}, copies[*holder]);
    if (const int64_t bytes = std::exchange(builder.gathered_bytes, 0); bytes > 0)
      gatherings_.push_back({std::string(reader_), builder.location(), value.type(), bytes});
    return transfer(builder, {copy, copies[*holder], value.dims()}, layout);
  }

  const ShardedGraph& graph_;
  std::vector<Gathering>& gatherings_;
  std::vector<Locals> locals_;  // By value id.
  std::string_view reader_;
};

Layout layout_of(const ShardedType& type) {
  Layout layout = Layout::blocks(prime_axes(type.sharding, type.whole.rank()), type.whole.dims);
  layout.unreduced = prime_axes(type.sharding.unreduced);
  return layout;
}

}  // namespace
}  // namespace shard

Partitioned partition(const Module& module) {
  using namespace shard;
  ShardedGraph graph(*module.main);
  Partitioned result{{.name = module.name, .donated = module.donated, .placement = propagate(module, graph)}};
  const Placement& placement = result.module.placement;
  for (size_t k = 0; k < placement.arguments.size(); ++k)
    fix_home(graph.parameter(k), layout_of(placement.arguments[k]));
  align(graph);
  std::vector<Layout> layouts(placement.results.size());
  std::ranges::transform(placement.results, layouts.begin(), layout_of);
  choose_layouts(graph, layouts, placement);

  Emitter emitter(graph, placement, result.gatherings);
  Values blocks = emitter.parameters();
  for (size_t k = 0; k < blocks.size(); ++k)
    blocks[k] = from_device_order(emitter.builder, blocks[k], placement.arguments[k].sharding);
  blocks = emitter.run(blocks, layouts);
  for (size_t k = 0; k < blocks.size(); ++k)
    blocks[k] = to_device_order(emitter.builder, blocks[k], placement.results[k].sharding);
  result.module.main = emitter.builder.finish(std::move(blocks));
  return result;
}

}  // namespace treadle
