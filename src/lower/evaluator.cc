#include "lower/evaluator.h"

#include "graph/analysis.h"
#include "graph/builder.h"
#include "kernel/math/elementwise.h"
#include "support/hash.h"

namespace treadle {

Evaluator::Evaluator(kernel::Builder& builder, const Schedule& schedule, bool strict, Site site, Locate locate)
    : builder_(builder),
      schedule_(schedule),
      strict_(strict),
      site_(site),
      indices_(builder,
               [this](const Atom& lookup) {
                 const Value table = schedule_.values[lookup.number];
                 const bool is_narrow = bit_width(table.element()) < 8;
                 return convert(at(table, lookup.operands), table.element(),
                                is_narrow ? ElementType::S8 : table.element());
               }),
      accesses_(builder, indices_, schedule, std::move(locate)) {}

size_t Evaluator::KeyHash::operator()(const Key& key) const { return hash_combine(hash_of(key.point), key.value); }

bool Evaluator::is_computed(Value value) const {
  if (schedule_.home(value) == Home::Registers && site_ == Site::BetweenKernels)
    return !registers_.contains(value.id());
  return schedule_.home(value) == Home::Inline || std::ranges::count(computed_here_, value) > 0;
}

kernel::Value Evaluator::at(Value value, const Point& point) {
  Key key{value.id(), point};
  if (const auto known = memo_.find(key); known != memo_.end() && builder_.is_visible(known->second))
    return known->second;
  const kernel::Value result = is_computed(value) ? compute(value, point) : fetch(value, point);
  return memo_[std::move(key)] = result;
}

kernel::Values Evaluator::elements(Value value) {
  kernel::Values all;
  for (int64_t position = 0; position < value.type().size(); ++position)
    all.push_back(at(value, unflatten(position, value.dims())));
  return all;
}

kernel::Value Evaluator::constant(const Tensor& tensor, int64_t position) {
  return builder_.constant_bits(kernel::register_type(tensor.type().element), tensor.bits(position));
}

kernel::Value Evaluator::fetch(Value value, const Point& point) {
  if (std::ranges::all_of(point, &Index::is_constant)) {
    const int64_t position = std::clamp<int64_t>(flatten(point, value.dims()).constant(), 0, value.type().size() - 1);
    if (const auto held = registers_.find(value.id()); held != registers_.end()) return held->second[position];
    // A CPU's kernels outside loops load their float constants, so that the steps of an unrolled loop share one kernel.
    const bool is_passed =
        site_ == Site::Kernel && !schedule_.in_loop && !builder_.machine().gpu && is(value.element(), kFloat);
    const auto* literal = value->as<op::Constant>();
    if (literal && (!is_passed || literal->value.bits(position) == 0)) return constant(literal->value, position);
  }
  return accesses_.load(value, point, site_ == Site::Kernel ? Accesses::Order::Free : Accesses::Order::Fixed);
}

kernel::Value Evaluator::compute(Value value, const Point& point) {
  const Node& node = *value.node;
  if (node.is(ScalarOp::Select)) {
    const kernel::Value condition = at(node.operands[0], point);
    const kernel::Value if_true = at_where(condition, node.operands[1], point);
    return select(condition, if_true, at_where(~condition, node.operands[2], point));
  }
  if (node.is<op::Elementwise>()) {
    kernel::Values operands;
    for (Value operand : node.operands) operands.push_back(at(operand, point));
    return elementwise(node, operands);
  }
  if (const auto* iota = node.as<op::Iota>()) {
    const kernel::Value index = indices_.value(point[iota->dim]);
    return convert(index, index.element(), value.element());
  }
  if (node.is<op::Reduce>()) return reduce(value, point);
  if (node.is<op::While>()) return iterate(value, point);
  return choose(sources_of(node, point).data);
}

kernel::Value Evaluator::at_where(kernel::Value condition, Value value, const Point& point) {
  const auto costly = schedule_.costly_sides.find(value.id());
  if (costly == schedule_.costly_sides.end()) return at(value, point);
  // Others may need the inputs too, so they are computed outside the branch.
  int lanes = condition.lanes();
  for (Value input : costly->second) lanes = std::max(lanes, at(input, input.rank() == 0 ? Point() : point).lanes());
  const kernel::Local result =
      builder_.local(builder_.splat(builder_.constant_bits(kernel::register_type(value.element()), 0), lanes));

  builder_.if_then(builder_.any(condition), [&] { result.set(at(value, point)); });

  return result.get();
}

kernel::Value Evaluator::choose(std::span<const Source> sources) {
  kernel::Value chosen;
  for (const Source& source : std::views::reverse(sources)) {
    const kernel::Value element = at(source.value, source.at);
    chosen = chosen ? select(indices_.holds(source.when), element, chosen) : element;
  }
  return chosen;
}

kernel::Value Evaluator::reduce(Value value, const Point& point) {
  const Node& node = *value.node;
  const Dims extents = reduced_extents(node);
  const auto input_at = [&](int64_t position) { return reduction_input(node, point, unflatten(position, extents)); };
  const Tensor* initial = splat_of(node.operands.back());
  const bool skips_initial =
      !strict_ && initial && initial->number(0) == 0 && binary_function(*node.regions[0]) == ScalarOp::Add;

  kernel::Values so_far;
  for (size_t i = 0; i < node.types.size(); ++i)
    so_far.push_back(skips_initial ? at(node.operands[i], input_at(0)) : at(node.operands[node.types.size() + i], {}));
  for (int64_t position = skips_initial ? 1 : 0; position < product(extents); ++position)
    so_far = accumulate(node, std::move(so_far), input_at(position));
  return so_far[value.index];
}

kernel::Value Evaluator::iterate(Value value, const Point& point) {
  kernel::Values operands;
  for (const Source& source : sources_of(*value.node, point).data) operands.push_back(at(source.value, source.at));
  const kernel::Values results = run_loop(*value.node, std::move(operands));
  for (Value result : value->results()) memo_[{result.id(), point}] = results[result.index];
  return results[value.index];
}

// Each lane keeps its state from when its own condition first fails.
kernel::Values Evaluator::run_loop(const Node& loop, kernel::Values arguments) {
  const int lanes = std::ranges::max(arguments, {}, &kernel::Value::lanes).lanes();
  const bool has_arrays = std::ranges::any_of(loop.types, &TensorType::rank);  // Then its scalars serve all lanes.
  std::vector<kernel::Local> state;
  for (Value result : loop.results())
    state.push_back(
        builder_.local(builder_.splat(arguments[result.index], has_arrays && result.rank() == 0 ? 1 : lanes)));
  const auto read_state = [&] { std::ranges::transform(state, arguments.begin(), &kernel::Local::get); };

  builder_.loop([&] {
    read_state();
    const kernel::Value goes_on = apply(*loop.regions[0], arguments)[0];
    builder_.break_if(~builder_.any(goes_on.lanes() > 1 ? kernel::both(goes_on, indices_.mask()) : goes_on));
    const kernel::Values next = apply(*loop.regions[1], arguments);
    for (size_t k = 0; k < state.size(); ++k)
      state[k].set(has_arrays ? next[k] : select(goes_on, next[k], arguments[k]));
    builder_.return_if_stopped();
  });
  read_state();
  arguments.resize(state.size());
  return arguments;
}

kernel::Values Evaluator::run_every_branch(const Node& node, const kernel::Values& operands) {
  const kernel::Values arguments(operands.begin() + 1, operands.end());
  kernel::Values results = apply(*node.regions.back(), arguments);
  for (size_t branch = 0; branch + 1 < node.regions.size(); ++branch) {
    const kernel::Values taken = apply(*node.regions[branch], arguments);
    for (size_t i = 0; i < results.size(); ++i) results[i] = select(equal(operands[0], branch), taken[i], results[i]);
  }
  return results;
}

kernel::Values Evaluator::accumulate(const Node& reduction, kernel::Values so_far, const Point& point) {
  Source term{reduction.operands[0], point};
  if (!strict_ && builder_.machine().has_fma && is_native_float(term.value.element()) &&
      binary_function(*reduction.regions[0]) == ScalarOp::Add) {
    while (term.value->is<op::Reshape, op::Slice>() && schedule_.home(term.value) == Home::Inline)
      term = sources_of(*term.value.node, term.at).data[0];
    if (term.value->is(ScalarOp::Multiply) && schedule_.home(term.value) == Home::Inline)
      return {builder_.apply(kernel::Op::MultiplyAdd,
                             {at(term.value->operands[0], term.at), at(term.value->operands[1], term.at), so_far[0]})};
  }
  for (Value next : std::span(reduction.operands).first(reduction.types.size())) so_far.push_back(at(next, point));
  return apply(*reduction.regions[0], so_far);
}

kernel::Values Evaluator::apply(const Graph& region, const kernel::Values& arguments) {
  kernel::Values by_id(region.value_count());
  const auto looked_up = [&](const Values& values) {
    kernel::Values found;
    for (Value value : values) found.push_back(by_id[value.id()]);
    return found;
  };
  const auto results_of = [&](const Node& node) -> kernel::Values {
    if (const auto* parameter = node.as<op::Parameter>()) return {arguments[parameter->position]};
    if (const auto* literal = node.as<op::Constant>(); literal && node.types[0].size() == 1)
      return {constant(literal->value)};
    if (node.is<op::Elementwise>()) return {elementwise(node, looked_up(node.operands))};
    // An array made from scalars is one value in each lane. Whether any is true is left for the loop to ask.
    if (node.is<op::Reshape, op::Broadcast>() || is_any(node)) return {by_id[node.operands[0].id()]};
    if (node.is<op::While>()) return run_loop(node, looked_up(node.operands));
    if (node.is<op::Case>()) return run_every_branch(node, looked_up(node.operands));
    throw Unsupported(node.location, "{} is not supported inside the body of a reduction or scatter",
                      name_of(node.operation));
  };
  for (const Node* node : region.nodes()) std::ranges::copy(results_of(*node), by_id.begin() + node->first_value_id);
  return looked_up(region.results());
}

kernel::Value Evaluator::elementwise(const Node& node, const kernel::Values& operands) {
  const auto [function, result] = *node.as<op::Elementwise>();
  return kernel::emit_elementwise(function, node.operands.back().element(), result, operands, strict_);
}

kernel::Value Evaluator::convert(kernel::Value value, ElementType from, ElementType to) {
  return from == to ? value : kernel::emit_elementwise(ScalarOp::Convert, from, to, {value}, strict_);
}

}  // namespace treadle
