// A value's long dims are the batch, and each position in its short dims is a component. The ops' index maps say which
// components of the operands make each one of the result.
#include "graph/pointwise_loops.h"
#include "graph/rebuild.h"
#include "graph/sources.h"
#include "rewrite/batched_loops.h"

namespace treadle {
namespace {

constexpr int64_t kLongestShortDim = 16, kMostComponents = 32;
// Of the split regions, as ScalarOpInfo counts it. The code of a longer one is not worth its time to compile.
constexpr int64_t kMostCost = 1200;

bool is_long(int64_t extent) { return extent > kLongestShortDim; }

Dims batch_of(Dims dims) {
  std::erase_if(dims, std::not_fn(is_long));
  return dims;
}

// The dims with the long ones 1 long, or else with the short ones.
Dims kept_dims(Dims dims, bool keeps_long) {
  std::ranges::replace_if(dims, [&](int64_t extent) { return is_long(extent) != keeps_long; }, 1);
  return dims;
}

int64_t component_count(const Dims& dims) { return product(kept_dims(dims, false)); }

// What stands for a value: its components, each a scalar or an array over the batch; or itself, if it has other dims.
using Parts = Values;

class Splitter {
 public:
  Splitter(Builder& builder, Dims batch) : builder_(builder), batch_(std::move(batch)) {}

  // Whether components were picked or combined, which is what splitting saves.
  bool mixes() const { return mixes_; }

  bool is_split(const Dims& dims) const {
    const Dims batch = batch_of(dims);
    return (batch.empty() || batch == batch_) && product(dims) > 0 && component_count(dims) <= kMostComponents;
  }

  Values split_all(std::span<const Value> values) {
    Values parts;
    for (Value value : values) std::ranges::copy(split(value), std::back_inserter(parts));
    return parts;
  }

  std::vector<Parts> grouped(const Values& parts, std::span<const TensorType> types) const {
    std::vector<Parts> groups;
    auto next = parts.begin();
    for (const TensorType& type : types) {
      groups.emplace_back(next, next + (is_split(type.dims) ? component_count(type.dims) : 1));
      next += std::ssize(groups.back());
    }
    return groups;
  }

  Value join(Parts parts, const Dims& dims) {
    if (!is_split(dims)) return parts[0];
    for (Value& part : parts) part = builder_.reshape(filled(part, batch_of(dims)), kept_dims(dims, true));
    for (int64_t d = std::ssize(dims) - 1; d >= 0; --d) {
      if (is_long(dims[d])) continue;
      Parts rows;
      for (auto row = parts.begin(); row != parts.end(); row += dims[d])
        rows.push_back(builder_.concatenate({row, row + dims[d]}, d));
      parts = std::move(rows);
    }
    return parts[0];
  }

  // The parts of a region's results, unless members meet in it or it grows too long.
  std::optional<Values> run(const Graph& region, const Values& arguments) {
    const std::vector<Parts> parameters = grouped(arguments, types_of(region.parameters()));
    parts_.resize(region.value_count());
    for (const Node* node : region.nodes()) {
      builder_.set_location(node->location);
      if (const auto* parameter = node->as<op::Parameter>())
        parts_[node->first_value_id] = parameters[parameter->position];
      else if (!(add_by_components(*node) || add_whole(*node)) || cost_ > kMostCost)
        return std::nullopt;
    }
    Values results;
    for (Value result : region.results())
      for (Value part : parts_[result.id()]) results.push_back(filled(part, batch_of(result.dims())));
    return results;
  }

 private:
  Value filled(Value part, const Dims& dims) { return part.rank() == 0 ? builder_.broadcast(part, dims) : part; }

  // Every member's element of a component.
  static Point point_of(int64_t component, const Dims& dims) {
    const Point members = every_point(kept_dims(dims, true));
    Point point = unflatten(component, kept_dims(dims, false));
    for (size_t d = 0; d < dims.size(); ++d) point[d] = point[d] + members[d];
    return point;
  }

  Parts split(Value value) {
    const Dims& dims = value.dims();
    if (!is_split(dims)) return {value};
    Parts parts;
    for (int64_t component = 0; component < component_count(dims); ++component) {
      Dims start, limit = kept_dims(dims, true);
      for (const Index& index : point_of(component, dims)) start.push_back(index.constant());
      std::ranges::transform(start, limit, limit.begin(), std::plus());
      parts.push_back(builder_.reshape(builder_.slice(value, start, limit), batch_of(dims)));
    }
    return parts;
  }

  // The component that is read, if each member reads its own element of it.
  Value part_at(const Source& source) const {
    const Dims& dims = source.value.dims();
    if (!is_split(dims) || !source.when.empty()) return {};
    Point position;
    for (const Index& index : source.at) position.emplace_back(index.constant());
    const int64_t component = flatten(position, kept_dims(dims, false)).constant();
    if (component < 0 || component >= component_count(dims) || source.at != point_of(component, dims)) return {};
    return parts_[source.value.id()][component];
  }

