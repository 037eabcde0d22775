#include "plan/schedule.h"

namespace treadle {

Value Output::visited() const {
  switch (kind) {
    case Kind::Map: return value;
    case Kind::Piece: return node().operands[piece];
    case Kind::Update: return node().operands[1];
    case Kind::Scatter: return node().operands.back();
    case Kind::Reduce:
    case Kind::Cumulative: return node().operands[0];
  }
  return {};
}

Value Output::order_check() const {
  const size_t count = node().types.size();
  return kind == Kind::Scatter && node().operands.size() > 2 * count + 1 ? node().operands[count + 1] : Value();
}

Effect effect_of(const Output& output, const Point& at) {
  const Node& node = output.node();
  const size_t count = node.types.size();
  Effect effect{{}, {output.value, at}};
  const auto read = [&](std::span<const Value> values, const Point& point) {
    for (Value value : values) effect.sources.data.push_back({value, point});
  };
  switch (output.kind) {
    case Output::Kind::Map: effect.sources = sources_of(node, at); break;
    case Output::Kind::Piece: {
      Index& index = effect.target.at[node.as<op::Concatenate>()->dim];
      index = index + output.piece_start;
      read(std::array{output.visited()}, at);
      break;
    }
    case Output::Kind::Update:
      effect.target.at = update_position(node, at, effect.sources);
      read(std::array{output.visited()}, at);
      break;
    case Output::Kind::Scatter:
      effect.target = scatter_position(node, at, effect.sources);
      effect.target.value = output.value;
      if (const Value check = output.order_check()) effect.sources.indices.push_back({check, {}});
      read(std::span(node.operands).last(count), at);
      break;
    case Output::Kind::Reduce:
      effect.target.at.clear();
      for (int64_t d : other_dims(std::ssize(at), node.as<op::Reduce>()->dims)) effect.target.at.push_back(at[d]);
      read(std::span(node.operands).first(count), at);
      read(std::span(node.operands).last(count), {});
      break;
    case Output::Kind::Cumulative: {
      const auto [dim, reverse] = *node.as<op::Cumulative>();
      if (reverse) effect.target.at[dim] = output.value.dims()[dim] - 1 - at[dim];
      read(std::span(node.operands).first(count), effect.target.at);
      read(std::span(node.operands).last(count), {});
      break;
    }
  }
  return effect;
}

VariableSet sequential_variables(const Output& output) {
  const Point at = every_point(output.visited().dims());
  const Effect effect = effect_of(output, at);
  if (output.kind == Output::Kind::Cumulative) return at[output.node().as<op::Cumulative>()->dim].variables();
  // A variable is parallel if it alone decides some index of the target.
  VariableSet parallel = 0;
  for (const Index& index : effect.target.at)
    if (std::has_single_bit(index.variables()) && index.nonlinear_variables() == 0) parallel |= index.variables();
  return variables_of(at) & ~parallel;
}

bool Nest::combines_floats() const {
  return std::ranges::any_of(outputs, [](const Output& output) {
    return output.kind != Output::Kind::Map &&
           std::ranges::any_of(output.written(), [](Value value) { return is(value.element(), kFloat); });
  });
}

Values Step::writes() const {
  if (kind != Kind::Nest && kind != Kind::Scalars && members.empty()) return node->results();
  Values values;
  for (const Output& output : nest.outputs) std::ranges::copy(output.written(), std::back_inserter(values));
  for (const Step& member : members) std::ranges::copy(member.writes(), std::back_inserter(values));
  return values;
}

std::vector<std::pair<Value, Value>> Step::overwrites() const {
  std::vector<std::pair<Value, Value>> pairs;
  const bool is_update = nest.has(Output::Kind::Update) || nest.has(Output::Kind::Scatter);
  for (Value result : node->results()) {
    int64_t operand = is_update || kind == Kind::While ? result.index : -1;
    if (kind == Kind::Call) operand = node->as<op::CustomCall>()->result_aliases[result.index];
    if (operand >= 0) pairs.emplace_back(without_reshapes(node->operands[operand]), result);
  }
  return pairs;
}

Index Schedule::position(Value value, const Point& at) const {
  const Dims& dims = value.dims();
  if (home(value) != Home::Tile || tile_slots.at(value.id()).ring_rows == 0) return flatten(at, dims);
  const TileSlot& slot = tile_slots.at(value.id());
  const int leading = count_leading_dims(dims, slot.rows).value_or(0);
  Point in_ring = at;
  std::fill_n(in_ring.begin(), leading, 0);
  in_ring[leading - 1] = flatten(at, std::span(dims).first(leading)) % slot.ring_rows;
  return flatten(in_ring, dims);
}

std::optional<int> count_leading_dims(const Dims& dims, int64_t rows) {
  int count = 0;
  int64_t covered = 1;
  while (covered < rows && count < std::ssize(dims)) covered *= dims[count++];
  return covered == rows ? std::optional(count) : std::nullopt;
}

}  // namespace treadle
