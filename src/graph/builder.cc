#include "graph/builder.h"

#include <algorithm>
#include <utility>

#include "graph/rebuild.h"
#include "graph/shape_rules.h"
#include "support/interrupt.h"

namespace treadle {
namespace {

bool all_zero(const Dims& dims) {
  return std::ranges::all_of(dims, [](int64_t dim) { return dim == 0; });
}

bool is_sequence(const Dims& dims, int rank) { return std::ranges::equal(dims, std::views::iota(0, rank)); }

// The dims that rank-0 values among `values` are broadcast to.
Dims common_dims(const Values& values) {
  const auto array = std::ranges::find_if(values, [](Value value) { return value.rank() > 0; });
  return array == values.end() ? Dims() : array->dims();
}

}  // namespace

std::unique_ptr<Node> Builder::make_node(Operation operation, Values operands, std::vector<Region> regions) const {
  throw_if_interrupted();
  auto node = std::make_unique<Node>(std::move(operation), std::move(operands), std::move(regions));
  node->location = location_;
  node->types = infer_types(*node);
  const auto* call = node->as<op::CustomCall>();
  node->has_side_effect = call ? call->has_side_effect : std::ranges::any_of(node->regions, &Graph::has_side_effect);
  node->has_side_effect |= node->is<op::ShardAlike>();
  return node;
}

const Node& Builder::append(std::unique_ptr<Node> node) {
  node->id = static_cast<int>(graph_->storage_.size());
  node->first_value_id = graph_->value_count_;
  graph_->value_count_ += static_cast<int>(node->types.size());
  graph_->has_side_effect_ |= node->has_side_effect;
  graph_->order_.push_back(node.get());
  return *graph_->storage_.emplace_back(std::move(node));
}

Values Builder::add(Operation operation, Values operands, std::vector<Region> regions) {
  return append(make_node(std::move(operation), std::move(operands), std::move(regions))).results();
}

Region Builder::finish(Values results) {
  std::vector<std::unique_ptr<Node>> nodes = std::exchange(graph_->storage_, {});
  std::vector<bool> needed(nodes.size());
  for (const Value result : results) needed[result->id] = true;
  for (size_t id = nodes.size(); id-- > 0;) {
    const Node& node = *nodes[id];
    if (node.has_side_effect || node.is<op::Parameter>()) needed[id] = true;
    if (!needed[id]) continue;
    for (const Value operand : node.operands) needed[operand->id] = true;
  }

  graph_->order_.clear();
  graph_->value_count_ = 0;
  for (size_t id = 0; id < nodes.size(); ++id)
    if (needed[id]) append(std::move(nodes[id]));
  graph_->results_ = std::move(results);
  return std::exchange(graph_, std::make_shared<Graph>());
}

Value Builder::parameter(TensorType type) {
  const int position = static_cast<int>(graph_->parameters_.size());
  return graph_->parameters_.emplace_back(append(make_node(op::Parameter{position, std::move(type)}, {}, {})).result());
}

Values Builder::parameters(std::span<const TensorType> types) {
  Values values;
  values.reserve(types.size());
  for (const TensorType& type : types) values.push_back(parameter(type));
  return values;
}

Value Builder::constant(Tensor value) { return add(op::Constant{std::move(value)}); }

Value Builder::scalar(ElementType element, double value) { return constant(Tensor::scalar(element, value)); }

Value Builder::integer(ElementType element, int64_t value) {
  if (!is(element, kInteger)) return scalar(element, static_cast<double>(value));
  return constant(Tensor::scalar_bits(element, value));
}

Value Builder::zero(ElementType element) { return constant(Tensor({element, {}})); }

Value Builder::zeros(const TensorType& type) { return broadcast(zero(type.element), type.dims); }

Value Builder::splat(const TensorType& type, double value) { return broadcast(scalar(type.element, value), type.dims); }

Value Builder::iota(TensorType type, int64_t dim) { return add(op::Iota{std::move(type), dim}); }

Value Builder::apply(ScalarOp function, Values operands) {
  if (std::ranges::count(operands, 0, &Value::rank) > 0) {
    const Dims dims = common_dims(operands);
    for (Value& operand : operands)
      if (operand.rank() == 0) operand = broadcast(operand, dims);
  }
  const ElementType result = operands.empty() ? ElementType::Bool : result_element(function, operands.back().element());
  return add(op::Elementwise{function, result}, std::move(operands));
}

Value Builder::convert(Value value, ElementType element) {
  return value.element() == element ? value : add(op::Elementwise{ScalarOp::Convert, element}, {value});
}

Value Builder::bitcast(Value value, ElementType element) {
  return value.element() == element ? value : add(op::Elementwise{ScalarOp::Bitcast, element}, {value});
}

Value Builder::select(Value condition, Value if_true, Value if_false) {
  return apply(ScalarOp::Select, {condition, if_true, if_false});
}

Value Builder::broadcast(Value value, Dims dims, Dims mapping) {
  if (dims == value.dims() && is_sequence(mapping, value.rank())) return value;
  return add(op::Broadcast{std::move(dims), std::move(mapping)}, {value});
}

Value Builder::reshape(Value value, Dims dims) {
  return dims == value.dims() ? value : add(op::Reshape{std::move(dims)}, {value});
}

Value Builder::split_dim(Value value, int64_t dim, int64_t outer) {
  Dims dims = value.dims();
  dims[dim] /= outer;
  dims.insert(dims.begin() + dim, outer);
  return reshape(value, std::move(dims));
}

Value Builder::stack_blocks(Value value, int64_t dim, int64_t count) {
  return transpose(split_dim(value, dim, count), joined(Dims{dim}, other_dims(value.rank() + 1, Dims{dim})));
}

Value Builder::transpose(Value value, Dims permutation) {
  return is_sequence(permutation, value.rank()) ? value : add(op::Transpose{std::move(permutation)}, {value});
}

Value Builder::slice(Value value, Dims start, Dims limit) {
  if (limit == value.dims() && start.size() == limit.size() && all_zero(start)) return value;
  return add(op::Slice{std::move(start), std::move(limit), Dims(value.rank(), 1)}, {value});
}

Value Builder::slice_along(Value value, int64_t dim, int64_t start, int64_t limit, int64_t stride) {
  if (dim < 0 || dim >= value.rank()) throw InvalidInput(location_, "{} has no dim {} to slice", value.type(), dim);
  if (start == 0 && limit == value.dims()[dim] && stride == 1) return value;
  op::Slice slice{Dims(value.rank(), 0), value.dims(), Dims(value.rank(), 1)};
  slice.start[dim] = start;
  slice.limit[dim] = limit;
  slice.stride[dim] = stride;
  return add(std::move(slice), {value});
}

Value Builder::pad(Value value, Value fill, Dims low, Dims high, Dims interior) {
  const Dims none(value.rank(), 0);
  if (interior.empty()) interior = none;
  if (low == none && high == none && interior == none) return value;
  return add(op::Pad{std::move(low), std::move(high), std::move(interior)}, {value, fill});
}

Value Builder::concatenate(Values pieces, int64_t dim) {
  return pieces.size() == 1 ? pieces[0] : add(op::Concatenate{dim}, std::move(pieces));
}

Value Builder::dynamic_slice(Value value, const Values& start, Dims size) {
  if (size == value.dims()) return value;
  Values operands{value};
  operands.insert(operands.end(), start.begin(), start.end());
  return add(op::DynamicSlice{std::move(size)}, std::move(operands));
}

Value Builder::dynamic_update_slice(Value value, Value update, const Values& start) {
  Values operands{value, update};
  operands.insert(operands.end(), start.begin(), start.end());
  return add(op::DynamicUpdateSlice{}, std::move(operands));
}

Value Builder::reduce(Value value, Value initial, ScalarOp function, Dims dims) {
  return add(op::Reduce{std::move(dims)}, {value, initial}, {binary_region(function, value.element())})[0];
}

Values Builder::inline_graph(const Graph& graph, const Values& arguments) {
  const Location caller = location_;
  Values results = replay(graph, arguments, [&](const Node& node, Values operands) {
    location_ = node.location ? node.location : caller;
    return add(node.operation, std::move(operands), node.regions);
  });
  location_ = caller;
  return results;
}

Values Builder::map(const Graph& region, const Values& arguments) {
  Values results = replay(region, arguments, [&](const Node& node, Values operands) -> Values {
    const auto* elementwise = node.as<op::Elementwise>();
    if (std::ranges::count(operands, 0, &Value::rank) == std::ssize(operands) && !node.has_side_effect &&
        std::ranges::count(node.types, 0, &TensorType::rank) == std::ssize(node.types))
      return add(node.operation, std::move(operands), node.regions);
    if (!elementwise || node.types[0].rank() > 0)
      throw Unsupported(node.location, "a region on scalars cannot hold {}", name_of(node.operation));
    if (info(elementwise->function).result == ResultRule::Given) return {add(node.operation, std::move(operands))};
    return {apply(elementwise->function, std::move(operands))};
  });
  const Dims dims = common_dims(arguments);
  for (Value& result : results)
    if (result.rank() == 0) result = broadcast(result, dims);
  return results;
}

Region make_region(const Location& location, std::span<const TensorType> parameters,
                   const std::function<Values(Builder&, const Values&)>& body) {
  Builder builder(location);
  return builder.finish(body(builder, builder.parameters(parameters)));
}

Values loop_below(Builder& builder, int64_t limit, Values state, const Values& invariants,
                  const std::function<Values(Builder&, const Values&)>& body) {
  state.insert(state.end(), invariants.begin(), invariants.end());
  const std::vector<TensorType> types = types_of(state);
  const Region condition = make_region(builder.location(), types, [&](Builder& inner, const Values& arguments) {
    return Values{inner.apply(ScalarOp::Less, {arguments[0], inner.integer(arguments[0].element(), limit)})};
  });
  return builder.add(op::While{}, state, {condition, make_region(builder.location(), types, body)});
}

Region binary_region(ScalarOp function, ElementType element) {
  const TensorType scalar{element, {}};
  return make_region({}, std::array{scalar, scalar}, [&](Builder& builder, const Values& operands) {
    return Values{builder.apply(function, operands)};
  });
}

std::optional<ScalarOp> binary_function(const Graph& region) {
  const Values& parameters = region.parameters();
  if (parameters.size() != 2 || region.results().size() != 1 || region.nodes().size() != 3) return std::nullopt;
  const Node& root = *region.results()[0].node;
  const auto* elementwise = root.as<op::Elementwise>();
  if (!elementwise) return std::nullopt;
  const bool swapped = is_commutative(elementwise->function) && root.operands == Values{parameters[1], parameters[0]};
  return root.operands == parameters || swapped ? std::optional(elementwise->function) : std::nullopt;
}

}  // namespace treadle