  // One component of each result, or nothing.
  Values components_at(const Node& node, int64_t component) {
    const TensorType& type = node.types[0];
    const Point at = point_of(component, type.dims);
    if (const auto* constant = node.as<op::Constant>()) {
      if (variables_of(at) != 0) return {};
      Tensor element({type.element, {}});
      element.set_bits(0, constant->value.bits(component));
      return {builder_.constant(element)};
    }
    if (const auto* iota = node.as<op::Iota>()) {
      if (!at[iota->dim].is_constant()) return {};
      return {builder_.convert(builder_.integer(ElementType::S64, at[iota->dim].constant()), type.element)};
    }

    Values inputs;
    for (const Source& source : sources_of(node, at).data)
      if (!inputs.emplace_back(part_at(source))) return {};
    if (!node.is<op::Elementwise, op::Reduce>()) return inputs;
    const Dims dims = std::ranges::max(inputs, {}, &Value::rank).dims();
    for (Value& input : inputs) input = filled(input, dims);
    if (const auto* elementwise = node.as<op::Elementwise>()) {
      cost_ += info(elementwise->function).cost;
      return {builder_.add(node.operation, inputs)};
    }
    const auto count = std::ssize(node.types);
    Values so_far(inputs.begin(), inputs.begin() + count);
    for (auto next = inputs.begin() + count; next != inputs.end(); next += count) {
      so_far.insert(so_far.end(), next, next + count);
      so_far = builder_.map(*node.regions[0], so_far);
      cost_ += std::ssize(node.regions[0]->nodes()) - 2 * count;
    }
    return so_far;
  }

  bool add_by_components(const Node& node) {
    const bool is_short_reduction = node.is<op::Reduce>() && batch_of(reduced_extents(node)).empty() &&
                                    is_split(node.operands[0].dims()) && is_elementwise(*node.regions[0]);
    const bool moves = only_renames_positions(node) || node.is<op::Pad, op::Concatenate, op::DynamicUpdateSlice>();
    if (!(moves || is_short_reduction || node.is<op::Constant, op::Iota, op::Elementwise>()) ||
        !is_split(node.types[0].dims))
      return false;
    for (int64_t component = 0; component < component_count(node.types[0].dims); ++component) {
      const Values results = components_at(node, component);
      if (results.empty()) return false;
      for (Value result : node.results()) parts_[result.id()].push_back(results[result.index]);
    }
    mixes_ |= node.is<op::Slice, op::Concatenate, op::Reduce, op::Shift, op::Reverse, op::Broadcast>() &&
              !batch_of(node.operands[0].dims()).empty();
    return true;
  }

  // Components are stacked only to go into a scan's outputs, and taken apart only when they come from its inputs.
  bool add_whole(const Node& node) {
    const auto has_several = [&](const TensorType& type) {
      return is_split(type.dims) && component_count(type.dims) > 1;
    };
    const bool scans = node.is<op::DynamicSlice, op::DynamicUpdateSlice>() && !is_split(node.operands[0].dims());
    if (!scans &&
        (std::ranges::any_of(node.types, has_several) || std::ranges::any_of(node.operands, has_several, &Value::type)))
      return false;
    Values operands;
    for (Value operand : node.operands) operands.push_back(join(parts_[operand.id()], operand.dims()));
    const Values results = builder_.add(node.operation, operands, node.regions);
    for (Value result : node.results()) parts_[result.id()] = split(results[result.index]);
    return true;
  }

  Builder& builder_;
  Dims batch_;
  std::vector<Parts> parts_;  // By value id.
  int64_t cost_ = 0;
  bool mixes_ = false;
};

// The smallest batch of which some state has a few numbers for each member. A scan's outputs have a larger one.
std::optional<Dims> find_batch(const Node& node) {
  if (!node.is<op::While>() || node.has_side_effect) return std::nullopt;
  std::optional<Dims> smallest;
  for (const TensorType& state : node.types) {
    const Dims batch = batch_of(state.dims);
    const int64_t components = component_count(state.dims);
    if (components > 1 && components < int64_t{kMostPointwiseStates} && product(batch) >= kLeastPointwiseElements &&
        (!smallest || product(batch) < product(*smallest)))
      smallest = batch;
  }
  return smallest;
}

std::optional<Values> split_loop(Builder& outer, const Node& loop, const Values& operands,
                                 const std::vector<Region>& regions) {
  const std::optional<Dims> batch = find_batch(loop);
  if (!batch) return std::nullopt;
  Splitter outside(outer, *batch);
  const Values parts = outside.split_all(operands);
  std::vector<Region> split_regions;
  bool pays = false;
  for (const Region& region : regions) {
    Builder builder;
    Splitter inside(builder, *batch);
    const std::optional<Values> results = inside.run(*region, builder.parameters(types_of(parts)));
    if (!results || results->size() >= kMostPointwiseStates) return std::nullopt;
    split_regions.push_back(builder.finish(*results));
    pays |= inside.mixes();
  }
  if (!pays) return std::nullopt;
  Values results;
  for (const Parts& state : outside.grouped(outer.add(op::While{}, parts, split_regions), loop.types))
    results.push_back(outside.join(state, loop.types[results.size()].dims));
  return results;
}

}  // namespace

Region split_members(const Region& graph) {
  if (!has_node(*graph, [](const Node& node) { return find_batch(node).has_value(); })) return graph;
  bool has_changed = false;
  const auto replace = [&](Builder& builder, const Node& node, const Values& operands,
                           const std::vector<Region>& regions) {
    std::optional<Values> results = split_loop(builder, node, operands, regions);
    has_changed |= results.has_value();
    return results;
  };
  const Region split = rebuild(*graph, replace);
  return has_changed ? split : graph;
}

}  // namespace treadle
