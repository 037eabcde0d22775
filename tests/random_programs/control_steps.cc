// Steps with regions of their own, and calls.
#include "random_programs/generator.h"

namespace treadle::fuzz {
namespace {

using enum ElementType;
using enum ScalarOp;

constexpr int kDeepestRegion = 2;

// In a program of whole numbers, what passes into or out of a region stays below this.
double boundary_bound(const Generator& g, ElementType element) {
  if (g.theme.flavor != Flavor::Whole) return INFINITY;
  return std::min(200.0, std::ldexp(2.0, info(real_type(element)).mantissa_bits));
}

Value leaving(Generator& g, Value value) {
  const bool fits = !is(value.element(), kInexact) || g.bound(value) <= boundary_bound(g, value.element());
  return fits ? value : g.tamed(value, value.element());
}

void arrive(Generator& g, const Values& values) {
  for (const Value value : values) g.keep(g.bounded(value, boundary_bound(g, value.element())));
}

void add_operands(Generator& g, Values& operands, int64_t count) {
  for (; count > 0; --count) {
    const bool is_twin = !operands.empty() && g.random.chance(0.3);
    operands.push_back(leaving(g, is_twin ? g.some_value(operands.back().type()) : g.some_value()));
  }
}

// As a scan does: reads or writes the row that the counter names.
Value with_row_updated(Generator& g, Value array, Value counter) {
  Values start(array.rank(), g.integer(S32, 0));
  Dims size = array.dims();
  start[0] = counter;
  size[0] = std::min<int64_t>(size[0], 1);
  g.keep(g.dynamic_slice(array, start, size));
  g.grow(static_cast<int>(g.random.between(0, 2)));
  return g.dynamic_update_slice(array, g.some_value({array.element(), size}), start);
}

Value next_state(Generator& g, Value state, Value counter) {
  if (g.random.chance(0.1)) return state;
  if (state.rank() > 0 && g.random.chance(0.3)) return with_row_updated(g, state, counter);
  const Value other = g.some_value(state.type());
  if (g.random.chance(0.5)) return other;
  const Value sum = g.exactly({state, other}, [&](const Values& both) { return g.apply(Add, both); });
  return sum ? sum : other;
}

// Tests the counter, and sometimes something that is computed from the rest of the state.
Region loop_condition(Generator& outer, const std::vector<TensorType>& types, int64_t stride, int64_t limit) {
  Generator g(outer.theme, kDeepestRegion);
  const Values state = g.parameters(types);
  Values ends{state[0], g.integer(S32, limit)};
  if (stride < 0) std::swap(ends[0], ends[1]);
  const Value goes_on = g.apply(g.random.among({Less, Less, LessEqual}), ends);
  if (g.random.chance(0.8)) return g.finish({goes_on});
  arrive(g, state);
  g.grow(static_cast<int>(g.random.between(0, 2)));
  const Value tame = g.tamed(g.some_value(), S32);
  const Value total = g.tamed(g.reduce(tame, g.integer(S32, 0), Add, sequence(tame.rank())), S32);
  return g.finish({g.apply(And, {goes_on, g.apply(NotEqual, {total, g.integer(S32, 4)})})});
}

void loop(Generator& g) {
  if (g.depth == kDeepestRegion) return;
  Values operands{g.random.chance(0.7) ? g.integer(S32, 0) : g.tamed(g.some_value({S32, {}}), S32)};
  add_operands(g, operands, g.random.between(1, 4));
  const size_t state_count = operands.size();
  add_operands(g, operands, g.random.between(0, 2));
  const int64_t stride = g.random.among({1, 1, 1, 2, -1});
  const int64_t limit = stride * g.random.among({0, 1, 2, 3, 3, 4, g.depth == 0 && g.theme.grid.empty() ? 11 : 2});
  const Region condition = loop_condition(g, types_of(operands), stride, limit);

  Generator body(g.theme, g.depth + 1);
  const Values state = body.parameters(types_of(operands));
  arrive(body, state);
  body.grow(static_cast<int>(g.random.between(0, 5)));
  Values next{body.apply(Add, {state[0], body.integer(S32, stride)})};
  for (size_t i = 1; i < state_count; ++i) next.push_back(leaving(body, next_state(body, state[i], state[0])));
  arrive(g, g.add(op::While{}, operands, {condition, body.finish(next)}));
}

// Stacks a value from each trip, forwards or backwards, over all of an array or only most of it.
void scan(Generator& g) {
  if (g.depth == kDeepestRegion) return;
  const Value carry = leaving(g, g.some_value());
  const int64_t trips = g.random.among({2, 3, 9, 12});
  const TensorType stack = {carry.element(), joined(Dims{trips + g.random.among({0, 0, 0, 1})}, carry.dims())};
  if (stack.size() > g.theme.largest_size) return;
  const Values operands{g.integer(S32, 0), carry, leaving(g, g.some_value(stack)), leaving(g, g.some_value(stack))};

  Generator body(g.theme, g.depth + 1);
  const Values state = body.parameters(types_of(operands));
  arrive(body, {state[0], state[1]});
  for (const Value stacked : {state[2], state[3]}) body.bounded(stacked, boundary_bound(g, stacked.element()));
  Values start(stack.rank(), body.integer(S32, 0));
  start[0] = g.random.chance(0.6) ? state[0] : body.apply(Subtract, {body.integer(S32, trips - 1), state[0]});
  const Dims row = joined(Dims{1}, carry.dims());
  body.keep(body.reshape(body.dynamic_slice(state[g.random.among({3, 3, 3, 2})], start, row), carry.dims()));
  body.grow(static_cast<int>(g.random.between(0, 4)));
  const Values next{
      body.apply(Add, {state[0], body.integer(S32, 1)}), leaving(body, next_state(body, state[1], state[0])),
      body.dynamic_update_slice(state[2], body.reshape(leaving(body, body.some_value(carry.type())), row), start)};
  arrive(g, g.add(op::While{}, operands, {loop_condition(g, types_of(operands), 1, trips), body.finish(next)}));
}

// Moves and combines the numbers of each member, which lie along `dim`. Now and then it mixes up the members too.
Value within_members(Generator& g, Value state, int64_t dim) {
  const int64_t size = state.dims()[dim], cut = g.random.between(1, size - 1), batch_dim = 1 - dim;
  const auto along = [&](int64_t number) { return dim == 0 ? Dims{number, 0} : Dims{0, number}; };
  const Value first = g.slice_along(state, dim, 0, cut), last = g.slice_along(state, dim, cut, size);
  const Value tame = g.tamed(state, S32);
  switch (g.random.between(0, 8)) {
    case 0: return g.concatenate({last, first}, dim);
    case 1: return g.add(op::Reverse{{g.random.chance(0.8) ? dim : batch_dim}}, {state});
    case 2: return g.pad(last, g.zero(state.element()), along(0), along(cut));
    case 3: return g.dynamic_update_slice(state, first, {g.integer(S32, 1), g.integer(S32, 1)});
    case 4: return g.concatenate({g.tamed(last, state.element()), first}, dim);
    case 5:
      return g.tamed(g.apply(Add, {tame, g.iota(tame.type(), g.random.chance(0.8) ? dim : batch_dim)}),
                     state.element());
    case 6: {
      const Value weights = g.constant(tensor_of({S32, {size}}, [](int64_t i) { return i + 2; }));
      return g.tamed(g.apply(Multiply, {tame, g.broadcast(weights, state.dims(), {dim})}), state.element());
    }
    default: {
      const Value total = g.reduce(tame, g.integer(S32, 1), g.random.among({Add, Maximum}), {dim});
      return g.tamed(g.apply(Subtract, {g.broadcast(total, state.dims(), {batch_dim}), tame}), state.element());
    }
  }
}

// What vmap makes of a loop on a few numbers: all members take the same trips, or each its own.
void batched_loop(Generator& g) {
  if (g.depth == kDeepestRegion) return;
  const int64_t members = g.random.among({65, 72, 131}), size = g.random.between(2, 4), dim = g.random.between(0, 1);
  const TensorType type{g.some_value().element(), dim == 0 ? Dims{size, members} : Dims{members, size}};
  const bool is_ragged = g.random.chance(0.5), stacks = !is_ragged && g.random.chance(0.4);
  Values operands{is_ragged ? g.tamed(g.some_value({S32, {members}}), S32) : g.integer(S32, 0),
                  leaving(g, g.some_value(type))};
  if (stacks) operands.push_back(g.zeros({type.element, joined(Dims{17}, type.dims)}));
  const bool tests_floats = is_ragged && g.random.chance(0.5);
  const auto is_active = [&](Generator& inner, Value counter) {
    if (!tests_floats) return inner.apply(Less, {counter, inner.integer(S32, is_ragged ? 3 : 17)});
    const Value tripled = inner.apply(Multiply, {inner.convert(counter, F32), inner.scalar(F32, 3)});
    return inner.apply(Less, {tripled, inner.scalar(F32, 9)});
  };

  Generator condition(g.theme, kDeepestRegion);
  const Value tested = is_active(condition, condition.parameters(types_of(operands))[0]);
  const Value goes_on = is_ragged ? condition.reduce(tested, condition.zero(Bool), Or, {0}) : tested;

  Generator body(g.theme, kDeepestRegion);
  const Values state = body.parameters(types_of(operands));
  arrive(body, state);
  Values next{body.apply(Add, {state[0], body.integer(S32, 1)}), state[1]};
  for (int64_t count = g.random.between(1, 3); count > 0; --count) next[1] = within_members(body, next[1], dim);
  if (is_ragged) {
    const Value active = is_active(body, state[0]);
    next = {body.select(active, next[0], state[0]),
            body.select(body.broadcast(active, type.dims, {1 - dim}), next[1], state[1])};
  }
  if (stacks) {
    const Value row = body.reshape(next[1], joined(Dims{1}, type.dims)), zero = body.integer(S32, 0);
    next.push_back(body.dynamic_update_slice(state[2], row, {state[0], zero, zero}));
  }
  const Values results = g.add(op::While{}, operands, {condition.finish({goes_on}), body.finish(next)});
  arrive(g, {results.begin() + 1, results.end()});
}

void branch(Generator& g) {
  if (g.depth == kDeepestRegion) return;
  Values operands;
  add_operands(g, operands, g.random.between(1, 3));
  const int64_t result_count = g.random.between(1, std::ssize(operands));
  std::vector<Region> branches;
  for (int64_t count = g.random.between(1, 3); count > 0; --count) {
    Generator inner(g.theme, g.depth + 1);
    arrive(inner, inner.parameters(types_of(operands)));
    inner.grow(static_cast<int>(g.random.between(0, 3)));
    Values results;
    for (int64_t i = 0; i < result_count; ++i) results.push_back(leaving(inner, inner.some_value(operands[i].type())));
    branches.push_back(inner.finish(results));
  }
  operands.insert(operands.begin(), g.convert(g.some_indices({}, 1), S32));
  arrive(g, g.add(op::Case{}, operands, branches));
}

void barrier(Generator& g) {
  for (const Value result : g.add(op::Barrier{}, {g.some_value(), g.some_value()}, {})) g.keep(result);
}

void custom_call(Generator& g) {
  const Value operand = g.converted(g.some_value(), S32);
  const std::vector types{operand.type()};
  const op::CustomCall call{std::string(kIncrementTarget), {}, types, types, types, {g.random.between(-1, 0)},
                            g.random.chance(0.3)};
  g.keep(g.add(call, {operand}));
}

constexpr Step kSteps[] = {{6, loop}, {3, scan}, {2, batched_loop}, {4, branch}, {2, barrier}, {1, custom_call}};

}  // namespace

std::span<const Step> control_steps() { return kSteps; }

}  // namespace treadle::fuzz
