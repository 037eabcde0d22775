// Collectives as calls that only move bytes (runtime/devices/collectives.h). A reduction is ordinary code on the pieces
// that a device has received, so any region and type will do, and every device and transport gets the same bits.
#include "graph/analysis.h"
#include "rewrite/expansions.h"
#include "rewrite/permute_batches.h"
#include "runtime/devices/collectives.h"
#include "support/function_ref.h"

namespace treadle {
namespace {

// A reduction over more devices goes in stages, so that its messages grow only with their logarithm.
constexpr int64_t kMostPerStage = 16;
// Up to here, receiving and reducing everything costs a device less than a second exchange would.
constexpr int64_t kMostBytesReducedByAll = 64 << 10;

struct Stages {
  DeviceGroups first, rest;
};

int64_t largest_small_divisor(int64_t number) {
  int64_t divisor = std::min(number, kMostPerStage);
  while (number % divisor != 0) --divisor;
  return divisor == 1 ? number : divisor;
}

// The first stage takes members that are next to each other in their group.
Stages stages_of(const DeviceGroups& groups) {
  if (groups.size() <= kMostPerStage) return {groups, {}};
  Stages stages;
  if (groups.lists.empty()) {
    stages.rest.axes = groups.axes;
    std::erase_if(stages.rest.axes, [](const DeviceAxis& axis) { return axis.size == 1; });
    DeviceAxis& minor = stages.rest.axes.back();
    const int64_t size = largest_small_divisor(minor.size);
    stages.first.axes = {{size, minor.stride}};
    minor = {minor.size / size, minor.stride * size};
    return stages;
  }
  const int64_t size = largest_small_divisor(groups.size());
  for (const Dims& list : groups.lists) {
    stages.rest.lists.resize(stages.rest.lists.size() + size);
    for (int64_t i = 0; i < std::ssize(list); ++i) {
      if (i % size == 0) stages.first.lists.emplace_back();
      stages.first.lists.back().push_back(list[i]);
      stages.rest.lists.end()[i % size - size].push_back(list[i]);
    }
  }
  return stages;
}

Values each(Values values, FunctionRef<Value(Value)> change) {
  for (Value& value : values) value = change(value);
  return values;
}

// Builds one graph. A "stack" is an array whose first dim runs over the members of a group.
class Expander {
 public:
  Region run(const Graph& graph) {
    batches_ = batch_permutes(graph);
    values_.resize(graph.value_count());
    is_built_.resize(graph.nodes().size());
    for (const Node* node : graph.nodes()) build(*node);
    return builder_.finish(looked_up(graph.results()));
  }

 private:
  // A batch takes some nodes out of turn.
  Values looked_up(Values values) {
    for (Value& value : values) {
      build(*value.node);
      value = values_[value.id()];
    }
    return values;
  }

  void build(const Node& node) {
    if (is_built_[node.id]) return;
    if (node.is<op::CollectivePermute>()) {
      const auto batch = batches_.find(&node);
      return build_permutes(batch == batches_.end() ? std::vector{&node} : batch->second);
    }
    const Values operands = looked_up(node.operands);
    builder_.set_location(node.location);
    std::ranges::copy(expand(node, operands), values_.begin() + node.first_value_id);
    is_built_[node.id] = true;
  }

  void build_permutes(const std::vector<const Node*>& permutes) {
    Values operands;
    std::vector<DevicePairs> pairs;
    for (const Node* permute : permutes) {
      operands.push_back(looked_up(permute->operands)[0]);
      pairs.push_back(permute->as<op::CollectivePermute>()->pairs);
    }
    builder_.set_location(permutes[0]->location);
    const Values results = call(kPermuteTarget, attributes_of(pairs), operands, types_of(operands));
    for (size_t i = 0; i < permutes.size(); ++i) {
      values_[permutes[i]->first_value_id] = results[i];
      is_built_[permutes[i]->id] = true;
    }
  }

  Values expand(const Node& node, const Values& operands) {
    if (node.is<op::Parameter>()) return {builder_.parameter(node.types[0])};
    if (node.is<op::DeviceNumber>()) return call(kDeviceNumberTarget, {}, {}, node.types);
    if (const auto* op = node.as<op::AllGather>()) return {unstacked(gathered(operands[0], op->groups), op->dim)};
    if (const auto* op = node.as<op::AllToAll>())
      return {unstacked(dealt(operands[0], op->split_dim, op->groups), op->concat_dim)};
    if (const auto* op = node.as<op::AllReduce>()) return all_reduce(operands, *node.regions[0], op->groups);
    if (const auto* op = node.as<op::ReduceScatter>()) return reduce_scatter(operands, *node.regions[0], *op);
    if (const auto* op = node.as<op::CollectiveBroadcast>())
      return call(kBroadcastTarget, attributes_of(op->groups), operands, node.types);

    std::vector<Region> regions = node.regions;
    for (Region& region : regions) region = expand_collectives(region);
    return builder_.add(node.operation, operands, std::move(regions));
  }

