#include "rewrite/tuning.h"

namespace treadle {
namespace {

using enum ScalarOp;

constexpr int64_t kLeastUpdates = 1 << 16;

// Threads may take sorted indices a run at a time. A program's word for that is checked first, as a false one would
// race.
std::optional<Values> with_checked_order(Builder& builder, const op::Scatter& scatter, Values operands,
                                         const Region& region) {
  const op::IndexingDims& indexing = scatter.indexing;
  const int64_t count = std::ssize(operands) / 2, length = operands.back().dims()[0];
  if (!scatter.sorted_indices || indexing.index_map.size() != 1 || operands[count].type().size() != length ||
      std::ranges::count(indexing.collapsed_dims, indexing.index_map[0]) == 0 || length < 2)
    return std::nullopt;
  const Value indices = builder.reshape(operands[count], {length});
  const Value ascends = builder.apply(
      LessEqual, {builder.slice_along(indices, 0, 0, length - 1), builder.slice_along(indices, 0, 1, length)});
  operands.insert(operands.begin() + count + 1,
                  builder.reduce(ascends, builder.integer(ElementType::Bool, 1), And, {0}));
  return builder.add(scatter, operands, {region});
}

// Many additions into a small array go into several copies of it, which threads fill side by side.
std::optional<Values> into_copies(Builder& builder, const op::Scatter& scatter, const Values& operands,
                                  const Region& region) {
  const Value array = operands[0], indices = operands[1], updates = operands.back();
  const int64_t length = updates.dims()[0], density = updates.type().size() / std::max<int64_t>(array.type().size(), 1);
  const int64_t copies = density >= 32 ? 8 : density >= 16 ? 4 : 2, shared = length - length % copies;
  if (binary_function(*region) != Add || density < (updates.type().size() < 4 * kLeastUpdates ? 32 : 4) || shared == 0)
    return std::nullopt;

  op::IndexingDims indexing = scatter.indexing;
  for (Dims* dims : {&indexing.window_dims, &indexing.collapsed_dims, &indexing.index_map})
    for (int64_t& d : *dims) ++d;
  ++indexing.index_vector_dim;
  indexing.array_batch_dims = indexing.index_batch_dims = {0};
  const auto in_shares = [&](Value value) {
    return builder.split_dim(builder.slice_along(value, 0, 0, shared), 0, copies);
  };
  const Value zero = builder.scalar(array.element(), -0.0),
              zeros = builder.broadcast(zero, joined(std::array{copies}, array.dims()));
  const Value filled =
      builder.add(op::Scatter{indexing, false, false}, {zeros, in_shares(indices), in_shares(updates)}, {region})[0];
  const Value total = builder.apply(Add, {array, builder.reduce(filled, zero, Add, {0})});
  if (shared == length) return Values{total};
  return builder.add(
      scatter,
      {total, builder.slice_along(indices, 0, shared, length), builder.slice_along(updates, 0, shared, length)},
      {region});
}

}  // namespace

std::optional<Values> share_scatter(Builder& builder, const Node& scatter, const Values& operands, const Region& region,
                                    const RewriteOptions& options) {
  const op::Scatter& op = *scatter.as<op::Scatter>();
  const bool indices_lead = op.indexing.index_vector_dim > 0 && std::ranges::count(op.indexing.window_dims, 0) == 0;
  if (!indices_lead || !op.indexing.array_batch_dims.empty() || operands.back().type().size() < kLeastUpdates)
    return std::nullopt;
  if (auto checked = with_checked_order(builder, op, operands, region)) return checked;
  return options.strict ? std::nullopt : into_copies(builder, op, operands, region);
}

}  // namespace treadle
