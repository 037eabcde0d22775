#include "lower/gpu/team.h"

namespace treadle {

kernel::Values Team::from_lane(kernel::Value lane, kernel::Values values) const {
  for (kernel::Value& value : values) value = kernel_.builder.exchange(value, lane);
  return values;
}

kernel::Values Team::from(kernel::Value member, kernel::Values values) const {
  return from_lane((lane() & -size_) + member, std::move(values));
}

kernel::Values Team::combine(const Graph& reducer, kernel::Values first, const kernel::Values& second) const {
  first.insert(first.end(), second.begin(), second.end());
  return kernel_.evaluator.apply(reducer, first);
}

kernel::Values Team::reduce(const Graph& reducer, kernel::Values values) const {
  const int span = size_ * stride_, warp = kernel_.gpu().warp;
  for (int distance = stride_; distance < std::min(span, warp); distance *= 2)
    values = combine(reducer, values, from_lane(lane() ^ distance, values));
  return size_ > 1 && span > warp ? reduce_warps(reducer, std::move(values)) : values;
}

// Each warp has its own total by now.
kernel::Values Team::reduce_warps(const Graph& reducer, kernel::Values values) const {
  kernel::Builder& builder = kernel_.builder;
  const int span = size_ * stride_, step = std::max(stride_, kernel_.gpu().warp);
  kernel::Values arrays;
  for (kernel::Value value : values) {
    arrays.push_back(kernel_.scratch(arrays.size()));
    builder.store({arrays.back(), kernel_.thread()}, value);
  }
  builder.barrier();
  const kernel::Value first = kernel_.thread() & ~(span - stride_);
  for (int offset = step; offset < span; offset += step) {
    kernel::Values others;
    for (size_t i = 0; i < values.size(); ++i)
      others.push_back(builder.load(values[i].element(), {arrays[i], first, offset}));
    values = combine(reducer, std::move(values), others);
  }
  builder.barrier();
  return values;
}

kernel::Values Team::scan(const Graph& reducer, kernel::Values values) const {
  for (int distance = 1; distance < size_; distance *= 2) {
    const kernel::Values combined = combine(reducer, from(max(member() - distance, 0), values), values);
    for (size_t i = 0; i < values.size(); ++i) values[i] = select(member() >= distance, combined[i], values[i]);
  }
  return values;
}

}  // namespace treadle
