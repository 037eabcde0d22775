// Calls, loops, branches, tuples and tokens.
#include <algorithm>

#include "graph/analysis.h"
#include "import/lower/rules.h"

namespace treadle::lower {
namespace {

Values concatenated(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values composite(const Site& site) {
  if (site.attribute("name").text() == "chlo.erf" && is(site.operand(0).element(), kFloat))
    return apply_rule("erf", site);
  return site.importer().call(site.text("decomposition"), site.operands());
}

Values get_tuple_element(const Site& site) {
  site.require(site.op().operands.size() == 1, "takes one tuple");
  const source::Type& tuple = *site.importer().function().types[site.op().operands[0]];
  const int64_t index = site.integer("index");
  site.require(index >= 0 && index < std::ssize(tuple.elements), "takes element {} of a tuple of {}", index,
               tuple.elements.size());
  const auto element =
      std::span(site.operands()).subspan(tuple.first_leaf(index), tuple.elements[index]->leaves.size());
  return {element.begin(), element.end()};
}

Values token(const Site& site) { return {site.builder().constant(Tensor(TensorType{ElementType::Token, {}}))}; }

// `body(0, state)` gives the condition and `body(1, state)` the next state.
Values build_loop(const Site& site, const Values& initial, FunctionRef<Values(size_t, const Values&)> body) {
  const ClosedRegions closed = site.importer().close(2, types_of(initial), body);
  site.require(closed.regions[1]->results().size() == initial.size(),
               "has a body that returns {} values for a state of {}", closed.regions[1]->results().size(),
               initial.size());
  return site.builder().add(op::While{}, concatenated(initial, closed.captures), closed.regions);
}

// What the body hands on unchanged is not state but a capture, so constants and sizes stay visible inside.
Values while_loop(const Site& site) {
  const source::Block& body = site.block(1);
  std::vector<size_t> varying;  // Positions among the operands.
  size_t position = 0;
  for (size_t i = 0; i < body.arguments.size(); ++i) {
    const bool changes = i >= body.results.size() || body.results[i] != body.arguments[i];
    for (size_t leaves = site.importer().function().types[body.arguments[i]]->leaves.size(); leaves > 0;
         --leaves, ++position)
      if (changes) varying.push_back(position);
  }
  const auto state_of = [&](const Values& all) {
    site.require(all.size() == position, "has {} values for a state of {}", all.size(), position);
    Values state;
    for (const size_t i : varying) state.push_back(all[i]);
    return state;
  };
  const auto with_invariants = [&](const Values& state) {
    Values all(position);
    for (size_t i = 0; i < varying.size(); ++i) all[varying[i]] = state[i];
    for (size_t i = 0; i < all.size(); ++i)
      if (!all[i]) all[i] = site.reach(site.operand(i));
    return all;
  };
  return with_invariants(build_loop(site, state_of(site.operands()), [&](size_t region, const Values& state) {
    const Values results = site.importer().inline_block(site.block(region), with_invariants(state));
    return region == 0 ? results : state_of(results);
  }));
}

// `regions[i]` is the region for choice i. Only the chosen one is imported if the choice is known, as when a module
// for several platforms picks ours: the others may hold calls that we cannot make.
Values branch(const Site& site, Value choice, const Dims& regions) {
  Importer& importer = site.importer();
  site.require(!regions.empty() && choice.type() == TensorType{ElementType::S32, {}},
               "needs branches and a scalar choice");
  if (const std::optional<Dims>& known = importer.known_integers(choice)) {
    const bool in_range = known->front() >= 0 && known->front() < std::ssize(regions);
    return importer.inline_block(site.block(in_range ? regions[known->front()] : regions.back()), {});
  }
  const ClosedRegions closed = importer.close(
      regions.size(), {}, [&](size_t i, const Values&) { return importer.inline_block(site.block(regions[i]), {}); });
  return site.builder().add(op::Case{}, concatenated({choice}, closed.captures), closed.regions);
}

Values if_else(const Site& site) {
  site.require(site.operand(0).element() == ElementType::Bool, "needs a predicate, not {}", site.operand(0).type());
  return branch(site, site.builder().convert(site.operand(0), ElementType::S32), {1, 0});
}

// Runs `step` on slices of `inputs` along `dim`, followed by the carries. It returns a slice of each of the `outputs`,
// followed by the next carries.
struct Scan {
  Values inputs, carries;
  std::vector<TensorType> outputs;
  int64_t dim, length;
  bool reverse;

  Values build(const Site& site) const {
    Values initial;
    for (const TensorType& type : outputs) initial.push_back(site.builder().splat(type, 0));
    initial = concatenated(initial, carries);
    if (length == 0) return initial;
    initial.push_back(site.builder().integer(ElementType::S64, 0));
    Values results = build_loop(site, initial, [&](size_t region, const Values& state) {
      const Array count(site.builder(), state.back());
      if (region == 0) return Values{(count < count.like(length))};
      const Array position = reverse ? count.like(length - 1) - count : count;
      return concatenated(step(site, position, state), {(count + 1)});
    });
    results.pop_back();
    return results;
  }

  Values step(const Site& site, Value position, const Values& state) const {
    Builder& builder = site.builder();
    const auto start_in = [&](Value array) {
      site.require_dim(dim, array);
      Values start(array.rank(), builder.integer(position.element(), 0));
      start[dim] = position;
      return start;
    };
    const auto slice_dims = [&](Dims dims) { return dims[dim] = 1, dims; };
    Values arguments;
    for (const Value input : inputs) {
      const Values start = start_in(input);
      const Value slice = builder.dynamic_slice(site.reach(input), start, slice_dims(input.dims()));
      arguments.push_back(builder.reshape(slice, pick(input.dims(), other_dims(input.rank(), std::array{dim}))));
    }
    arguments.insert(arguments.end(), state.begin() + std::ssize(outputs), state.end() - 1);
    Values next = site.importer().inline_block(site.block(0), arguments);
    for (size_t i = 0; i < std::min(outputs.size(), next.size()); ++i) {
      const Values start = start_in(state[i]);
      next[i] = builder.dynamic_update_slice(state[i], builder.reshape(next[i], slice_dims(outputs[i].dims)), start);
    }
    return next;
  }
};

Values scan(const Site& site) {
  Scan scan{
      .dim = site.integer("dimension"), .length = site.integer("scan_dim_size", 0), .reverse = site.flag("is_reverse")};
  const std::vector<TensorType> parameters = site.block_parameters(0);
  for (size_t i = 0; i < parameters.size(); ++i)
    (site.operand(i).rank() > parameters[i].rank() ? scan.inputs : scan.carries).push_back(site.operand(i));
  if (!scan.inputs.empty()) scan.length = scan.inputs[0].dims()[site.dim("dimension", scan.inputs[0])];
  const size_t results = site.declared_results().size();
  for (size_t i = 0; i + scan.carries.size() < results; ++i) scan.outputs.push_back(site.static_result(i));
  return scan.build(site);
}

// A body of elementwise ops applies to whole arrays; any other runs in a loop over the elements.
Values map(const Site& site) {
  Builder& builder = site.builder();
  const Dims& dims = site.operand(0).dims();
  for (const Value operand : site.operands())
    site.require(operand.dims() == dims, "has operands {} and {}; sizes must match", site.operand(0).type(),
                 operand.type());
  const ClosedRegions closed = site.importer().close(1, site.block_parameters(0), [&](size_t, const Values& arguments) {
    return site.importer().inline_block(site.block(0), arguments);
  });
  const Graph& body = *closed.regions[0];
  const Values arguments = concatenated(site.operands(), closed.captures);
  if (is_elementwise(body) && std::ranges::equal(body.parameters(), arguments, {}, &Value::element, &Value::element))
    return builder.map(body, arguments);

  const int64_t size = product(dims);
  Scan scan{.outputs = {{site.declared().element, {size}}}, .dim = 0, .length = size, .reverse = false};
  for (const Value operand : site.operands()) scan.inputs.push_back(builder.reshape(operand, {size}));
  return {builder.reshape(scan.build(site)[0], dims)};
}

Values inline_body(const Site& site) { return site.importer().inline_block(site.block(0), site.operands()); }

}  // namespace

Rules control_flow_rules() {
  using S = const Site&;
  return {
      {"call", kVariadic, [](S site) { return site.importer().call(site.text("callee"), site.operands()); }},
      {"composite", kVariadic, composite},
      {"async_start", kVariadic, inline_body},
      {"async_done", kVariadic, identity},
      {"sdy.named_computation", kVariadic, inline_body},
      {"tuple", kVariadic, identity},
      {"get_tuple_element", kVariadic, get_tuple_element},
      {"builtin.unrealized_conversion_cast", kVariadic, identity},
      {"copy", kVariadic, identity},
      {"after_all", kVariadic, token},
      {"create_token", 0, token},
      {"optimization_barrier", kVariadic,
       [](S site) { return site.builder().add(op::Barrier{}, site.operands(), {}); }},
      {"while", kVariadic, while_loop},
      {"if", 1, if_else},
      {"case", 1, [](S site) { return branch(site, site.operand(0), sequence(std::ssize(site.op().regions))); }},
      {"map", kVariadic, map},
      {"chlo.scan", kVariadic, scan},
  };
}

}  // namespace treadle::lower
