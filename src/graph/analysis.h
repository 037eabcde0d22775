// Facts about a graph that several passes need.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace treadle {

// By value id: how many operands and results are that value.
std::vector<int> count_uses(const Graph& graph);

// The one element of a constant of size 1, or of a broadcast of one.
const Tensor* splat_of(Value value);
std::optional<int64_t> integer_splat(Value value);

// A loop whose state `position` goes from `first` in steps of `step`, and that ends after `trips` iterations.
struct Counter {
  int position;
  int64_t first, step, trips;
};
std::optional<Counter> find_counter(const Values& operands, const Graph& condition, const Graph& body);
inline std::optional<Counter> find_counter(const Node& loop) {
  return find_counter(loop.operands, *loop.regions[0], *loop.regions[1]);
}

}  // namespace treadle
