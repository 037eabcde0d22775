// Rules that make a change to k elements of a long array cost O(k), in the disguises that gradients and vmap give it.
#include "graph/analysis.h"
#include "rewrite/rules.h"

namespace treadle {
namespace {

using enum ScalarOp;

bool is_zero(Value value) { return real_splat(value) == 0; }

bool is_small_part(Value part, Value whole) { return 4 * part.type().size() <= whole.type().size(); }

Values starts_of(const Node& update) { return {update.operands.begin() + 2, update.operands.end()}; }

// The start for each dim of the array, if the indices name just one window.
std::optional<Values> single_window_start(Builder& builder, const op::IndexingDims& indexing, Value array,
                                          Value indices) {
  const int64_t count = std::ssize(indexing.index_map);
  if (count == 0 || indices.type().size() != count) return std::nullopt;
  Values start(array.rank(), builder.integer(indices.element(), 0));
  const Value flat = builder.reshape(indices, {count});
  for (int64_t k = 0; k < count; ++k)
    start[indexing.index_map[k]] = builder.reshape(builder.slice_along(flat, 0, k, k + 1), {});
  return start;
}

Rewritten gather_of_one_window(const op::Gather& op, const Match& match) {
  Builder& builder = match.builder;
  const auto start = single_window_start(builder, op.indexing, match.operand(0), match.operand(1));
  if (!start || product(op.slice_size) != match.type().size()) return {};
  return builder.reshape(builder.dynamic_slice(match.operand(0), *start, op.slice_size), match.type().dims);
}

Rewritten scatter_of_one_window(const op::Scatter& op, const Match& match) {
  Builder& builder = match.builder;
  const std::span<const Value> operands = match.node.operands;
  const size_t count = match.node.types.size();
  const Value array = operands[0];
  const auto start = single_window_start(builder, op.indexing, array, operands[count]);
  if (!start) return {};

  const Dims window = scatter_window(match.node);
  Value is_inside = builder.integer(ElementType::Bool, 1);
  for (int64_t d : op.indexing.index_map) {
    const Value position = builder.convert((*start)[d], ElementType::U64);
    is_inside = builder.apply(
        And, {is_inside,
              builder.apply(LessEqual, {position, builder.integer(ElementType::U64, array.dims()[d] - window[d])})});
  }
  Values arguments, results;
  for (Value each : operands.first(count)) arguments.push_back(builder.dynamic_slice(each, *start, window));
  for (Value update : operands.last(count)) arguments.push_back(builder.reshape(update, window));
  const Values combined = builder.map(*match.node.regions[0], arguments);
  for (size_t i = 0; i < count; ++i)
    results.push_back(
        builder.dynamic_update_slice(operands[i], builder.select(is_inside, combined[i], arguments[i]), *start));
  return results;
}

Value add_into(Builder& builder, Value array, Value part, const Values& start) {
  return builder.dynamic_update_slice(
      array, builder.apply(Add, {builder.dynamic_slice(array, start, part.dims()), part}), start);
}

// array + sparse, where `sparse` is zero but for a small part.
Value add_sparse(Builder& builder, Value array, Value sparse) {
  const Values& operands = sparse->operands;
  if (sparse->is<op::DynamicUpdateSlice>() && is_zero(operands[0]) && is_small_part(operands[1], array))
    return add_into(builder, array, operands[1], starts_of(*sparse.node));
  if (sparse->is<op::Scatter>() && operands.size() == 3 && is_zero(operands[0]) &&
      binary_function(*sparse->regions[0]) == Add && is_small_part(operands[2], array))
    return builder.add(sparse->operation, {array, operands[1], operands[2]}, sparse->regions)[0];

  const auto* pad = sparse->as<op::Pad>();
  if (!pad || !is_zero(operands[1]) || !is_small_part(operands[0], array)) return {};
  Values start;
  for (int d = 0; d < array.rank(); ++d) {
    if (pad->low[d] < 0 || pad->high[d] < 0 || pad->interior[d] != 0) return {};
    start.push_back(builder.integer(ElementType::S64, pad->low[d]));
  }
  return add_into(builder, array, operands[0], start);
}

// Zero paddings of two arrays that fill each other's gap, which is what the gradient of a roll looks like.
Rewritten add_of_complements(const Match& match) {
  if (!match.node.is(Add) || !match.may_reassociate()) return {};
  const auto is_zero_padding = [](Value value) { return value->is<op::Pad>() && is_zero(value->operands[1]); };
  if (!std::ranges::all_of(match.node.operands, is_zero_padding)) return {};
  const Dims none(match.type().rank(), 0);
  for (int side : {0, 1}) {
    const Value first = match.operand(side), second = match.operand(1 - side);
    for (int d = 0; d < first.rank(); ++d) {
      op::Pad after{none, none, none}, before = after;
      after.high[d] = second->operands[0].dims()[d];
      before.low[d] = first->operands[0].dims()[d];
      if (*first->as<op::Pad>() == after && *second->as<op::Pad>() == before)
        return match.builder.concatenate({first->operands[0], second->operands[0]}, d);
    }
  }
  return {};
}

Rewritten add_of_sparse(const Match& match) {
  if (!match.node.is(Add) || !match.may_reassociate()) return {};
  const Value sum = add_sparse(match.builder, match.operand(0), match.operand(1));
  return sum ? sum : add_sparse(match.builder, match.operand(1), match.operand(0));
}

// A scatter's indices, put out of bounds in those batches in which `condition` is not `wanted`.
Value indices_where(Builder& builder, Value condition, bool wanted, const Node& scatter) {
  const op::IndexingDims& indexing = scatter.as<op::Scatter>()->indexing;
  const Value indices = scatter.operands[1];
  const auto* broadcast = condition->as<op::Broadcast>();
  if (!broadcast || indexing.index_map.empty() || !is(indices.element(), kSigned)) return {};
  Dims mapping;
  for (int64_t d : broadcast->mapping) {
    const auto batch = std::ranges::find(indexing.array_batch_dims, d);
    if (batch == indexing.array_batch_dims.end()) return {};
    mapping.push_back(indexing.index_batch_dims[batch - indexing.array_batch_dims.begin()]);
  }
  const Value outside = builder.integer(indices.element(), -1);
  return builder.select(builder.broadcast(condition->operands[0], indices.dims(), mapping), wanted ? indices : outside,
                        wanted ? outside : indices);
}

// Whether `updated` is `array` after a few updates.
bool is_update_of(Value updated, Value array) {
  constexpr int kMostUpdates = 16;
  for (int count = 0;
       count < kMostUpdates && updated->is<op::Scatter, op::DynamicUpdateSlice>() && updated->types.size() == 1;
       ++count) {
    updated = updated->operands[0];
    if (updated == array) return true;
  }
  return false;
}

// The select goes inside the last update, and so on down to the array itself.
Rewritten select_of_update(const Match& match) {
  if (!match.node.is(Select)) return {};
  Builder& builder = match.builder;
  const Value condition = match.operand(0);
  const bool wanted = is_update_of(match.operand(1), match.operand(2));
  const Value updated = match.operand(wanted ? 1 : 2), array = match.operand(wanted ? 2 : 1);
  if (!is_update_of(updated, array)) return {};
  const auto choose = [&](Value where, Value changed, Value old) {
    return builder.select(where, wanted ? changed : old, wanted ? old : changed);
  };

  if (const auto* scatter = updated->as<op::Scatter>()) {
    const Value indices = indices_where(builder, condition, wanted, *updated.node);
    if (!indices) return {};
    return builder.add(op::Scatter{scatter->indexing, false, false},
                       {choose(condition, updated->operands[0], array), indices, updated->operands[2]},
                       updated->regions);
  }
  const Values start = starts_of(*updated.node);
  const Value before = choose(condition, updated->operands[0], array), part = updated->operands[1];
  const auto window = [&](Value whole) { return builder.dynamic_slice(whole, start, part.dims()); };
  return builder.dynamic_update_slice(before, choose(window(condition), part, window(before)), start);
}

constexpr Rule kRules[] = {
    {"gather-of-one-window", on<op::Gather, gather_of_one_window>},
    {"scatter-of-one-window", on<op::Scatter, scatter_of_one_window>},
    {"add-of-complements", add_of_complements},
    {"add-of-sparse", add_of_sparse},
    {"select-of-update", select_of_update},
};

}  // namespace

std::span<const Rule> update_rules() { return kRules; }

}  // namespace treadle