  Values call(const char* target, CallAttributes attributes, const Values& operands,
              const std::vector<TensorType>& types) {
    return builder_.add(
        op::CustomCall{target, std::move(attributes), types_of(operands), types, types, Dims(types.size(), -1), false},
        operands, {});
  }

  // The stack of all members' values.
  Value gathered(Value value, const DeviceGroups& groups) {
    const TensorType stack{value.element(), joined(Dims{groups.size()}, value.dims())};
    return call(kAllGatherTarget, attributes_of(groups), {value}, {stack})[0];
  }

  // The stack of this device's block, along `dim`, of each member's value.
  Value dealt(Value value, int64_t dim, const DeviceGroups& groups) {
    const Value stack = builder_.stack_blocks(value, dim, groups.size());
    return call(kAllToAllTarget, attributes_of(groups), {stack}, {stack.type()})[0];
  }

  // The layers of a stack, concatenated along their `dim`.
  Value unstacked(Value stack, int64_t dim) {
    Dims dims(stack.dims().begin() + 1, stack.dims().end()), order = sequence(stack.rank());
    dims[dim] *= stack.dims()[0];
    std::rotate(order.begin(), order.begin() + 1, order.begin() + dim + 1);
    return builder_.reshape(builder_.transpose(stack, order), dims);
  }

  Values folded(const Values& stacks, const Graph& reducer) {
    const int64_t count = stacks[0].dims()[0];
    if (count > kMostPerStage || !is_elementwise(reducer)) return folded_by_loop(stacks, reducer);
    const Dims dims(stacks[0].dims().begin() + 1, stacks[0].dims().end());
    Values so_far;
    for (int64_t member = 0; member < count; ++member) {
      for (const Value stack : stacks)
        so_far.push_back(builder_.reshape(builder_.slice_along(stack, 0, member, member + 1), dims));
      if (member > 0) so_far = builder_.map(reducer, so_far);
    }
    return so_far;
  }

  // A reduce needs an initial value, which a reducer need not have. So each element gains a flag that says it is real.
  Values folded_by_loop(const Values& stacks, const Graph& reducer) {
    const auto count = std::ssize(stacks);
    Values operands = stacks;
    operands.push_back(builder_.splat(stacks[0].type().with(ElementType::Bool), 1));
    Values initial = each(operands, [&](Value stack) { return builder_.zero(stack.element()); });
    operands.insert(operands.end(), initial.begin(), initial.end());

    std::vector<TensorType> parameters = types_of(initial);
    for (const Value value : initial) parameters.push_back(value.type());
    const Region region = make_region(builder_.location(), parameters, [&](Builder& builder, Values pair) {
      const Value first_is_real = pair[count], second_is_real = pair.back();
      pair.pop_back();
      pair.erase(pair.begin() + count);
      Values results = builder.inline_graph(reducer, pair);
      for (int64_t i = 0; i < count; ++i)
        results[i] =
            builder.select(first_is_real, builder.select(second_is_real, results[i], pair[i]), pair[count + i]);
      results.push_back(builder.apply(ScalarOp::Or, {first_is_real, second_is_real}));
      return results;
    });
    Values results = builder_.add(op::Reduce{{0}}, operands, {region});
    results.pop_back();
    return results;
  }

  Values reduce_scatter(const Values& values, const Graph& reducer, const op::ReduceScatter& op) {
    return folded(each(values, [&](Value value) { return dealt(value, op.dim, op.groups); }), reducer);
  }

  Values all_reduce(const Values& values, const Graph& reducer, const DeviceGroups& groups) {
    if (groups.size() == 1) return values;
    const auto [first, rest] = stages_of(groups);
    if (values[0].type().bytes() <= kMostBytesReducedByAll / first.size())
      return all_reduce(folded(each(values, [&](Value value) { return gathered(value, first); }), reducer), reducer,
                        rest);

    const Dims& dims = values[0].dims();
    const int64_t size = product(dims);
    const Values flat = each(values, [&](Value value) {
      const Value zero = builder_.zero(value.element());
      return builder_.pad(builder_.reshape(value, {size}), zero, {0}, {round_up(size, first.size()) - size});
    });
    return each(all_reduce(reduce_scatter(flat, reducer, {first, 0}), reducer, rest), [&](Value share) {
      return builder_.reshape(builder_.slice_along(unstacked(gathered(share, first), 0), 0, 0, size), dims);
    });
  }

  Builder builder_;
  PermuteBatches batches_;
  Values values_;               // By the id of the old value.
  std::vector<bool> is_built_;  // By the id of the old node.
};

bool involves_devices(const Node& node) { return node.is_collective() || node.is<op::DeviceNumber>(); }

}  // namespace

Region expand_collectives(const Region& graph) {
  return has_node(*graph, &involves_devices) ? Expander().run(*graph) : graph;
}

}  // namespace treadle
