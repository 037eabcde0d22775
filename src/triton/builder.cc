#include "triton/builder.h"

#include <algorithm>
#include <utility>

#include "support/interrupt.h"

namespace treadle::triton {
namespace {

using enum ElementType;

constexpr size_t kMostOps = 200'000;

}  // namespace

Id Builder::new_value(const TensorType& type) {
  program_.types.push_back(type);
  program_.definitions.push_back(nullptr);
  return static_cast<Id>(program_.types.size() - 1);
}

std::vector<TensorType> Builder::types(const Ids& values) const {
  std::vector<TensorType> types;
  for (const Id value : values) types.push_back(type(value));
  return types;
}

Ids Builder::add(Op op, const std::vector<TensorType>& types) {
  throw_if_interrupted();
  if (program_.ops.size() > kMostOps)
    throw ResourceExhausted(location, "with its calls inlined, it has more than {} ops", kMostOps);
  const bool is_arithmetic = op.kind == Kind::Constant || op.kind == Kind::Apply || op.kind == Kind::Library;
  if (is_in_combiner_ && (!is_arithmetic || types[0].rank() > 0))
    throw Unsupported(location, "the function of a reduction or scan may only do arithmetic on scalars");
  op.location = location;
  Op& added = program_.ops.emplace_back(std::move(op));
  for (const TensorType& type : types) added.results.push_back(new_value(type));
  for (const Id result : added.results) program_.definitions[result] = &added;
  blocks_.back()->ops.push_back(&added);
  return added.results;
}

void Builder::define(Id value, Op op) {
  add(std::move(op), std::vector<TensorType>());
  program_.ops.back().results = {value};
  program_.definitions[value] = &program_.ops.back();
}

Id Builder::bits(ElementType element, uint64_t bits) {
  return add({.kind = Kind::Constant, .number = static_cast<int64_t>(bits)}, {element, {}});
}

Id Builder::number(ElementType element, double value) {
  return bits(element, is(element, kFloat) ? encode_float(element, value) : static_cast<int64_t>(value));
}

Id Builder::iota(const Dims& dims, int64_t axis) { return add({.kind = Kind::Iota, .number = axis}, {S32, dims}); }

std::optional<Id> Builder::as_scalar(Id value) const {
  if (dims(value).empty()) return value;
  const Op* op = program_.definitions[value];
  return op && op->kind == Kind::View && op->axes.empty() ? std::optional(op->operands[0]) : std::nullopt;
}

Id Builder::elementwise(Op op, ElementType result) {
  Dims sizes;
  for (const Id operand : op.operands)
    if (sizes.empty()) sizes = dims(operand);
  for (const Id operand : op.operands)
    require(dims(operand).empty() || dims(operand) == sizes, "tensors of the sizes {} and {} meet", sizes,
            dims(operand));
  const bool is_uniform = std::ranges::all_of(op.operands, [&](Id operand) { return as_scalar(operand).has_value(); });
  for (Id& operand : op.operands) operand = is_uniform ? *as_scalar(operand) : splat(operand, sizes);
  return splat(add(std::move(op), {result, is_uniform ? Dims() : sizes}), sizes);
}

Id Builder::apply(ScalarOp function, Ids operands) {
  const ScalarOpInfo& rule = info(function);
  require(std::ssize(operands) == rule.arity, "{} takes {} operands, not {}", rule.name, rule.arity, operands.size());
  const ElementType common = element(operands.back());
  require(is(common, rule.accepts), "{} is not defined on {}", rule.name, common);
  for (size_t i = 0; i < operands.size(); ++i) {
    const ElementType wanted = function == ScalarOp::Select && i == 0 ? Bool : common;
    require(element(operands[i]) == wanted, "{} needs {}, but has {}", rule.name, wanted, element(operands[i]));
  }
  return elementwise({.kind = Kind::Apply, .operands = std::move(operands), .function = function},
                     rule.result == ResultRule::Bool ? Bool : common);
}

Id Builder::convert(Id value, ElementType to) {
  if (element(value) == to) return value;
  return elementwise({.kind = Kind::Apply, .operands = {value}, .function = ScalarOp::Convert}, to);
}

Id Builder::bitcast(Id value, ElementType to) {
  if (element(value) == to) return value;
  require(bit_width(element(value)) == bit_width(to), "{} cannot be read as {}", element(value), to);
  return elementwise({.kind = Kind::Apply, .operands = {value}, .function = ScalarOp::Bitcast}, to);
}

Id Builder::library(std::string_view name, Ids operands) {
  const ElementType own = element(operands[0]), wide = own == F64 ? F64 : F32;
  for (Id& operand : operands) {
    require(is(own, kFloat) && element(operand) == own, "{} needs floats of one type", name);
    operand = convert(operand, wide);
  }
  return convert(elementwise({.kind = Kind::Library, .operands = std::move(operands), .text = std::string(name)}, wide),
                 own);
}

void Builder::require_axis(Id value, int64_t axis) const {
  require(axis >= 0 && axis < type(value).rank(), "{} has no axis {}", type(value), axis);
}

Id Builder::view(Id value, const Dims& sizes, Dims axes) {
  if (const auto scalar = as_scalar(value)) {
    if (sizes.empty()) return *scalar;
    value = *scalar;
    axes.clear();
  }
  return add({.kind = Kind::View, .operands = {value}, .axes = std::move(axes)}, {element(value), sizes});
}

Id Builder::splat(Id value, const Dims& sizes) {
  if (dims(value) == sizes) return value;
  require(dims(value).empty(), "tensors of the sizes {} and {} meet", sizes, dims(value));
  return view(value, sizes, {});
}

Id Builder::broadcast(Id value, const Dims& sizes) {
  require(std::ranges::equal(dims(value), sizes, [](int64_t from, int64_t to) { return from == 1 || from == to; }),
          "{} cannot be broadcast to {}", type(value), sizes);
  Dims axes = sequence(std::ssize(sizes));
  for (int64_t& axis : axes) axis = dims(value)[axis] == 1 ? -1 : axis;
  return view(value, sizes, std::move(axes));
}

Id Builder::insert_axis(Id value, int64_t axis, int64_t size) {
  Dims sizes = dims(value);
  require(axis >= 0 && axis <= std::ssize(sizes), "{} cannot get an axis {}", type(value), axis);
  sizes.insert(sizes.begin() + axis, size);
  return view(value, sizes, other_dims(std::ssize(sizes), std::array{axis}));
}

Id Builder::transpose(Id value, const Dims& order) {
  require(std::ranges::is_permutation(order, sequence(type(value).rank())), "{} is no order of the axes of {}", order,
          type(value));
  return view(value, pick(dims(value), order), inverse_permutation(order));
}

Id Builder::reshape(Id value, const Dims& sizes) {
  require(type(value).size() == product(sizes), "{} cannot be reshaped to {}", type(value), sizes);
  if (dims(value) == sizes) return value;
  if (as_scalar(value)) return view(value, sizes, {});
  return add({.kind = Kind::Reshape, .operands = {value}}, {element(value), sizes});
}

Id Builder::gather(Id values, Id positions, int64_t axis) {
  require_axis(values, axis);
  const Dims others = other_dims(type(values).rank(), std::array{axis});
  require(is(element(positions), kInteger) && type(positions).rank() == type(values).rank() &&
              pick(dims(positions), others) == pick(dims(values), others),
          "{} cannot be gathered by {}", type(values), type(positions));
  return add({.kind = Kind::Gather, .operands = {values, convert(positions, S32)}, .number = axis},
             {element(values), dims(positions)});
}

Id Builder::stack(Id first, Id second, int64_t axis) {
  const Id if_first = insert_axis(first, axis, 2);
  const Id is_first = apply(ScalarOp::Equal, {iota(dims(if_first), axis), number(S32, 0)});
  return apply(ScalarOp::Select, {is_first, if_first, insert_axis(second, axis, 2)});
}

Id Builder::advance(Id pointers, Id offsets, ElementType pointee) {
  require(is(element(offsets), kInteger | kBool), "a pointer cannot be moved by {}", element(offsets));
  const Id bytes = apply(ScalarOp::Multiply, {convert(offsets, kPointer), bits(kPointer, byte_width(pointee))});
  return apply(ScalarOp::Add, {pointers, bytes});
}

Ids Builder::access(Op op, ElementType pointee) {
  const Dims sizes = dims(op.operands[0]);
  for (size_t i = 1; i < op.operands.size(); ++i) {
    const ElementType wanted = i == 1 ? Bool : pointee;
    require(element(op.operands[i]) == wanted, "an access needs {}, but has {}", wanted, element(op.operands[i]));
    op.operands[i] = splat(op.operands[i], sizes);
  }
  const size_t results = op.kind == Kind::Store ? 0 : 1;
  return add(std::move(op), std::vector(results, TensorType{pointee, sizes}));
}

Id Builder::dot(Id a, Id b, Id c) {
  const Dims left = dims(a), right = dims(b), sum = dims(c);
  const size_t rank = sum.size();
  require((rank == 2 || rank == 3) && left.size() == rank && right.size() == rank && left[0] == sum[0] &&
              left[rank - 2] == sum[rank - 2] && left[rank - 1] == right[rank - 2] &&
              right[rank - 1] == sum[rank - 1] && (rank == 2 || right[0] == sum[0]) && is(element(c), kNumber),
          "{} times {} cannot be added to {}", type(a), type(b), type(c));
  const ElementType wide = is(element(c), kFloat) && element(c) != F64 ? F32 : element(c);
  const Ids operands{convert(a, wide), convert(b, wide), convert(c, wide)};
  return convert(add({.kind = Kind::Dot, .operands = operands}, {wide, sum}), element(c));
}

Block Builder::block(const std::vector<TensorType>& arguments, Body body) {
  const Location around = location;
  Block block;
  for (const TensorType& type : arguments) block.arguments.push_back(new_value(type));
  blocks_.push_back(&block);
  block.results = body(block.arguments);
  blocks_.pop_back();
  location = around;
  return block;
}

Ids Builder::combine(Op op, Body combiner) {
  require(!op.operands.empty(), "there is nothing to combine");
  Dims sizes = dims(op.operands[0]);
  require_axis(op.operands[0], op.number);
  std::vector<TensorType> scalars, results;
  for (const Id operand : op.operands) {
    require(dims(operand) == sizes, "tensors of the sizes {} and {} meet", sizes, dims(operand));
    scalars.push_back({element(operand), {}});
  }
  if (op.kind == Kind::Reduce) sizes.erase(sizes.begin() + op.number);
  std::vector<TensorType> pairs = scalars;
  for (const TensorType& scalar : scalars) {
    pairs.push_back(scalar);
    results.push_back({scalar.element, sizes});
  }
  const bool was_in_combiner = std::exchange(is_in_combiner_, true);
  op.blocks.push_back(block(pairs, combiner));
  is_in_combiner_ = was_in_combiner;
  require(types(op.blocks[0].results) == scalars, "the function that combines {} gives {}", scalars,
          types(op.blocks[0].results));
  return add(std::move(op), results);
}

Ids Builder::branch(Id condition, Body if_true, Body if_false) {
  require(type(condition) == TensorType{Bool, {}}, "a condition has the type {}", type(condition));
  Op op{.kind = Kind::If, .operands = {condition}};
  // A combiner runs on many elements at once, so it computes both sides.
  for (const Body side : {if_true, if_false})
    op.blocks.push_back(is_in_combiner_ ? Block{.results = side({})} : block({}, side));
  const Ids first = op.blocks[0].results, second = op.blocks[1].results;
  require(types(first) == types(second), "one branch gives {}, but the other {}", types(first), types(second));
  if (!is_in_combiner_) return add(std::move(op), types(first));
  Ids chosen;
  for (size_t i = 0; i < first.size(); ++i) chosen.push_back(apply(ScalarOp::Select, {condition, first[i], second[i]}));
  return chosen;
}

std::optional<Ids> Builder::uniform_steps(Id state, Id next) const {
  Ids steps;
  while (next != state) {
    const Op* op = program_.definitions[next];
    if (!op || op->kind != Kind::Apply || op->function != ScalarOp::Add || !is(element(next), kInteger) ||
        dims(next).empty() || !as_scalar(op->operands[1]))
      return std::nullopt;
    steps.push_back(*as_scalar(op->operands[1]));
    next = op->operands[0];
  }
  return steps;
}

// A state that never changes is not carried. Nor is a tensor of pointers or offsets that all move alike: only the
// distance is, so that the tensor stays a formula of its position.
Ids Builder::loop(Ids initial, Body body) {
  require(type(initial[0]) == TensorType{Bool, {}}, "a condition has the type {}", type(initial[0]));
  const Block whole = block(types(initial), body);
  require(types(whole.results) == types(initial), "a loop starts with {}, but goes on with {}", types(initial),
          types(whole.results));

  std::vector<std::optional<Ids>> steps(initial.size());
  for (size_t k = 1; k < initial.size(); ++k) steps[k] = uniform_steps(whole.arguments[k], whole.results[k]);
  const auto is_fixed = [&](size_t k) { return steps[k] && steps[k]->empty(); };
  Op op{.kind = Kind::Loop};
  Block& inner = op.blocks.emplace_back();
  std::vector<size_t> carried;
  for (size_t k = 0; k < initial.size(); ++k) {
    if (is_fixed(k)) continue;
    carried.push_back(k);
    op.operands.push_back(steps[k] ? like(initial[k], 0) : initial[k]);
    inner.arguments.push_back(steps[k] ? new_value(type(op.operands.back())) : whole.arguments[k]);
  }
  const auto all_states = [&](const Ids& values) {
    Ids states = initial;
    for (size_t i = 0; i < carried.size(); ++i)
      states[carried[i]] = steps[carried[i]] ? apply(ScalarOp::Add, {initial[carried[i]], values[i]}) : values[i];
    return states;
  };

  blocks_.push_back(&inner);
  const Ids states = all_states(inner.arguments);
  for (size_t k = 0; k < initial.size(); ++k)
    if (steps[k])
      define(whole.arguments[k],
             {.kind = Kind::View, .operands = {states[k]}, .axes = sequence(type(states[k]).rank())});
  inner.ops.insert(inner.ops.end(), whole.ops.begin(), whole.ops.end());
  for (size_t i = 0; i < carried.size(); ++i) {
    Id next = steps[carried[i]] ? inner.arguments[i] : whole.results[carried[i]];
    for (const Id step : steps[carried[i]].value_or(Ids())) next = apply(ScalarOp::Add, {next, step});
    inner.results.push_back(next);
  }
  blocks_.pop_back();
  const std::vector<TensorType> results = types(op.operands);
  return all_states(add(std::move(op), results));
}

}  // namespace treadle::triton
